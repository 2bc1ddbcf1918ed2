"""The six operations, each within one partition of one memory and inside one transaction."""

from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import NamedTuple

from touba.air.definitions import Memory
from touba.air.refs import name_of
from touba.diagnostics import ToubaError
from touba.memory.database import Connection, Database
from touba.memory.search import best_keys, terms_of

_KEYS_AT_ONCE = 200
_AFTER_EVERY_KEY = b"\xff"
"""No UTF-8 holds this byte."""


class Row(NamedTuple):
    run_id: str
    writer_ref: str
    written_at: str
    digest: str
    value: bytes
    revision: int = 0


_COLUMNS = ", ".join(Row._fields)


class Partition(NamedTuple):
    """Every statement here names `id`, and so touches no row of another partition."""

    connection: Connection
    id: int

    def get(self, key: bytes) -> Iterator[Row]:
        return self._rows([key])

    def list(self, prefix: bytes, limit: int) -> Iterator[Row]:
        keys = self.connection.execute(
            "SELECT key FROM touba_rows WHERE partition_id = ? AND key >= ? AND key < ? "
            "ORDER BY key LIMIT ?",
            *(self.id, prefix, prefix + _AFTER_EVERY_KEY, limit),
        )
        return self._rows([key for (key,) in keys])

    def search(self, words: set[str], limit: int) -> Iterator[Row]:
        matches = self.connection.matches(self.id, terms_of(self.id, words)) if words else ()
        return self._rows(best_keys(matches, words, limit))

    def put(self, key: bytes, row: Row, words: Sequence[str]) -> int:
        row_id, revision = self._remove(key) or (self._row_id(self._count_new_row()), 0)
        self._insert(row_id, key, row._replace(revision=revision + 1), words)
        return revision + 1

    def append(self, row: Row, words: Sequence[str]) -> str:
        last = self.connection.execute(
            "SELECT key FROM touba_rows WHERE partition_id = ? ORDER BY key DESC LIMIT 1", self.id
        )
        number, latest = self._count_new_row(), last[0][0].decode() if last else ""
        key = next(it for it in _numbered_keys(number) if it > latest)
        self._insert(self._row_id(number), key.encode(), row._replace(revision=1), words)
        return key

    def delete(self, key: bytes) -> bool:
        return self._remove(key) is not None

    def earlier_result(self, call: bytes) -> str | None:
        found = self.connection.execute(
            "SELECT result FROM touba_writes WHERE partition_id = ? AND call = ?", self.id, call
        )
        return found[0][0] if found else None

    def keep_result(self, call: bytes, result: str) -> None:
        self.connection.execute("INSERT INTO touba_writes VALUES (?, ?, ?)", self.id, call, result)

    def size(self) -> int:
        statement = "SELECT count(*) FROM touba_rows WHERE partition_id = ?"
        return int(self.connection.execute(statement, self.id)[0][0])

    def drop(self) -> None:
        execute = self.connection.execute
        rows = execute("SELECT id, words FROM touba_rows WHERE partition_id = ?", self.id)
        for row_id, words in sorted(rows):
            self.connection.unindex(row_id, terms_of(self.id, words.split()))
        execute("DELETE FROM touba_rows WHERE partition_id = ?", self.id)
        execute("DELETE FROM touba_writes WHERE partition_id = ?", self.id)
        execute("DELETE FROM touba_partitions WHERE id = ?", self.id)

    def _rows(self, keys: Sequence[bytes]) -> Iterator[Row]:
        """A few at a time, so that a caller can stop at a reply that has grown too large."""
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            some = keys[start : start + _KEYS_AT_ONCE]
            found = self.connection.execute(
                f"SELECT key, {_COLUMNS} FROM touba_rows "
                f"WHERE partition_id = ? AND key IN ({', '.join('?' * len(some))})",
                *(self.id, *some),
            )
            rows = {it[0]: Row(*it[1:]) for it in found}
            yield from (rows[key] for key in some if key in rows)

    def _count_new_row(self) -> int:
        execute = self.connection.execute
        execute("UPDATE touba_partitions SET rows_made = rows_made + 1 WHERE id = ?", self.id)
        return int(execute("SELECT rows_made FROM touba_partitions WHERE id = ?", self.id)[0][0])

    def _row_id(self, number: int) -> int:
        """SQLite keeps rows in the order of their ids, so a partition's then share pages."""
        return self.id << 32 | number

    def _insert(self, row_id: int, key: bytes, row: Row, words: Sequence[str]) -> None:
        self.connection.execute(
            f"INSERT INTO touba_rows (id, partition_id, key, words, {_COLUMNS}) "
            f"VALUES (?, ?, ?, ?{', ?' * len(row)})",
            *(row_id, self.id, key, " ".join(words), *row),
        )
        self.connection.index(row_id, terms_of(self.id, words))

    def _remove(self, key: bytes) -> tuple[int, int] | None:
        """Gives the id and the revision of the row that had the key."""
        where = "FROM touba_rows WHERE partition_id = ? AND key = ?"
        execute = self.connection.execute
        for row_id, revision, words in execute(f"SELECT id, revision, words {where}", self.id, key):
            self.connection.unindex(row_id, terms_of(self.id, words.split()))
            execute(f"DELETE {where}", self.id, key)
            return row_id, revision
        return None


def _numbered_keys(number: int) -> Iterator[str]:
    """Ever later keys, to pass any that `put` has made without repeating a part of it."""
    prefixes = chain(["", "~"], ("\U0010ffff" * length for length in count(1)))
    return (f"{prefix}{number:012}" for prefix in prefixes)


def find_partition(connection: Connection, memory: str, name: bytes) -> Partition | None:
    statement = "SELECT id FROM touba_partitions WHERE memory = ? AND name = ?"
    found = connection.execute(statement, memory, name)
    return Partition(connection, found[0][0]) if found else None


def lock_partition(connection: Connection, memory: str, name: bytes) -> Partition:
    """Other writers of it wait until the transaction ends. It is made if it is missing."""
    lock = "UPDATE touba_partitions SET rows_made = rows_made WHERE id = ?"
    make = "INSERT INTO touba_partitions (memory, name) VALUES (?, ?) ON CONFLICT DO NOTHING"
    while True:
        if partition := find_partition(connection, memory, name):
            connection.execute(lock, partition.id)
            # It may have been erased while this waited for the lock.
            if find_partition(connection, memory, name) == partition:
                return partition
        connection.execute(make, memory, name)


def record_memory(connection: Connection, memory: Memory) -> None:
    connection.execute(
        "INSERT INTO touba_memories VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
        *(memory.ref, memory.per, int(memory.untrusted)),
    )


def check_memory(connection: Connection, database: Database, memory: Memory) -> None:
    """Rows kept under one declaration would mean something else under another."""
    statement = "SELECT per, untrusted FROM touba_memories WHERE ref = ?"
    for per, untrusted in connection.execute(statement, memory.ref):
        if (per, bool(untrusted)) != (memory.per, memory.untrusted):
            kept = _declaration(memory, per, untrusted)
            declared = _declaration(memory, memory.per, memory.untrusted)
            raise ToubaError(
                "StoreMemoryMismatch",
                f"{database} holds `{kept}`, but the program declares `{declared}`",
                help="Declare it as before. To start afresh, rename it or give it another store.",
            )


def _declaration(memory: Memory, per: str | None, untrusted: bool) -> str:
    words = ["memory", name_of(memory.ref), per and f"per {per}", untrusted and "untrusted"]
    return " ".join(it for it in words if isinstance(it, str))
