"""The access lists: in memory for deciding, in their own database, and in a backup of that.

They are apart from the records, so that trouble with those cannot lock anyone out.
"""

import json
import os
import sqlite3
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import count
from operator import itemgetter
from pathlib import Path

from bitlens.edge.errors import one_line
from bitlens.edge.plates.region import UNKNOWN_KIND
from bitlens.firmware_host import database
from bitlens.firmware_host.access.changes import Change, Stored, reversal, revision_of
from bitlens.firmware_host.access.entries import LISTS, Entry
from bitlens.firmware_host.database import StorageError
from bitlens.firmware_host.faults import Faults
from bitlens.firmware_host.language.problems import Problem

_VERSION_1 = (
    """CREATE TABLE entries (
        id INTEGER PRIMARY KEY AUTOINCREMENT, plate TEXT NOT NULL, list TEXT NOT NULL,
        owner TEXT NOT NULL, start TEXT NOT NULL, "end" TEXT NOT NULL, hours TEXT NOT NULL,
        note TEXT NOT NULL)""",
    "CREATE INDEX entries_by_plate ON entries (plate)",
)
_VERSION_2 = ("ALTER TABLE entries ADD COLUMN kind TEXT NOT NULL DEFAULT ''",)
_VERSION_3 = ("CREATE TABLE last_import (id TEXT NOT NULL, name TEXT NOT NULL, changes TEXT)",)
_MIGRATIONS = (_VERSION_1, _VERSION_2, _VERSION_3)
_COLUMNS = ", ".join(f'"{name}"' for name in Entry._fields)
_INSERT = f"INSERT INTO entries (id, {_COLUMNS}) VALUES (?{', ?' * len(Entry._fields)})"
Index = dict[str, list[Entry]]


def _index(connection: sqlite3.Connection, where: str = "", *values: str) -> Index:
    """Also of an older version's file, whose missing columns take their defaults."""
    rows = connection.execute(f"SELECT * FROM entries {where} ORDER BY id", values)
    names = [column[0] for column in rows.description]
    pick = itemgetter(*(names.index(name) for name in Entry._fields if name in names))
    index: Index = {}
    for row in rows:
        entry = Entry(*pick(row))
        index.setdefault(entry.plate, []).append(entry)
    return index


def _stored(connection: sqlite3.Connection, where: str = "", *values: object) -> Stored:
    rows = connection.execute(f"SELECT id, {_COLUMNS} FROM entries {where}", values)
    return {row[0]: Entry._make(row[1:]) for row in rows}


def _last_id(connection: sqlite3.Connection) -> int:
    return connection.execute("SELECT coalesce(max(seq), 0) FROM sqlite_sequence").fetchone()[0]


def _write(connection: sqlite3.Connection, changes: Sequence[Change]) -> list[Change]:
    """Returns the changes, with the ids that the new entries were given."""
    unused = count(_last_id(connection) + 1)
    written = [Change(key or next(unused), old, new) for key, old, new in changes]
    connection.executemany("DELETE FROM entries WHERE id = ?", ((x.id,) for x in written if x.old))
    connection.executemany(_INSERT, ((x.id, *x.new) for x in written if x.new))
    return written


def _read_frozen(path: Path) -> Index:
    """On a full disk SQLite cannot open a WAL database at all, but it can read it as frozen."""
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as connection:
        return _index(connection)


def _with_kind(entries: list[Entry], kind: str | None) -> list[Entry]:
    """A ban never narrows itself, and an entry beside one of this kind is for another vehicle."""
    if kind is None or any(x.kind == kind and x.list != "deny" for x in entries):
        return entries
    return [x if x.kind or x.list == "deny" else x._replace(kind=kind) for x in entries]


