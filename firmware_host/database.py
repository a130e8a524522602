"""Opening the gate's SQLite files."""

import sqlite3
import uuid
from pathlib import Path

from bitlens.edge.errors import BitlensError


class StorageError(BitlensError):
    """The disk or a database refused, and nothing was changed."""


def connect(path: Path, migrations: tuple[str, ...]) -> sqlite3.Connection:
    """Open a database and bring it up to date. Its schema version is the count of migrations."""
    connection = sqlite3.connect(path, timeout=5, check_same_thread=False)
    try:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > len(migrations):
            raise BitlensError(f"{path}: schema version {version} needs a newer bitlens")
        if version == 0:
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA journal_size_limit = 1000000")
        for number, script in enumerate(migrations[version:], version + 1):
            connection.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT")
    except BaseException:
        connection.close()
        raise
    return connection


def is_damage(error: BaseException) -> bool:
    """Corruption is the plain DatabaseError. A full, locked or read-only disk is a subclass."""
    return type(error) is sqlite3.DatabaseError


def set_aside(path: Path) -> None:
    """Keep a damaged database for repair, and free its name for a new one."""
    kept = f"{path.stem}.damaged-{uuid.uuid4().hex[:8]}.db"
    for suffix in ("-wal", "-shm", ""):
        if (part := path.with_name(path.name + suffix)).exists():
            part.rename(path.with_name(kept + suffix))


def damage_notice(path: Path) -> str | None:
    """Stands until someone has dealt with the damaged copy."""
    kept = next(path.parent.glob(f"{path.stem}.damaged-*.db"), None)
    if kept is None:
        return None
    return f"{path.name} was damaged and was replaced; remove {kept.name} to clear this"
