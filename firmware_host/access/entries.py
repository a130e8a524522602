"""Who may pass: list entries, and the verdict on one plate."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from bitlens.edge.plates.region import UNKNOWN_KIND, Region
from bitlens.firmware_host.access.dates import parse_moment
from bitlens.firmware_host.access.schedule import checked_hours, is_within_hours
from bitlens.firmware_host.language.problems import Problem

LISTS = ("allow", "visitor", "deny")
LIMITS = ("start", "end", "hours", "kind")  # the fields that narrow an entry
_LONGEST_TEXT = 500


def parse_plate(region: Region, typed: str) -> str:
    try:
        return region.parse(typed)
    except ValueError as error:
        if not typed.strip():
            raise Problem("missing_plate") from None
        is_garbled = "UTF-8" in str(error) or "?" in typed or "\ufffd" in typed
        raise Problem("garbled_plate" if is_garbled else "bad_plate", text=typed) from None


class Entry(NamedTuple):
    plate: str
    list: str = "allow"
    owner: str = ""
    start: str = ""  # ISO date or minute in the site's time, inclusive; empty is no limit
    end: str = ""
    hours: str = ""
    note: str = ""
    kind: str = ""  # as `Plate.kind`; empty is any, until its first sure passage

    def checked(self, region: Region) -> "Entry":
        """The entry in its stored form. Raises Problem."""
        entry = self._replace(plate=parse_plate(region, self.plate)).tidied(region)
        entry.require_sound_dates()
        return entry

    def tidied(self, region: Region, date_order: str | None = None) -> "Entry":
        """Each field but the plate in its stored form. Raises Problem."""
        if max(map(len, self)) > _LONGEST_TEXT:
            raise Problem("field_too_long", most=_LONGEST_TEXT)
        if kind := self.kind.strip().lower():
            kinds = {style.kind for style in region.styles_of(self.plate)} - {UNKNOWN_KIND}
            if kind not in kinds:
                choices = ", ".join(sorted(kinds))
                raise Problem("bad_kind", text=self.kind, plate=self.plate, kinds=choices)
        start, end = (parse_moment(x, date_order) for x in (self.start, self.end))
        hours = checked_hours(self.hours)
        return Entry(self.plate, self.list, self.owner, start, end, hours, self.note, kind)

    def require_sound_dates(self) -> None:
        if self.end and self.start[: len(self.end)] > self.end:
            raise Problem("ends_before_start", start=self.start, end=self.end)
        if self.list == "visitor" and not self.end:
            raise Problem("visitor_needs_end")

    def succeeding(self, old: "Entry") -> "Entry":
        """A pass that is turned into a ban must not hand it its own dates, hours or kind."""
        if self.list != "deny" or old.list == "deny":
            return self
        return self._replace(**{x: "" for x in LIMITS if getattr(self, x) == getattr(old, x)})

    def repeats(self, stored: "Entry") -> bool:
        """Whether it is that entry, which may have learnt its kind since."""
        return self._replace(kind=self.kind or stored.kind) == stored

    def is_for(self, kind: str) -> bool:
        """Plates of different kinds may share a number. An unknown kind, as at night, fits all."""
        return kind == UNKNOWN_KIND or self.kind in ("", kind)

    def objection(self, now: datetime | None) -> str | None:
        """Why the entry does not hold at this time, if it does not."""
        if now is None:
            return "clock_unset" if self.start or self.end or self.hours else None
        minute = now.isoformat(timespec="minutes")
        if minute < self.start:
            return "not_yet_valid"
        if self.end and minute[: len(self.end)] > self.end:
            return "expired"
        return None if is_within_hours(self.hours, now) else "outside_hours"


class Verdict(NamedTuple):
    allowed: bool
    reason: str


def judge(
    entries: Sequence[Entry], policy: str, now: datetime | None, kind: str = UNKNOWN_KIND
) -> Verdict:
    """The verdict on a plate with these entries. `now` is None while the clock is implausible."""
    objections = [(entry, entry.objection(now)) for entry in entries if entry.is_for(kind)]
    if any(entry.list == "deny" and why in (None, "clock_unset") for entry, why in objections):
        return Verdict(False, "denied")
    passes = [(entry, why) for entry, why in objections if entry.list != "deny"]
    for entry, why in passes:
        if why is None:
            return Verdict(True, "visitor" if entry.list == "visitor" else "listed")
    if policy == "any":
        return Verdict(True, "any_plate")
    if passes:
        return Verdict(False, passes[-1][1] or "")
    is_listed = any(entry.list != "deny" for entry in entries)
    return Verdict(False, "wrong_kind" if is_listed else "not_listed")
