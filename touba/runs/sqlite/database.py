"""One connection to the state file, whose faults are ToubaErrors."""

import sqlite3
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from touba.diagnostics import ToubaError
from touba.runs.sqlite import locks, schema
from touba.runs.sqlite.faults import BUSY_SECONDS, StateBusy, invalid, unavailable

T = TypeVar("T")

_IDENTITY = """
SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
FROM pragma_application_id, pragma_user_version
"""
_DAMAGE = (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR)
# A commit does not sync, and nor does it copy the log back. `State` does both on a thread.
_SETTINGS = (
    "synchronous = NORMAL",
    "wal_autocheckpoint = 0",
    "fullfsync = ON",
    "secure_delete = ON",
)


class Database:
    """For one thread at a time. Opening it creates or upgrades the file, and may block."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._faults():
            real = locks.real_path(path)
            if not real.exists():
                _create(real)
            elif not real.is_file():
                raise invalid(path, "is not a file")
            self._connection = sqlite3.connect(
                real, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            try:
                self._prepare(real)
            except BaseException:
                self._connection.close()
                raise

    def never_wait(self) -> None:
        """From now on a locked file raises StateBusy at once."""
        self.execute("PRAGMA busy_timeout = 0")

    def execute(self, statement: str, *values: Any) -> list[Any]:
        try:
            return self._connection.execute(statement, values).fetchall()
        except (sqlite3.Error, UnicodeError) as error:
            raise self._fault(error) from None

    def execute_many(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        with self._faults():
            self._connection.executemany(statement, rows)

    def scan(self, statement: str, *values: Any) -> Generator[Any, None, None]:
        """Rows one at a time. Close it, since until then it holds a snapshot of the file."""
        with self._faults(), closing(self._connection.execute(statement, values)) as rows:
            yield from rows

    def transaction(self, work: Callable[["Database"], T]) -> T:
        """What it wrote then survives a kill, but not yet a power cut."""
        self.execute("BEGIN IMMEDIATE")
        try:
            result = work(self)
            self.execute("COMMIT")
        except BaseException:
            with self._faults():
                self._connection.rollback()
            raise
        return result

    def close(self) -> None:
        self._connection.close()

    def _prepare(self, real: Path) -> None:
        if self._version() < schema.VERSION:
            with locks.creating(locks.lock_path(real)):
                version = self._version()
                if version == 0:
                    real.chmod(0o600)  # SQLite gives the -wal and -shm files the same mode.
                if version < schema.VERSION:
                    self.execute("PRAGMA journal_mode = WAL")
                    self.execute("PRAGMA secure_delete = ON")
                    self._connection.executescript(schema.upgrade_script(version))
        # A file that was restored from a dump has lost this mode, which syncing relies on.
        if self.execute("PRAGMA journal_mode = WAL") != [("wal",)]:
            raise unavailable(self.path, "its disk cannot hold a write-ahead log")
        for setting in _SETTINGS:
            self.execute(f"PRAGMA {setting}")

    def _version(self) -> int:
        [(application, version, tables)] = self.execute(_IDENTITY)
        if application == version == tables == 0:
            return 0
        if application != schema.APPLICATION_ID:
            raise invalid(self.path, "is another program's database")
        if not 0 < version <= schema.VERSION:
            message = f"{self.path} has state version {version}, not {schema.VERSION}"
            help = "Use the version of Touba that wrote it."
            raise ToubaError("StateVersionUnsupported", message, help=help)
        return int(version)

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise self._fault(error) from None

    def _fault(self, error: Exception) -> ToubaError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            return StateBusy(self.path)
        if code in _DAMAGE:
            return invalid(self.path, f"is damaged, or is no state file: {error}")
        return unavailable(self.path, error)


def _create(real: Path) -> None:
    real.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with locks.creating(locks.lock_path(real)):
        # Closing a descriptor would drop the locks of another thread's connection.
        if not real.exists():
            real.touch(0o600)
