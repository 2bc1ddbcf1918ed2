"""The store in a PostgreSQL database, which any number of machines may share."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import psycopg
from attrs import field, frozen
from psycopg import errors

from touba.diagnostics import ToubaError
from touba.memory.database import SCHEMA_VERSION, TABLES, Attempt, T, check_version, damaged, full

_TYPES = {"integer": "BIGINT", "bytes": "BYTEA", "clustered": ""}
# Without `fastupdate`, a search never scans the recent terms of other partitions.
_SCHEMA = f"""
{TABLES.format(identity="BIGINT GENERATED ALWAYS AS IDENTITY", **_TYPES)}
CREATE TABLE touba_terms (id BIGINT PRIMARY KEY, terms TSVECTOR NOT NULL);
CREATE INDEX ON touba_terms USING gin (terms) WITH (fastupdate = off);
CREATE TABLE touba_store (version INTEGER NOT NULL);
INSERT INTO touba_store VALUES ({SCHEMA_VERSION})
"""
_MATCHES = """
SELECT key, words FROM touba_terms JOIN touba_rows USING (id)
WHERE terms @@ ?::tsquery AND partition_id = ?
"""
_CREATION_LOCK = int.from_bytes(b"TouM")
_LONGEST_TIMEOUT_MS = 2**31 - 1


@frozen
class Postgres:
    dsn: str = field(repr=False)
    handle: str = field(eq=False)
    most_writers = 8

    def exists(self) -> bool:
        return True

    def connect(self) -> "PostgresConnection":
        return PostgresConnection(self)

    def __str__(self) -> str:
        return f"the PostgreSQL database of {self.handle}"


class PostgresConnection:
    _connection: psycopg.Connection[Any]

    def __init__(self, database: Postgres) -> None:
        self._database = database
        self._is_open = False

    def transaction(self, work: Callable[[], T], attempt: Attempt) -> T:
        try:
            try:
                self._begin(attempt)
                result = work()
                attempt.before_commit()
                self.execute("COMMIT")
            except BaseException:
                self.close()  # This rolls back, whatever state the connection is in.
                raise
        except (psycopg.Error, UnicodeError) as error:  # A DSN can cause either.
            raise self._fault(error) from None
        return result

    def execute(self, statement: str, *values: Any) -> list[Any]:
        cursor = self._connection.execute(statement.replace("?", "%s"), values or None)
        return cursor.fetchall() if cursor.description else []

    def index(self, row: int, terms: Sequence[str]) -> None:
        statement = "INSERT INTO touba_terms VALUES (?, array_to_tsvector(?::text[]))"
        self.execute(statement, row, list(terms))

    def unindex(self, row: int, terms: Sequence[str]) -> None:
        self.execute("DELETE FROM touba_terms WHERE id = ?", row)

    def matches(self, partition: int, terms: Sequence[str]) -> Iterable[tuple[bytes, str]]:
        return self.execute(_MATCHES, " | ".join(f"'{term}'" for term in terms), partition)

    def scrub(self, attempt: Attempt) -> None:
        """The server's own vacuum, log and backups are its operator's to manage."""

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._connection.close()

    def _begin(self, attempt: Attempt) -> None:
        left_ms = min(max(1, (attempt.deadline - time.monotonic()) * 1000), _LONGEST_TIMEOUT_MS)
        # A writer locks its partition, and must then see what the writer before it committed.
        mode = "READ COMMITTED" if attempt.writes else "REPEATABLE READ READ ONLY"
        begin = f"BEGIN ISOLATION LEVEL {mode}; SET LOCAL statement_timeout = {int(left_ms)}"
        if self._is_open:
            with suppress(psycopg.OperationalError):  # The server may have dropped an idle one.
                self._connection.execute(begin, prepare=False)
                return
            self.close()
        self._open()
        self._connection.execute(begin, prepare=False)

    def _open(self) -> None:
        self._connection = psycopg.connect(
            self._database.dsn,
            autocommit=True,
            client_encoding="UTF8",
            connect_timeout=10,
            tcp_user_timeout=30_000,
        )
        self._is_open = True
        if self._is_blank():
            self.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
            self.execute("SELECT pg_advisory_xact_lock(?)", _CREATION_LOCK)
            if self._is_blank():
                self.execute(_SCHEMA)
            self.execute("COMMIT")
        versions = self.execute("SELECT version FROM touba_store")
        check_version(self._database, max(versions, default=(0,))[0])

    def _is_blank(self) -> bool:
        visible = "SELECT 1 FROM pg_class WHERE relname = ? AND pg_table_is_visible(oid)"
        return not self.execute(visible, "touba_store")

    def _fault(self, error: Exception) -> ToubaError:
        """The error's own text may quote the DSN or a value, so only its class is named."""
        kind = type(error).__name__
        match error:
            case errors.DiskFull():
                return full(self._database)
            case errors.UndefinedTable() | errors.UndefinedColumn() | errors.DuplicateTable():
                return damaged(self._database, f"does not hold the store's tables whole ({kind})")
            case errors.DataCorrupted() | errors.IndexCorrupted() | errors.IntegrityError():
                return damaged(self._database, f"is damaged ({kind})")
            case errors.ProgramLimitExceeded():
                message = "the value has more different words than PostgreSQL can index"
                return ToubaError("StoreArgumentInvalid", message, help="Store it in parts.")
        help = "Check the DSN, that the server is up, and that the role may use the store's tables."
        return ToubaError("StoreUnavailable", f"cannot use {self._database} ({kind})", help=help)
