"""The SQLite file: its schema, its permissions, and its faults as ToubaErrors."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from touba.diagnostics import ToubaError
from touba.runs.sqlite import locks

SCHEMA_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"Toub")
_BUSY_SECONDS = 30

# A row of `journal` or `traces` has the id `run << 32 | n`. Each run's rows then lie together
# and in order with no index, so that keeping an effect writes one page.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE programs (id INTEGER PRIMARY KEY, sha256 TEXT NOT NULL UNIQUE, air BLOB NOT NULL);
CREATE TABLE runs (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id TEXT NOT NULL UNIQUE,
    entry_ref TEXT NOT NULL,
    started_at REAL NOT NULL,
    state TEXT NOT NULL,
    reason TEXT,
    active_ms REAL NOT NULL,
    program INTEGER NOT NULL,
    air_digest TEXT NOT NULL,
    setup BLOB NOT NULL,
    request BLOB NOT NULL,
    ending BLOB
);
CREATE TABLE journal (
    id INTEGER PRIMARY KEY, active_ms REAL NOT NULL, key TEXT NOT NULL, entry BLOB NOT NULL
);
CREATE TABLE traces (id INTEGER PRIMARY KEY, events BLOB NOT NULL);
CREATE TABLE questions (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL,
    request_id TEXT NOT NULL,
    request BLOB NOT NULL,
    decision BLOB,
    UNIQUE (run, request_id)
);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""
_IDENTITY = """
SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
FROM pragma_application_id, pragma_user_version
"""
_DAMAGE = (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR)


class Database:
    """One connection, for one thread at a time. Creates the file if it is absent."""

    def __init__(self, path: Path) -> None:
        self._path = path
        real = Path(os.path.realpath(path))
        self._lock_path = real.with_name(f"{real.name}-lock")
        if os.path.exists(real) and not os.path.isfile(real):
            raise self._invalid("is not a file")
        with self._faults(), ExitStack() as on_failure:
            if not real.exists():
                real.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with locks.creating(self._lock_path):
                    # Closing a descriptor would drop the locks of another thread's connection.
                    if not real.exists():
                        real.touch(0o600)
            self._connection = sqlite3.connect(
                real, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            on_failure.callback(self._connection.close)
            self._prepare(real)
            on_failure.pop_all()

    def execute(self, statement: str, *values: Any) -> list[Any]:
        """Outside a transaction, what this writes survives a kill but not a power cut."""
        try:
            return self._connection.execute(statement, values).fetchall()
        except (sqlite3.Error, UnicodeError) as error:
            raise self._fault(error) from None

    def execute_many(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        with self._faults():
            self._connection.executemany(statement, rows)

    @contextmanager
    def transaction(self, *, sync: bool) -> Iterator[None]:
        """With `sync`, it and all that came before it are on the disk when it ends."""
        if self._connection.in_transaction:
            yield
            return
        if sync:
            self.execute("PRAGMA synchronous = FULL")
        try:
            self.execute("BEGIN IMMEDIATE")
            yield
            self.execute("COMMIT")
        finally:
            with self._faults():
                self._connection.rollback()
            if sync:
                self.execute("PRAGMA synchronous = NORMAL")

    @contextmanager
    def driving(self, number: int, run_id: str) -> Iterator[None]:
        with ExitStack() as held:
            try:
                with self._faults():
                    held.enter_context(locks.holding(self._lock_path, number))
            except locks.Busy:
                help = "Wait for it to pause or end. If its process dies, the run is free at once."
                raise ToubaError("RunBusy", f"run `{run_id}` is running now", help=help) from None
            yield

    def is_driven(self, number: int) -> bool:
        with self._faults():
            return locks.is_held(self._lock_path, number)

    def close(self) -> None:
        self._connection.close()

    def _prepare(self, real: Path) -> None:
        if self._is_blank():
            with locks.creating(self._lock_path):
                if self._is_blank():
                    real.chmod(0o600)  # SQLite gives the -wal and -shm files the same mode.
                    self.execute("PRAGMA journal_mode = WAL")
                    self._connection.executescript(_SCHEMA)
        for setting in ("synchronous = NORMAL", "fullfsync = ON", "secure_delete = ON"):
            self.execute(f"PRAGMA {setting}")

    def _is_blank(self) -> bool:
        [(application, version, tables)] = self.execute(_IDENTITY)
        if application == version == tables == 0:
            return True
        if application != _APPLICATION_ID:
            raise self._invalid("is another program's database")
        if version != SCHEMA_VERSION:
            message = f"{self._path} has state version {version}, not {SCHEMA_VERSION}"
            help = "Use the version of Touba that wrote it."
            raise ToubaError("StateVersionUnsupported", message, help=help)
        return False

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise self._fault(error) from None

    def _fault(self, error: Exception) -> ToubaError:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE:
            return self._invalid(f"is damaged, or is no state file: {error}")
        cause = error.strerror if isinstance(error, OSError) else error
        help = "Check that its disk has room, and that you may write to it and to its folder."
        return ToubaError("StateUnavailable", f"cannot use {self._path}: {cause}", help=help)

    def _invalid(self, problem: str) -> ToubaError:
        help = "Restore it from a backup, or name another file with `--state`."
        return ToubaError("StateInvalid", f"{self._path} {problem}", help=help)
