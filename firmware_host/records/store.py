"""The records database: events, their decisions, people's actions, occupancy and the outbox."""

import math
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

from bitlens.firmware_host.database import Database
from bitlens.firmware_host.records import passages
from bitlens.firmware_host.records.events import CORRECT_READ, READ_LATE, Action, Decision

OUTBOX_LIMIT = 10_000  # messages for each target; the oldest give way
_VERSION_1 = (
    """CREATE TABLE events (
        number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, time REAL NOT NULL,
        lane TEXT NOT NULL, direction TEXT NOT NULL, plate TEXT NOT NULL, read_as TEXT NOT NULL,
        decision TEXT NOT NULL, reason TEXT NOT NULL, confidence REAL, kind TEXT, actor TEXT,
        latency_ms REAL, clock_ok INTEGER NOT NULL, kept_from REAL)""",
    "CREATE INDEX events_by_plate ON events (plate, number)",
    "CREATE INDEX events_by_time ON events (time)",
    """CREATE TABLE decisions (
        event TEXT NOT NULL, time REAL NOT NULL, plate TEXT NOT NULL, decision TEXT NOT NULL,
        reason TEXT NOT NULL, actor TEXT)""",
    "CREATE INDEX decisions_by_event ON decisions (event)",
    """CREATE TRIGGER forget_decisions AFTER DELETE ON events
        BEGIN DELETE FROM decisions WHERE event = old.id; END""",
    """CREATE TABLE actions (
        time REAL NOT NULL, actor TEXT NOT NULL, action TEXT NOT NULL,
        detail TEXT NOT NULL, kept_from REAL)""",
    """CREATE TABLE outbox (
        number INTEGER PRIMARY KEY AUTOINCREMENT, target TEXT NOT NULL, body TEXT NOT NULL,
        kept_from REAL)""",
    "CREATE INDEX outbox_by_target ON outbox (target, number)",
    "CREATE TABLE occupancy (cars INTEGER NOT NULL)",
    "INSERT INTO occupancy VALUES (0)",
)
_MIGRATIONS = (_VERSION_1, passages.MIGRATION)
# A plate that a guard has corrected stays corrected.
_UPSERT = """INSERT INTO events (id, time, lane, direction, plate, read_as, decision, reason,
        confidence, kind, actor, latency_ms, clock_ok)
    VALUES (:visit, :time, :lane, :direction, :plate, :plate, :decision, :reason,
        :confidence, :kind, :actor, :latency_ms, :clock_ok)
    ON CONFLICT (id) DO UPDATE SET
        plate = CASE WHEN plate = read_as THEN :plate ELSE plate END, read_as = :plate,
        time = :time, direction = :direction, decision = :decision, reason = :reason,
        confidence = :confidence, kind = :kind, actor = :actor, latency_ms = :latency_ms,
        clock_ok = :clock_ok"""
_AS_DECIDED = "SELECT time, decision, reason, latency_ms FROM events WHERE id = ?"
Row = dict[str, Any]


def _name_columns(connection: sqlite3.Connection) -> None:
    connection.row_factory = sqlite3.Row


