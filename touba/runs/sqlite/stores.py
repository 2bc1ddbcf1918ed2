"""Where one run's journal is kept: in the state file, or in memory until the run pauses."""

import time
from typing import TYPE_CHECKING

from touba.diagnostics import ToubaError
from touba.dispatch.effects import Decision, PersonRequest, to_json
from touba.dispatch.journal import diverged, parse_entry, without_refusals
from touba.dispatch.ports import Durability
from touba.runs.decisions import expiry

if TYPE_CHECKING:
    from touba.runs.sqlite.database import Database

_APPEND = "INSERT INTO journal VALUES (?, ?, ?, ?)"
_ENTRIES = "SELECT key, entry FROM journal WHERE id BETWEEN ? AND ? ORDER BY id"


def id_range(number: int) -> tuple[int, int]:
    """The first and last ids that a run's rows of `journal` and `traces` can have."""
    return number << 32, (number + 1 << 32) - 1


def stored_entries(database: "Database", number: int) -> dict[str, bytes]:
    return dict(database.execute(_ENTRIES, *id_range(number)))


class MemoryStore:
    def __init__(self) -> None:
        self._entries: dict[str, bytes] = {}

    def entries(self) -> dict[str, bytes]:
        return dict(self._entries)

    def put(self, key: str, entry: bytes, durability: Durability) -> None:
        self._entries[key] = entry

    def decision(self, request: PersonRequest) -> Decision | None:
        """Nobody can decide what is not stored yet."""


class FileStore:
    """For whoever holds the run's lock. Entries are appended: a key's last one counts."""

    def __init__(self, database: "Database", number: int, active_ms: float) -> None:
        self._database = database
        self._number = number
        query = (
            "SELECT id, active_ms FROM journal WHERE id BETWEEN ? AND ? ORDER BY id DESC LIMIT 1"
        )
        latest = database.execute(query, *id_range(number))
        last_id, journalled_ms = latest[0] if latest else (id_range(number)[0], 0)
        self._id: int = last_id
        self._resumed_at = last_id + 1 if latest else None
        self.earlier_ms: float = max(active_ms, journalled_ms)
        """The active time of earlier starts. One that was killed counts up to its last entry."""
        self._opened_at = time.monotonic()
        self._unwritten: list[tuple[int, float, str, bytes]] = []
        self._fault: ToubaError | None = None

    def entries(self) -> dict[str, bytes]:
        return stored_entries(self._database, self._number)

    def put(self, key: str, entry: bytes, durability: Durability) -> None:
        self._id += 1
        active_ms = self.earlier_ms + (time.monotonic() - self._opened_at) * 1000
        self._unwritten.append((self._id, active_ms, key, entry))
        if durability != "with_next":
            self.flush(sync=durability == "sync")

    def flush(self, *, sync: bool = False) -> None:
        if self._fault:
            raise self._fault  # An entry after a lost one would be replayed without its causes.
        rows, self._unwritten = self._unwritten, []
        try:
            if len(rows) == 1 and not sync:
                self._database.execute(_APPEND, *rows[0])
            elif rows:
                with self._database.transaction(sync=sync):
                    self._database.execute_many(_APPEND, rows)
        except ToubaError as fault:
            self._fault = fault
            raise

    def set_refusals_aside(self, code: str) -> bool:
        """If this start is a resume that only met a refusal, let the next one try again."""
        if self._resumed_at is None:
            return False
        ids = self._resumed_at, self._id
        kept = without_refusals(dict(self._database.execute(_ENTRIES, *ids)), code)
        if kept is None:
            return False
        with self._database.transaction(sync=False):
            self._database.execute("DELETE FROM journal WHERE id BETWEEN ? AND ?", *ids)
            for key, entry in kept.items():
                self.put(key, entry, "commit")
        return True

    def decision(self, request: PersonRequest) -> Decision | None:
        key = (self._number, request.request_id)
        query = "SELECT request, decision FROM questions WHERE run = ? AND request_id = ?"
        if not (found := self._database.execute(query, *key)):
            self.flush()  # The request holds the time of asking, which a replay must find.
            insert = "INSERT INTO questions (run, request_id, request) VALUES (?, ?, ?)"
            self._database.execute(insert, *key, to_json(request))
            return None
        [(asked, decided)] = found
        if parse_entry(PersonRequest, asked) != request:
            raise diverged(request.position)
        if decided is None and (expired := expiry(request, time.time())):
            with self._database.transaction(sync=True):
                # A decision that came just in time may have been stored since the query above.
                [(decided,)] = self._database.execute(
                    "UPDATE questions SET decision = coalesce(decision, ?) "
                    "WHERE run = ? AND request_id = ? RETURNING decision",
                    to_json(expired),
                    *key,
                )
        return None if decided is None else parse_entry(Decision, decided)
