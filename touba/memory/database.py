"""What the store asks of a database. SQLite and PostgreSQL each provide it."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

from touba.diagnostics import ToubaError

T = TypeVar("T")

SCHEMA_VERSION = 1

# Keys, partitions and values are bytes, so that both databases order them alike and take any text.
TABLES = """
CREATE TABLE touba_memories (ref TEXT PRIMARY KEY, per TEXT, untrusted INTEGER NOT NULL);
CREATE TABLE touba_partitions (
    id {identity} PRIMARY KEY,
    memory TEXT NOT NULL,
    name {bytes} NOT NULL,
    rows_made BIGINT NOT NULL DEFAULT 0,
    UNIQUE (memory, name)
);
CREATE TABLE touba_rows (
    id {integer} PRIMARY KEY,
    partition_id BIGINT NOT NULL,
    key {bytes} NOT NULL,
    revision BIGINT NOT NULL,
    run_id TEXT NOT NULL,
    writer_ref TEXT NOT NULL,
    written_at TEXT NOT NULL,
    digest TEXT NOT NULL,
    words TEXT NOT NULL,
    value {bytes} NOT NULL,
    UNIQUE (partition_id, key)
);
CREATE TABLE touba_writes (
    partition_id BIGINT NOT NULL,
    call {bytes} NOT NULL,
    result TEXT NOT NULL,
    PRIMARY KEY (partition_id, call)
) {clustered};
"""


class Attempt:
    """One transaction, which its caller may give up on from another thread."""

    def __init__(self, seconds: float, *, writes: bool) -> None:
        self.writes = writes
        self.deadline = time.monotonic() + seconds
        self.may_have_written = False
        self._is_abandoned = False
        self._lock = threading.Lock()

    def abandon(self) -> None:
        """From here on, `may_have_written` cannot become true."""
        with self._lock:
            self._is_abandoned = True

    @property
    def is_over(self) -> bool:
        return self._is_abandoned or time.monotonic() >= self.deadline

    def before_commit(self) -> None:
        with self._lock:
            if self._is_abandoned:
                raise ToubaError("StoreUnavailable", "the call was given up")
            self.may_have_written = self.writes


class Connection(Protocol):
    """For one thread at a time. It opens on first use, and raises only ToubaError."""

    def transaction(self, work: Callable[[], T], attempt: Attempt) -> T:
        """`work` may be run again after a rollback. It can write only if the attempt may."""

    def execute(self, statement: str, *values: Any) -> list[Any]:
        """Within a transaction. Each value stands for a `?`."""

    def index(self, row: int, terms: Sequence[str]) -> None: ...

    def unindex(self, row: int, terms: Sequence[str]) -> None:
        """`terms` are exactly those that the row was indexed under."""

    def matches(self, partition: int, terms: Sequence[str]) -> Iterable[tuple[bytes, str]]:
        """The key and the words of each row that has any of the terms."""

    def scrub(self, attempt: Attempt) -> None:
        """Outside a transaction, remove what deleted rows have left behind."""

    def close(self) -> None: ...


class Database(Protocol):
    """Equal databases are the same one. Its `str` names it, and holds no secret."""

    @property
    def most_writers(self) -> int: ...

    def exists(self) -> bool: ...

    def connect(self) -> Connection: ...


def check_version(database: Database, version: int) -> None:
    if version != SCHEMA_VERSION:
        message = f"{database} has store version {version}, not {SCHEMA_VERSION}"
        help = "Use the version of Touba that wrote it."
        raise ToubaError("StoreVersionUnsupported", message, help=help)


def damaged(database: Database, problem: str) -> ToubaError:
    help = "Restore it from a backup, or name another in the memory's resource."
    return ToubaError("StoreInvalid", f"{database} {problem}", help=help)


def full(database: Database) -> ToubaError:
    message = f"{database} cannot grow: its disk is full, or refused the write"
    return ToubaError("StoreFull", message, help="Make room, and try again. Nothing was lost.")
