"""A session in the state file. It holds its run's lock only while one of its calls is under way.

So between calls a person can resolve a write, and another process can use the same session.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any

from attrs import evolve

from touba.air.check import Checked
from touba.air.definitions import Agent
from touba.air.refs import Ref, kind_of
from touba.diagnostics import ToubaError
from touba.dispatch.effects import PersonRequest, to_json
from touba.dispatch.entries import parse_entry
from touba.guard.calls import ToolCall
from touba.guard.verdicts import ApprovalNeeded
from touba.runs.engines import CurrentEffects, Engines
from touba.runs.errors import run_not_found
from touba.runs.programs import decoded, digest_of
from touba.runs.records import RunState
from touba.runs.resuming import no_higher, require_compatible
from touba.runs.secrets import screen_names, screen_request
from touba.runs.sqlite import question_rows, run_rows
from touba.runs.sqlite.driver import Cancellation
from touba.runs.sqlite.faults import BUSY_SECONDS
from touba.runs.sqlite.schema import id_range
from touba.runs.sqlite.state import State
from touba.runs.sqlite.store import FileStore
from touba.runtime.outcome import RunOutcome
from touba.runtime.requests import RunRequest
from touba.runtime.sessions.session import AgentSession
from touba.trace.sink import Listener

if TYPE_CHECKING:
    from touba.runs.sqlite.database import Database

_PAUSE_SECONDS = 0.005
_VERSION = (
    "SELECT request, active_ms, (SELECT max(id) FROM journal WHERE id BETWEEN ? AND ?) "
    "FROM runs WHERE number = ? AND run_id = ?"
)


class LocalSession:
    """For one event loop. Get one from `open_session`."""

    current: AgentSession

    def __init__(
        self,
        state: State,
        engines: Engines,
        checked: Checked,
        request: RunRequest,
        listener: Listener | None,
        number: int | None,
    ) -> None:
        self.checked = checked
        self.request = request
        self._state, self._engines, self._listener, self._number = state, engines, listener, number
        self._store: FileStore | None = None
        self._version: object = None
        """Of the run when this last held the lock. Another means that someone else wrote."""
        self._recorded_state: RunState | None = None
        self._recorded_pending: Sequence[PersonRequest] | None = None
        self._users = self._calls = 0
        """Users include those that still wait for the lock."""
        self._turn = asyncio.Lock()
        self._held = ExitStack()

    async def begin(self, inputs: dict[str, Any]) -> None:
        if self._number is None:
            self.current = self._load(None)
        async with self._in_use():
            self.current.seen.add_inputs(inputs)
            if self._listener:
                for event in self.current.events()[:-1]:
                    self._listener(event, self.current.is_reopened)

    async def call(self, target_ref: Ref | None, arguments: Any, call_id: str | None) -> RunOutcome:
        async with self._in_use():
            return await self.current.call(target_ref, arguments, call_id)

    async def requests_before(
        self, target_ref: Ref | None, arguments: Any
    ) -> Sequence[PersonRequest]:
        def would_ask(call: ToolCall) -> bool:
            guard = self._engines.get(self.checked, is_stored=True).effects.guard
            return isinstance(guard.admit(call, time.time()), ApprovalNeeded)

        async with self._in_use():
            return await self.current.requests_before(target_ref, arguments, would_ask)

    async def undecided(self) -> list[PersonRequest]:
        async with self._in_use():
            return await self.current.undecided()

    async def tell_ending(self) -> None:
        if self._listener:
            self._listener((time.time(), *self.current.events()[-1][1:]), False)

    @asynccontextmanager
    async def _in_use(self) -> AsyncIterator[None]:
        with self._engines.in_use():
            if self._number is None:
                yield
                return
            await self._enter(self._number)
            try:
                yield
            except BaseException:
                await self._leave_even_if_cancelled(self._number)
                raise
            # Alone it cannot be cancelled while it waits for its turn, so it needs no task.
            await (self._leave if self._users == 1 else self._leave_even_if_cancelled)(self._number)

    async def _enter(self, number: int) -> None:
        self._users += 1
        try:
            async with self._turn:
                if not self._calls:
                    await self._take_lock(number)
                self._calls += 1
        except BaseException:
            self._users -= 1
            raise

    async def _take_lock(self, number: int) -> None:
        give_up_at = time.monotonic() + BUSY_SECONDS
        with ExitStack() as held:
            while True:
                try:
                    held.enter_context(self._state.driving(number, self.request.run_id))
                    break
                except ToubaError as error:
                    if error.code != "RunBusy" or time.monotonic() > give_up_at:
                        raise
                await asyncio.sleep(_PAUSE_SECONDS)
            await self._state.read(lambda it: self._catch_up(it, number))
            self._held = held.pop_all()

    def _catch_up(self, database: "Database", number: int) -> None:
        version = self._read_version(database, number)
        if self._store and version == self._version:
            return
        if not version:
            run_rows.refuse_if_erased(database, self.request.run_id)
            raise run_not_found(self.request.run_id, str(self._state.path))
        [(request, active_ms, _)] = version
        if differs := request != to_json(self.request):
            limits = no_higher(parse_entry(RunRequest, request).limits, self.request.limits)
            self.request = evolve(self.request, limits=limits)
        self._store = None  # If what follows fails, the next call must try it again.
        store = FileStore(database, self._state, number, active_ms, self._secrets())
        self.current, self._store = self._load(store), store
        is_new = not (self.current.is_reopened or differs)
        self._recorded_state, self._recorded_pending = ("idle", ()) if is_new else (None, None)

    def _read_version(self, database: "Database", number: int) -> list[Any]:
        return database.execute(_VERSION, *id_range(number), number, self.request.run_id)

    def _load(self, store: FileStore | None) -> AgentSession:
        engine = self._engines.get(self.checked, is_stored=True)
        effects = CurrentEffects(self._engines, self.checked, engine)
        return AgentSession(
            engine.interpreter,
            engine.within_host_limits(self.request),
            effects,
            store,
            self._secrets,
            self._listener,
            store.earlier_ms if store else 0,
        )

    def _secrets(self) -> Sequence[str]:
        return self._engines.host.vault.values

    async def _leave_even_if_cancelled(self, number: int) -> None:
        cancellation = Cancellation()
        await cancellation.after(self._leave(number))
        cancellation.release()

    async def _leave(self, number: int) -> None:
        async with self._turn:
            self._calls -= 1
            self._users -= 1
            if self._calls:
                await self._record_state(number)
                return
            with self._held:
                store, self._store = self._store, None  # If this fails, the next call reloads.
                assert store
                await store.flush()
                await self._record_state(number)
                self._version = await self._state.read(lambda it: self._read_version(it, number))
                self._store = store

    async def _record_state(self, number: int) -> None:
        session = self.current
        pending = session.pending
        state: RunState = "in_doubt" if session.is_in_doubt else "waiting" if pending else "idle"
        # A call that is under way may have made a request that `pending` does not hold yet.
        withdraws = not self._calls and pending != self._recorded_pending
        if state == self._recorded_state and not withdraws:
            return

        def record(database: "Database") -> None:
            if withdraws:
                question_rows.keep_only(database, number, pending)
            database.execute(
                "UPDATE runs SET state = ?, reason = ?, request = ? WHERE number = ?",
                *(state, session.ending()[1], to_json(self.request), number),
            )

        await self._state.write(record, sync=state != "idle")
        self._recorded_state = state
        if withdraws:
            self._recorded_pending = pending


async def open_session(
    state: State,
    engines: Engines,
    checked: Checked,
    asked: RunRequest,
    listener: Listener | None,
    *,
    is_named: bool,
) -> LocalSession:
    """It is stored if it can be reopened, or can wait for a person, or can write externally."""
    engine, request, number = engines.get(checked), asked, None
    agent = engine.program.definitions[asked.entry_ref]
    assert isinstance(agent, Agent)
    may_review = engine.models and any(kind_of(it) == "agent" for it in agent.uses)
    if is_named or state.is_named or engine.needs_state or may_review:
        screen_request(asked, engine.host.vault.values)
        limited, kept = engine.within_host_limits(asked), engine.storable

        def add_or_find(database: "Database") -> tuple[int, Checked, RunRequest]:
            if number := run_rows.add(database, limited, kept, "idle", is_session=True):
                return number, checked, limited
            return _reopened(database, checked, asked)

        number, checked, request = await state.write(add_or_find)
    else:
        screen_names(asked, engine.host.vault.values)
    session = LocalSession(state, engines, checked, request, listener, number)
    await session.begin(asked.inputs)
    return session


def _reopened(
    database: "Database", deployed: Checked, asked: RunRequest
) -> tuple[int, Checked, RunRequest]:
    """It goes on under its own program, so that a deploy voids none of its approvals."""
    run = run_rows.find(database, asked.run_id)
    assert run is not None
    stored, checked = run.request, deployed
    for difference, differs in {
        "is not a session": not run.is_session,
        "is a session of another agent": stored.entry_ref != asked.entry_ref,
        "is a session for another principal": stored.principal != asked.principal,
        # Or the new one could approve their own calls.
        "is a session of another initiator": asked.initiator not in (None, stored.initiator),
    }.items():
        if differs:
            help = "Choose a new id, or open it as it was first opened."
            raise ToubaError("RunConflict", f"run `{asked.run_id}` {difference}", help=help)
    if run.air_digest != digest_of(deployed):
        checked = decoded(run_rows.air_of(database, run))
        require_compatible(asked.run_id, checked.program, deployed.program)
    return run.number, checked, evolve(stored, limits=no_higher(stored.limits, asked.limits))
