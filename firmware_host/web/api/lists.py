"""The API for single entries of the access lists."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Path, Query
from pydantic import BaseModel, ConfigDict

from bitlens.edge.plates.region import UNKNOWN_KIND
from bitlens.firmware_host.access.audit import edit_action, edit_detail
from bitlens.firmware_host.access.changes import Change, revision_of
from bitlens.firmware_host.access.entries import Entry, judge
from bitlens.firmware_host.language.problems import Problem
from bitlens.firmware_host.service import Gate
from bitlens.firmware_host.web.api.common import BeforeId, Limit, Offset, TheGate
from bitlens.firmware_host.web.credentials import Admin, Staff

router = APIRouter(prefix="/api")
ListName = Literal["allow", "visitor", "deny"]
EntryId = Annotated[int, Path(ge=0, le=2**62)]
Revision = Annotated[str | None, Query(description="Refuse with 409 if this is out of date.")]


class EntryBody(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt "end" must not make a pass permanent

    plate: str
    list: ListName = "allow"
    owner: str = ""
    start: str = ""
    end: str = ""
    hours: str = ""
    note: str = ""
    kind: str = ""

    def entry(self, gate: Gate) -> Entry:
        return Entry(**self.model_dump()).checked(gate.reader.region)


def _shown(key: int, entry: Entry) -> dict[str, Any]:
    """`kind` is there only once it is known."""
    return {"id": key} | {k: v for k, v in entry._asdict().items() if v or k != "kind"}


def _noted(gate: Gate, actor: str, change: Change) -> dict[str, Any]:
    if change.old != change.new:
        gate.recorder.note(actor, edit_action(change), edit_detail(change))
    return _shown(change.id, change.entry)


def _refuse_if_banned(gate: Gate, plate: str) -> None:
    if not judge(gate.lists.entries_of(plate), "any", gate.clock.local_time()).allowed:
        raise Problem("plate_is_banned", plate=plate)


@router.get("/lists")
def entries(
    _: Staff,
    gate: TheGate,
    search: str = "",
    only: Annotated[ListName | Literal[""], Query(alias="list")] = "",
    before: BeforeId = 0,
    limit: Limit = 50,
    offset: Offset = 0,
) -> dict[str, Any]:
    """Entries whose plate, owner or note holds the text, newest first."""
    region, now = gate.reader.region, gate.clock.local_time()
    plate = region.normalise(search) or search
    total, page = gate.lists.search(
        plate, search.strip(), only=only, before=before, limit=limit, offset=offset
    )
    return {
        "total": total,
        "entries": [_shown(key, entry) for key, entry in page.items()],
        "revisions": {key: revision_of(entry) for key, entry in page.items()},
        "expired": [key for key, entry in page.items() if entry.objection(now) == "expired"],
        "totals": gate.lists.totals(),
        "kinds": [*dict.fromkeys(x.kind for x in region.styles if x.kind != UNKNOWN_KIND)],
        "last_import": gate.lists.last_import(),
    }


@router.post("/lists", status_code=201)
def add(body: EntryBody, user: Admin, gate: TheGate, only_new: bool = False) -> dict[str, Any]:
    """An entry that is there already is returned, and not added again.

    `only_new` refuses a plate that has another entry on that list, or a ban that would override it.
    """
    entry = body.entry(gate)
    if only_new and entry.list != "deny":
        _refuse_if_banned(gate, entry.plate)
    return _noted(gate, user.name, gate.lists.add(entry, only_new))


@router.post("/passes", status_code=201)
def allow_today(
    plate: Annotated[str, Body(embed=True)], user: Staff, gate: TheGate
) -> dict[str, Any]:
    """Give a visitor pass until midnight, once. A car that waits and reads as this is let in."""
    if (now := gate.clock.local_time()) is None:
        raise Problem("time_in_doubt")
    entry = Entry(plate, "visitor", end=now.date().isoformat()).checked(gate.reader.region)
    _refuse_if_banned(gate, entry.plate)
    return _noted(gate, user.name, gate.lists.add(entry))


@router.put("/lists/{entry_id}", status_code=204)
def change(
    entry_id: EntryId, body: EntryBody, user: Admin, gate: TheGate, revision: Revision = None
) -> None:
    """A pass that is made a ban loses the dates, hours and kind that are sent unchanged."""
    _noted(gate, user.name, gate.lists.change(entry_id, body.entry(gate), revision))


@router.delete("/lists/{entry_id}", status_code=204)
def remove(entry_id: EntryId, user: Admin, gate: TheGate, revision: Revision = None) -> None:
    _noted(gate, user.name, gate.lists.change(entry_id, None, revision))