class AccessLists:
    def __init__(self, folder: Path, faults: Faults) -> None:
        self._path, self._backup = folder / "lists.db", folder / "lists.backup.db"
        self._faults = faults
        self._database = database.Database(
            self._path, _MIGRATIONS, self._refill, lambda cause: faults.set("lists", cause)
        )
        self._seen_version: int | None = None
        self._by_plate: Index = {}
        self._unsaved_kinds: dict[str, str] = {}
        self.refresh()
        if self._seen_version is None:
            self._by_plate = self._by_plate or self._read_without_opening()

    def entries_of(self, plate: str) -> Sequence[Entry]:
        """Touches neither the disk nor a lock."""
        return _with_kind(self._by_plate.get(plate, []), self._unsaved_kinds.get(plate))

    def learn_kind(self, plate: str, kind: str) -> None:
        """Give a sure passage's kind to the plate's entries that have none.

        It holds at once, and the next `refresh` saves it, so this too never waits for the disk.
        """
        entries = self._by_plate.get(plate, [])
        if kind != UNKNOWN_KIND and _with_kind(entries, kind) != entries:
            self._unsaved_kinds.setdefault(plate, kind)

    def refresh(self) -> None:
        """Take in edits from other processes, and mend a damaged database from its backup."""
        for _ in range(2):
            try:
                with self._database.connected() as connection:
                    (version,) = connection.execute("PRAGMA data_version").fetchone()
                    if version != self._seen_version:
                        self._by_plate, self._seen_version = _index(connection), version
                    self._save_kinds(connection)
                self._faults.set("lists", database.damage_notice(self._path))
                return
            except StorageError:
                continue

    def search(
        self, plate: str, text: str, *, only: str = "", before: int = 0, limit: int, offset: int = 0
    ) -> tuple[int, Stored]:
        """How many entries hold the plate, or the text in their owner or note, and a page of
        them, newest first. `only` names a list, and `before` the id that the page follows."""
        where = """WHERE (instr(plate, ?1) OR instr(lower(owner), lower(?2))
            OR instr(lower(note), lower(?2))) AND ?3 IN ('', list)"""
        page = f"{where} AND (?4 = 0 OR id < ?4) ORDER BY id DESC LIMIT ?5 OFFSET ?6"
        with self._database.connected() as connection:
            counted = connection.execute(
                f"SELECT count(*) FROM entries {where}", (plate, text, only)
            )
            return counted.fetchone()[0], _stored(
                connection, page, plate, text, only, before, limit, offset
            )

    def totals(self) -> dict[str, int]:
        with self._database.connected() as connection:
            rows = connection.execute("SELECT list, count(*) FROM entries GROUP BY list")
            return dict.fromkeys(LISTS, 0) | dict(rows)

    def all_entries(self) -> list[Entry]:
        with self._database.lock:
            return [entry for entries in self._by_plate.values() for entry in entries]

    def stored(self) -> Stored:
        with self._database.connected() as connection:
            return _stored(connection)

    def add(self, entry: Entry, only_new: bool = False) -> Change:
        """An entry that is there already is not added again, and is the change's `old`.

        `only_new` refuses a plate that has some other entry on that list.
        """
        with self._editing([entry.plate]) as connection:
            rivals = _stored(connection, "WHERE plate = ? AND list = ?", entry.plate, entry.list)
            for key, rival in rivals.items():
                if entry.repeats(rival):
                    return Change(key, rival, rival)
            if rivals and only_new:
                raise Problem("already_listed", plate=entry.plate, list=entry.list)
            return _write(connection, [Change(0, None, entry)])[0]

    def change(self, entry_id: int, entry: Entry | None, revision: str | None = None) -> Change:
        """Rewrite an entry, or remove it. With a `revision`, only if it is still that one."""
        plates = [entry.plate] if entry else []
        with self._editing(plates) as connection:
            if not (old := _stored(connection, "WHERE id = ?", entry_id).get(entry_id)):
                raise Problem("no_such_entry")
            if revision not in (None, revision_of(old)) and entry != old:
                raise Problem("entry_changed", plate=old.plate, list=old.list)
            plates.append(old.plate)
            change = Change(entry_id, old, entry.succeeding(old) if entry else None)
            return _write(connection, [change])[0]

    def merge(self, entries: Sequence[Entry], replace: bool = False) -> None:
        """Store checked entries in bulk, in place of their plates' old ones on the same list, or
        with `replace`, of every entry of the lists that they are on."""
        lists, places = {x.list for x in entries if replace}, {x[:2] for x in entries}
        with self._editing(None) as connection:
            olds = _stored(connection).items()
            gone = [Change(key, x, None) for key, x in olds if x.list in lists or x[:2] in places]
            _write(connection, gone + [Change(0, None, entry) for entry in entries])

    def apply_import(self, name: str, plan: Callable[[Stored], Sequence[Change]]) -> None:
        """Make the changes that `plan` gives for the lists as they are, and keep them to undo."""
        with self._editing(None) as connection:
            if changes := _write(connection, plan(_stored(connection))):
                connection.execute("DELETE FROM last_import")
                kept = json.dumps([_last_id(connection), changes], ensure_ascii=False)
                connection.execute(
                    "INSERT INTO last_import VALUES (?, ?, ?)", (uuid.uuid4().hex, name, kept)
                )

    def last_import(self) -> dict[str, str] | None:
        """The id and the file's name of the import that can be undone."""
        with self._database.connected() as connection:
            row = connection.execute("SELECT id, name FROM last_import").fetchone()
            return row and {"id": row[0], "name": row[1]}

    def undo_import(self, import_id: str | None = None) -> tuple[list[Change], int]:
        """The changes that undid it, and how many entries were left, having been edited since."""
        with self._editing(None) as connection:
            if not (row := connection.execute("SELECT id, changes FROM last_import").fetchone()):
                raise Problem("nothing_to_undo")
            if import_id not in (None, row[0]):
                raise Problem("lists_changed")
            last_id, kept = json.loads(row[1])
            made = [Change(key, old and Entry(*old), new and Entry(*new)) for key, old, new in kept]
            changes = _write(connection, reversal(made, _stored(connection), last_id))
            connection.execute("DELETE FROM last_import")
            return changes, len(made) - len(changes)

    def close(self) -> None:
        if self._unsaved_kinds:
            self.refresh()
        self._database.close()

    @contextmanager
    def _editing(self, plates: list[str] | None) -> Iterator[sqlite3.Connection]:
        """A transaction, after which these plates, or all, are read into memory again.

        It fails unless the backup can take it too, since a stale backup could lift a ban.
        """
        partial = self._backup.with_suffix(f".{os.getpid()}.partial")
        with self._database.connected() as connection:
            try:
                with connection:
                    connection.execute("BEGIN IMMEDIATE")
                    yield connection
                    self._copy(connection, partial)
                partial.replace(self._backup)
            finally:
                partial.unlink(missing_ok=True)
            self._faults.set("lists backup", None)
            if plates is None:
                self._by_plate = _index(connection)
            self._read_again(connection, plates or [])

    def _read_again(self, connection: sqlite3.Connection, plates: list[str]) -> None:
        for plate in plates:
            self._by_plate[plate] = _index(connection, "WHERE plate = ?", plate).get(plate, [])

    def _copy(self, connection: sqlite3.Connection, path: Path) -> None:
        """Row by row, because SQLite's own backup cannot see an open transaction."""
        path.unlink(missing_ok=True)
        with closing(sqlite3.connect(path)) as copy, copy:
            copy.execute("PRAGMA journal_mode = OFF")
            copy.execute(f"PRAGMA user_version = {len(_MIGRATIONS)}")
            copy.execute(f"CREATE TABLE entries (id INTEGER PRIMARY KEY, {_COLUMNS})")
            copy.executemany(_INSERT, connection.execute(f"SELECT id, {_COLUMNS} FROM entries"))

    def _save_kinds(self, connection: sqlite3.Connection) -> None:
        """Not worth a new backup each: a kind that is lost is learnt again."""
        update = "UPDATE entries SET kind = ? WHERE plate = ? AND kind = '' AND list != 'deny'"
        for plate, kind in [*self._unsaved_kinds.items()]:
            with connection:
                connection.execute(update, (kind, plate))
            self._read_again(connection, [plate])
            del self._unsaved_kinds[plate]

    def _refill(self, connection: sqlite3.Connection) -> None:
        """Give a database that has never held an entry what is in memory, or else in the backup."""
        self._seen_version = None  # versions are counted for each connection
        if connection.execute("SELECT 1 FROM sqlite_sequence").fetchone():
            return
        try:
            self._by_plate = self._by_plate or self._read_backup()
            rows = [(None, *entry) for entries in self._by_plate.values() for entry in entries]
            with connection:
                connection.execute("BEGIN IMMEDIATE")  # another process may be doing the same
                if not connection.execute("SELECT 1 FROM sqlite_sequence").fetchone():
                    connection.executemany(_INSERT, rows)
        except BaseException:
            self._database.close()  # so that it is tried again, and never taken for an empty list
            raise

    def _read_without_opening(self) -> Index:
        """The database is never staler than its backup, unless edits are still in its log."""
        log = self._path.with_name(f"{self._path.name}-wal")
        if not (log.exists() and log.stat().st_size):
            with suppress(sqlite3.Error):
                if index := _read_frozen(self._path):
                    return index
        return self._read_backup()

    def _read_backup(self) -> Index:
        try:
            return _read_frozen(self._backup) if self._backup.exists() else {}
        except sqlite3.Error as error:
            self._faults.set("lists backup", f"unreadable: {one_line(error)}")
            return {}
