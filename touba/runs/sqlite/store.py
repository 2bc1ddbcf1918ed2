"""One run's journal and questions in the state file."""

import time
from typing import TYPE_CHECKING, Any

from touba.diagnostics import ToubaError
from touba.dispatch.effects import PersonRequest
from touba.dispatch.entries import diverged
from touba.guard.decisions import Decision
from touba.runs.decisions import expiry
from touba.runs.memory_store import MemoryStore, encoded
from touba.runs.secrets import Secrets, refuse_secrets
from touba.runs.sqlite import question_rows
from touba.runs.sqlite.schema import id_range
from touba.runs.sqlite.state import State

if TYPE_CHECKING:
    from touba.runs.sqlite.database import Database

_APPEND = "INSERT INTO journal VALUES (?, ?, ?, ?)"
_ROWS = "FROM journal WHERE id BETWEEN ? AND ? ORDER BY id"
_REMOVED = b""


def stored_entries(database: "Database", number: int) -> dict[str, bytes]:
    latest = dict(database.execute(f"SELECT key, entry {_ROWS}", *id_range(number)))
    return {key: entry for key, entry in latest.items() if entry != _REMOVED}


class FileStore(MemoryStore):
    """For whoever holds the run's lock. Rows are appended: a key's last one counts.

    Make it in `State.read` or `State.write`, which give the `database`.
    """

    def __init__(
        self, database: "Database", state: State, number: int, active_ms: float, secrets: Secrets
    ) -> None:
        latest = database.execute(f"SELECT id, active_ms {_ROWS} DESC LIMIT 1", *id_range(number))
        super().__init__(stored_entries(database, number) if latest else None)
        self.number = number
        self._state = state
        self._secrets = secrets
        last_id, journalled_ms = latest[0] if latest else (id_range(number)[0], 0)
        self._id: int = last_id
        self.earlier_ms: float = max(active_ms, journalled_ms)
        """The active time of earlier starts. One that was killed counts up to its last entry."""
        self._opened_at = time.monotonic()
        self._unwritten: list[tuple[int, float, str, bytes]] = []
        self._fault: ToubaError | None = None

    def put(self, key: str, entry: Any) -> None:
        self._entries[key] = entry  # Not its JSON: the object shares its events with the trace.
        self._append(key, encoded(entry))

    def remove(self, key: str) -> None:
        if key in self._entries:
            del self._entries[key]
            self._append(key, _REMOVED)

    async def flush(self, *, sync: bool = False) -> None:
        if self._fault:
            raise self._fault  # An entry after a lost one would be replayed without its causes.
        try:
            if self._unwritten or sync:
                await self._state.commit(self._commit, sync=sync)
        except ToubaError as fault:
            self._fault = fault
            raise

    def write_within(self, database: "Database") -> None:
        """Like `flush`, as a part of the caller's transaction."""
        database.execute_many(_APPEND, self._unwritten)
        self._unwritten = []

    async def decision(self, request: PersonRequest) -> Decision | None:
        state, key = self._state, (self.number, request.request_id)
        question = await state.read(lambda it: question_rows.find(it, *key))
        if question is None:
            refuse_secrets(request.context, self._secrets, "what a person would be shown")
            await self.flush()  # The request holds the time of asking, which a replay must find.
            await state.write(lambda it: question_rows.add(it, self.number, request))
            return None
        if question.request != request:
            raise diverged(request.position)
        if question.decision is None and (expired := expiry(request, time.time())):
            await state.write(lambda it: question_rows.decide(it, *key, expired), sync=True)
            return await self.decision(request)  # One that came just in time stands.
        return question.decision

    def _append(self, key: str, entry: bytes) -> None:
        self._id += 1
        active_ms = self.earlier_ms + (time.monotonic() - self._opened_at) * 1000
        self._unwritten.append((self._id, active_ms, key, entry))

    def _commit(self, database: "Database") -> None:
        """It takes the rows only once it has the file, so waiting branches keep their order."""
        if self._fault:
            raise self._fault
        if len(self._unwritten) == 1:
            database.execute(_APPEND, *self._unwritten[0])
        elif self._unwritten:
            database.transaction(lambda it: it.execute_many(_APPEND, self._unwritten))
        self._unwritten = []
