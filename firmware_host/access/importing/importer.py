"""Importing a file, as the page, the API and the command all do it."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from bitlens.edge.plates.region import Region
from bitlens.firmware_host.access.changes import Change, Stored, revision_of
from bitlens.firmware_host.access.importing.listing import read_listing
from bitlens.firmware_host.access.importing.plan import Mode, Plan, make_plan
from bitlens.firmware_host.access.lists import AccessLists
from bitlens.firmware_host.language.problems import Problem


class Upload(NamedTuple):
    """A file, and what its user has said about it."""

    content: bytes
    name: str = ""
    mode: Mode = "merge"
    chosen_list: str | None = None  # for rows that name none
    answers: Sequence[str] = ()


@contextmanager
def collector_paused() -> Iterator[None]:
    """Its passes over a long list's rows take a third of the time, and each stalls the lanes."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Importer:
    """Reads the file when it is made. Raises Problem if that is no list at all."""

    @collector_paused()
    def __init__(self, upload: Upload, lists: AccessLists, region: Region) -> None:
        self._upload, self._lists = upload, lists
        self._listing = read_listing(
            upload.content,
            region,
            name=upload.name,
            chosen_list=upload.chosen_list,
            answers=upload.answers,
            entries_of=lists.entries_of,
        )

    @collector_paused()
    def preview(self) -> Plan:
        return make_plan(self._listing, self._lists.stored(), self._upload.mode)

    @collector_paused()
    def apply(self, revision: str | None = None) -> Plan:
        """Changes nothing unless the plan is ready, and has the previewed `revision` if given."""
        plans: list[Plan] = []

        def changes_to(stored: Stored) -> list[Change]:
            plans.append(plan := make_plan(self._listing, stored, self._upload.mode))
            # With no changes left, this is a second try after a reply that was lost.
            if plan.changes and revision and revision != revision_of(plan.changes):
                raise Problem("lists_changed")
            return plan.changes if plan.is_ready else []

        self._lists.apply_import(self._upload.name, changes_to)
        return plans[0]