class Store:
    """Safe to share between threads. Every failure is a StorageError, and damage heals itself."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "records.db"
        self._database = Database(self.path, _MIGRATIONS, _name_columns)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._database.connected() as connection, connection:
            yield connection

    def rows(self, query: str, *values: object) -> list[Row]:
        with self.transaction() as connection:
            return [dict(row) for row in connection.execute(query, values)]

    def close(self) -> None:
        self._database.close()

    def add_decision(self, decision: Decision, message: str, targets: Sequence[str]) -> None:
        """The record and its messages are stored together or not at all."""
        values = asdict(decision)
        with self.transaction() as connection:
            is_late = decision.reason == READ_LATE
            kept = is_late and connection.execute(_AS_DECIDED, (decision.visit,)).fetchone()
            connection.execute(_UPSERT, values | dict(kept or {}))
            passages.follow_event(connection, decision.visit)
            connection.execute(
                "INSERT INTO decisions VALUES (:visit, :time, :plate, :decision, :reason, :actor)",
                values,
            )
            for target in targets:
                connection.execute(
                    "INSERT INTO outbox VALUES (NULL, ?, ?, NULL)", (target, message)
                )
                connection.execute(
                    "DELETE FROM outbox WHERE target = ? AND number <= (SELECT number FROM outbox "
                    "WHERE target = ? ORDER BY number DESC LIMIT 1 OFFSET ?)",
                    (target, target, OUTBOX_LIMIT),
                )

    def add_action(self, action: Action) -> None:
        self.rows("INSERT INTO actions VALUES (?, ?, ?, ?, NULL)", *astuple(action))

    def events(self, limit: int = 50, offset: int = 0, **filters: object) -> list[Row]:
        """Newest first. Filters: id, lane, decision, plate (a part of one), since, until, and
        before (a row's number)."""
        tests = {"plate": "instr(plate, ?)", "since": "time >= ?", "until": "time <= ?"}
        tests["before"] = "number < ?"
        tests |= {name: f"{name} = ?" for name in ("id", "lane", "decision")}
        chosen = {name: value for name, value in filters.items() if value}
        where = " AND ".join(tests[name] for name in chosen) or "1"
        query = f"SELECT * FROM events WHERE {where} ORDER BY number DESC LIMIT ? OFFSET ?"
        return self.rows(query, *chosen.values(), limit, offset)

    def decisions(self, event: str) -> list[Row]:
        query = "SELECT time, plate, decision, reason, actor FROM decisions WHERE event = ?"
        return self.rows(f"{query} ORDER BY rowid", event)

    def correct(self, event: str, plate: str) -> None:
        with self.transaction() as connection:
            update = "UPDATE events SET plate = ? WHERE id = ?"
            if connection.execute(update, (plate, event)).rowcount:
                passages.follow_event(connection, event)

    def checked_events(self) -> set[str]:
        """The ids of those that a guard has corrected, or confirmed as they were."""
        rows = self.rows("SELECT detail FROM actions WHERE action = ?", CORRECT_READ)
        return {row["detail"].partition(":")[0] for row in rows}

    def stays(
        self,
        plate: str = "",
        limit: int = 50,
        offset: int = 0,
        inside: bool = False,
        before: int | None = None,
        unpaired: bool = True,
    ) -> list[Row]:
        """Each entry with the exit that followed it, newest first. `before` is a row's number."""
        last = before or math.inf
        return self.rows(passages.STAYS, plate, inside, unpaired, last, limit, offset)

    def close_stay(self, event: str, time: float) -> bool:
        """Take the car that came in with this event as gone. False if it is not inside."""
        with self.transaction() as connection:
            return passages.close_stay(connection, event, time)

    def actions(self, limit: int = 50, offset: int = 0, before: int = 0) -> list[Row]:
        query = "SELECT rowid AS number, time, actor, action, detail FROM actions WHERE rowid < ?"
        page = "ORDER BY rowid DESC LIMIT ? OFFSET ?"
        return self.rows(f"{query} {page}", before or math.inf, limit, offset)

    def occupancy(self) -> int:
        return self.rows("SELECT cars FROM occupancy")[0]["cars"]

    def set_occupancy(self, cars: int) -> None:
        with self.transaction() as connection:
            passages.set_count(connection, cars)

    def oldest_message(self, target: str) -> Row | None:
        rows = self.rows("SELECT * FROM outbox WHERE target = ? ORDER BY number LIMIT 1", target)
        return rows[0] if rows else None

    def remove_message(self, number: int) -> None:
        self.rows("DELETE FROM outbox WHERE number = ?", number)

    def waiting_messages(self) -> dict[str, int]:
        rows = self.rows("SELECT target, count(*) AS waiting FROM outbox GROUP BY target")
        return {row["target"]: row["waiting"] for row in rows}
