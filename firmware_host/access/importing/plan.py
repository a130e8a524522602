"""What a file would do to the lists."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from bitlens.firmware_host.access.audit import worded_change
from bitlens.firmware_host.access.changes import Change, Stored, revision_of, tally, weightiest
from bitlens.firmware_host.access.entries import LISTS, Entry
from bitlens.firmware_host.access.importing.columns import NOTE_JOINT
from bitlens.firmware_host.access.importing.listing import BadRow, Listed, Listing
from bitlens.firmware_host.access.importing.questions import Interview
from bitlens.firmware_host.language.catalogue import Language
from bitlens.firmware_host.language.problems import Problem

# merge: the file's plates alone; replace: each list that it has rows for; sync: every list.
Mode = Literal["merge", "replace", "sync"]
_MOST_SHOWN_CHANGES, _MOST_SHOWN_ROWS, _MOST_NAMED = 200, 5000, 5


@dataclass
class Plan:
    interview: Interview
    bad_rows: list[BadRow]
    changes: list[Change] = field(default_factory=list)
    notices: list[Problem] = field(default_factory=list)  # what may surprise, and stops nothing
    entries: int = 0  # that the file gives

    @property
    def is_ready(self) -> bool:
        return not (self.interview.unanswered or self.bad_rows)

    def described(self, language: Language = "en") -> dict[str, Any]:
        shown = [x.described() for x in weightiest(self.changes, _MOST_SHOWN_CHANGES)]
        return {
            "ready": self.is_ready,
            "entries": self.entries,
            "counts": tally(self.changes),
            "changes": [x | {"text": worded_change(x, language)} for x in shown],
            "notices": [x.described() for x in self.notices],
            "questions": [x.described() for x in self.interview.questions.values()],
            "bad_row_count": len(self.bad_rows),
            "bad_rows": [x.described() for x in self.bad_rows[:_MOST_SHOWN_ROWS]],
            "revision": revision_of(self.changes),
        }


def make_plan(listing: Listing, stored: Stored, mode: Mode) -> Plan:
    emptied = _emptied_lists(listing, mode)
    plan = Plan(listing.interview, [*listing.bad_rows])
    rows: dict[tuple[str, ...], list[Listed]] = defaultdict(list)
    olds: dict[tuple[str, ...], Stored] = defaultdict(dict)
    for listed in listing.listed:
        rows[listed.entry[:2]].append(listed)
    for key, entry in stored.items():
        olds[entry[:2]][key] = entry
    for (plate, name), group in rows.items():
        live = [x for x in group if not x.is_withdrawn]
        if name == "deny" and (plate, name) not in olds:
            # A pass that has left the file as this ban came in was edited into it.
            for gone in ((plate, other) for other in LISTS if (plate, other) not in rows):
                for old in olds.get(gone, {}).values():
                    live = [x._replace(entry=x.entry.succeeding(old)) for x in live]
        _plan_plate(plan, live, olds.pop((plate, name), {}), mode)
    absent = {key: entry for group in olds.values() for key, entry in group.items()}
    plan.changes += [Change(key, x, None) for key, x in absent.items() if x.list in emptied]
    kept = [x for x in absent.values() if x.list not in emptied]
    plan.notices = [*_notices(listing, kept), *_unlimited_notices(listing, plan.changes)]
    plan.bad_rows = sorted({x[:2]: x for x in plan.bad_rows}.values(), key=lambda x: x[:2])
    return plan


def _emptied_lists(listing: Listing, mode: Mode) -> set[str]:
    """A file with no rows must be meant to empty something."""
    named = {x.entry.list for x in listing.listed}
    if not (named or listing.bad_rows or listing.interview.unanswered or mode == "sync"):
        raise Problem("no_plates")
    return {"merge": set(), "replace": named, "sync": set(LISTS)}[mode]


def _plan_plate(plan: Plan, rows: list[Listed], olds: Stored, mode: Mode) -> None:
    """One plate on one list."""
    results: set[Entry] = set()
    for key, old, row in _pairs(rows, olds, mode):
        new = row and (_over(old, row, mode) if old else row.entry)
        if not row or not new or new in results:
            plan.changes += [Change(key, old, None)] if key else []
            continue
        try:
            new.require_sound_dates()
        except Problem as problem:
            plan.bad_rows.append(BadRow(row.sheet, row.row, problem))
            continue
        results.add(new)
        if not key or new != old:
            plan.changes.append(Change(key, old if key else None, new))
    plan.entries += len({x.entry for x in rows})


def _pairs(
    rows: list[Listed], olds: Stored, mode: Mode
) -> Iterator[tuple[int, Entry | None, Listed | None]]:
    """Each row with the stored entry that it rewrites. With an id of 0 that is only its model."""
    left, unmatched = dict(olds), []
    ids = {entry: key for key, entry in olds.items()}
    for row in rows:
        if key := ids.pop(row.entry, 0):
            yield key, left.pop(key), row
        else:
            unmatched.append(row)
    for row in unmatched:
        fitting = (x for x in left if left[x].kind in ("", row.entry.kind or left[x].kind))
        key = next(fitting, next(iter(left), 0))
        yield key, left.pop(key) if key else next(iter(olds.values()), None), row
    for key, old in left.items():
        # Another kind of plate with this number is another vehicle, which the file does not name.
        fitting_rows = (x for x in rows if x.entry.kind in ("", old.kind or x.entry.kind))
        if mode != "merge" or not rows:
            yield key, old, None
        elif row_for_it := next(fitting_rows, None):
            yield key, old, row_for_it


@cache
def _unsaid(fields: frozenset[str], listed: str, mode: Mode) -> set[str]:
    """A merge keeps what the file has no column for. Every mode keeps a kind in that way.

    A ban's dates are not kept, or banning a car again would not outlast its old ban.
    """
    keepable = set(Entry._fields[2:] if mode == "merge" else ["kind"])
    return keepable - fields - ({"start", "end"} if listed == "deny" else set())


def _over(old: Entry, row: Listed, mode: Mode) -> Entry:
    kept = {name: getattr(old, name) for name in _unsaid(row.fields, old.list, mode)}
    if "note" in kept and row.details:
        headings = tuple(f"{heading}: " for heading in row.details)
        parts = [x for x in old.note.split(NOTE_JOINT) if not x.startswith(headings)]
        kept["note"] = NOTE_JOINT.join(filter(None, [*parts, row.entry.note]))
    return row.entry._replace(**kept)


def _notices(listing: Listing, kept: list[Entry]) -> Iterator[Problem]:
    passes = {
        x.entry.plate for x in listing.listed if x.entry.list != "deny" and not x.is_withdrawn
    }
    yield from listing.notices
    withdrawn = [x.entry.plate for x in listing.listed if x.is_withdrawn]
    firsts: dict[tuple[str, ...], Listed] = {}
    repeated = {
        x.entry.plate: None
        for x in listing.listed
        if (first := firsts.setdefault(x.entry[:2], x)) is not x
        and (first.entry, first.is_withdrawn) != (x.entry, x.is_withdrawn)
    }
    for code, plates in (
        ("notice_repeated", [*repeated]),
        ("notice_withdrawn", [x for x in withdrawn if x not in passes]),
        ("notice_still_banned", [x.plate for x in kept if x.list == "deny" and x.plate in passes]),
        ("notice_kept", [x.plate for x in kept]),
    ):
        if plates:
            yield Problem(code, count=len(plates), plates=_first_few(plates))


def _unlimited_notices(listing: Listing, changes: list[Change]) -> Iterator[Problem]:
    """Passes that the office may believe to be limited, by a note or by the row above."""
    passes = [(old, new) for _, old, new in changes if new and new.list != "deny"]
    if any(x.entry.end for x in listing.listed):
        endless = [new.plate for old, new in passes if not new.end and (not old or old.end)]
        if endless:
            yield Problem("notice_no_end", count=len(endless), plates=_first_few(endless))
    renoted = {new.plate for old, new in passes if not old or old.note != new.note}
    written = dict.fromkeys(x.remark for x in listing.listed if x.entry.plate in renoted)
    if remarks := [*filter(None, written)]:
        yield Problem("notice_notes", count=len(remarks), text=_first_few(remarks))


def _first_few(texts: list[str]) -> str:
    return ", ".join(texts[:_MOST_NAMED]) + "…" * (len(texts) > _MOST_NAMED)
