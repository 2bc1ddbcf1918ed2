"""The store in one SQLite file, which any number of processes may share."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from attrs import frozen

from touba.diagnostics import ToubaError
from touba.memory.database import SCHEMA_VERSION, TABLES, Attempt, T, check_version, damaged, full

_APPLICATION_ID = int.from_bytes(b"TouM")
_SCHEMA = f"""
{TABLES.format(identity="INTEGER", integer="INTEGER", bytes="BLOB", clustered="WITHOUT ROWID")}
CREATE VIRTUAL TABLE touba_terms USING fts5(
    terms, content='', detail=none, columnsize=0, tokenize=ascii
);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {SCHEMA_VERSION}
"""
_IDENTITY = """
SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
FROM pragma_application_id, pragma_user_version
"""
_MATCHES = """
SELECT key, words FROM touba_terms CROSS JOIN touba_rows ON id = touba_terms.rowid
WHERE touba_terms MATCH ? AND partition_id = ?
"""
_DAMAGE = (
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_ERROR,
    sqlite3.SQLITE_CONSTRAINT,
)
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)
_MISREAD = (ValueError, TypeError, AttributeError, LookupError)
"""SQLite checks no cell as it reads it, so a damaged one may be bad text or of any type."""
_UNREADABLE = "is damaged: a row cannot be read"
_RETRY_SECONDS = 0.002

# Closing a new file's descriptor would drop the locks of another thread's connection to it.
_creating = threading.Lock()


@frozen
class Sqlite:
    path: Path
    most_writers = 1

    def exists(self) -> bool:
        return os.path.lexists(self.path)

    def connect(self) -> "SqliteConnection":
        return SqliteConnection(self)

    def __str__(self) -> str:
        return str(self.path)


class _Busy(Exception):
    """Another connection is in the way."""


class SqliteConnection:
    _connection: sqlite3.Connection
    _file: os.stat_result

    def __init__(self, database: Sqlite) -> None:
        self._database = database
        self._is_open = False
        self._can_write = True

    def transaction(self, work: Callable[[], T], attempt: Attempt) -> T:
        def transact() -> T:
            self.execute("BEGIN IMMEDIATE" if attempt.writes else "BEGIN")
            try:
                if attempt.writes:
                    self._check_the_file()
                result = work()
                attempt.before_commit()
                self.execute("COMMIT")
            finally:
                self._connection.rollback()
            return result

        return self._patiently(transact, attempt)

    def execute(self, statement: str, *values: Any) -> list[Any]:
        return self._connection.execute(statement, values).fetchall()

    def index(self, row: int, terms: Sequence[str]) -> None:
        self.execute("INSERT INTO touba_terms (rowid, terms) VALUES (?, ?)", row, " ".join(terms))

    def unindex(self, row: int, terms: Sequence[str]) -> None:
        command = "INSERT INTO touba_terms (touba_terms, rowid, terms) VALUES ('delete', ?, ?)"
        self.execute(command, row, " ".join(terms))

    def matches(self, partition: int, terms: Sequence[str]) -> Iterable[tuple[bytes, str]]:
        query = " OR ".join(f'"{term}"' for term in terms)
        return self._connection.execute(_MATCHES, (query, partition))

    def scrub(self, attempt: Attempt) -> None:
        # The index keeps deleted terms until it is merged, and a page keeps stale copies of rows
        # that were once moved, even under `secure_delete`.
        merge = "INSERT INTO touba_terms (touba_terms) VALUES ('optimize')"
        self.transaction(lambda: self.execute(merge), attempt)
        self._patiently(lambda: self.execute("VACUUM"), attempt)
        self._patiently(self._empty_the_log, attempt)

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._connection.close()

    def _check_the_file(self) -> None:
        """SQLite would go on writing to a file that was deleted or replaced since it opened it."""
        path = self._database.path
        if not (path.exists() and os.path.samestat(self._file, path.stat())):
            message = f"{self._database} was deleted or replaced while it was open"
            raise ToubaError("StoreUnavailable", message, help="Restart this process.")
        check_version(self._database, self.execute("PRAGMA user_version")[0][0])

    def _empty_the_log(self) -> None:
        [(is_blocked, _, _)] = self.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        if is_blocked:
            raise _Busy

    def _patiently(self, work: Callable[[], T], attempt: Attempt) -> T:
        """SQLite's own wait cannot be given up, and some statements never use it."""
        while True:
            try:
                self._prepare(attempt)
                return work()
            except (sqlite3.Error, OSError, _Busy) as error:
                code = getattr(error, "sqlite_errorcode", None)
                if not (isinstance(error, _Busy) or (code or 0) & 0xFF == sqlite3.SQLITE_BUSY):
                    if code in _NO_ROOM:
                        attempt.may_have_written = False  # A commit is the last thing written.
                    raise self._fault(error, code) from None
            except _MISREAD:
                raise damaged(self._database, _UNREADABLE) from None
            if attempt.is_over:
                message = f"{self._database} stayed locked by another process"
                raise ToubaError("StoreUnavailable", message, help="Let it finish, and try again.")
            time.sleep(_RETRY_SECONDS)

    def _prepare(self, attempt: Attempt) -> None:
        if not self._is_open:
            self._open()
        if attempt.writes != self._can_write:
            self.execute(f"PRAGMA query_only = {int(not attempt.writes)}")
            self._can_write = attempt.writes

    def _open(self) -> None:
        path = self._database.path
        with _creating:
            if not os.path.exists(path):
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                path.touch(0o600)  # SQLite gives the -wal and -shm files the same mode.
        if not os.path.isfile(path):
            raise damaged(self._database, "is not a file")
        self._file = path.stat()
        self._connection = sqlite3.connect(
            path, timeout=0, isolation_level=None, check_same_thread=False
        )
        with ExitStack() as on_failure:
            on_failure.callback(self._connection.close)
            for setting in ("synchronous = FULL", "fullfsync = ON", "secure_delete = ON"):
                self.execute(f"PRAGMA {setting}")
            if self._is_blank():
                self._create_tables()
            on_failure.pop_all()
        self._is_open = self._can_write = True

    def _create_tables(self) -> None:
        self.execute("PRAGMA journal_mode = WAL")
        self.execute("BEGIN IMMEDIATE")
        if self._is_blank():
            for statement in _SCHEMA.split(";"):
                self.execute(statement)
        self.execute("COMMIT")

    def _is_blank(self) -> bool:
        [(application, version, tables)] = self.execute(_IDENTITY)
        if application == version == tables == 0:
            return True
        if application != _APPLICATION_ID:
            raise damaged(self._database, "is a database, but not a Touba store")
        check_version(self._database, version)
        return False

    def _fault(self, error: Exception, code: int | None) -> ToubaError:
        if code in _NO_ROOM:
            return full(self._database)
        # An error with no code is Python's own, and may quote the text that it could not decode.
        if isinstance(error, sqlite3.Error) and code is None:
            return damaged(self._database, _UNREADABLE)
        if (code or 0) & 0xFF in _DAMAGE:
            return damaged(self._database, f"is damaged, or is no store: {error}")
        cause = error.strerror if isinstance(error, OSError) else error
        help = "Check that its disk has room, and that you may write to it and to its folder."
        return ToubaError("StoreUnavailable", f"cannot use {self._database}: {cause}", help=help)
