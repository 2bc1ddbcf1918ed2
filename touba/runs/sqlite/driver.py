"""One start of one run, from the state file to its outcome and back."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, TypeVar

from attrs import evolve

from touba.air.check import Checked
from touba.diagnostics import ToubaError
from touba.dispatch.entries import prepare_retry
from touba.dispatch.limits import Limits
from touba.runs.engines import CurrentEffects, Engines
from touba.runs.errors import run_conflict
from touba.runs.memory_store import MemoryStore
from touba.runs.outcomes import failed_with, state_after
from touba.runs.resuming import no_higher
from touba.runs.secrets import refuse_secrets, screen_names, screen_request
from touba.runs.service import SHUTDOWN
from touba.runs.setup import require_secrets
from touba.runs.sqlite import question_rows, run_rows
from touba.runs.sqlite.run_rows import StoredRun
from touba.runs.sqlite.state import State
from touba.runs.sqlite.store import FileStore
from touba.runtime.outcome import RunOutcome
from touba.runtime.requests import RunRequest
from touba.trace.sink import EventSink, Listener

if TYPE_CHECKING:
    from touba.runs.sqlite.database import Database

T = TypeVar("T")
BeforeSettling = Callable[[RunOutcome], Awaitable[None]]
"""A kill during it leaves the run resumable, so that it is called again."""

_PATIENCE_SECONDS = 3


class Cancellation:
    """Holds a cancellation back while the state is read or written, so that it ends the run itself.

    Whoever cancels a run is owed an outcome, with its trace.
    """

    def __init__(self) -> None:
        self._held: asyncio.CancelledError | None = None

    async def after(self, work: Coroutine[Any, Any, T]) -> T:
        task = asyncio.create_task(work)
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as cancelled:
                self._held = cancelled
                _current_task().uncancel()
        return task.result()

    async def before_start(self, work: Coroutine[Any, Any, T]) -> T:
        """Like `after`, but nothing is at stake yet, so a cancellation outwaits no locked file."""
        task = asyncio.create_task(work)
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as cancelled:
            self._held = cancelled
            _current_task().uncancel()
            await self.after(asyncio.wait([task], timeout=_PATIENCE_SECONDS))
            if task.cancel():
                await self.after(asyncio.wait([task]))
        if task.cancelled():
            message = "the run was cancelled while it waited for the state file"
            help = "It is as it was. See whether another program keeps the file locked."
            raise ToubaError("StateUnavailable", message, help=help)
        return task.result()

    def release(self) -> None:
        if self._held:
            _current_task().cancel(*self._held.args[:1])
            self._held = None


class Driver:
    """Use it within `Engines.in_use`."""

    def __init__(
        self,
        state: State,
        engines: Engines,
        checked: Checked,
        listener: Listener | None,
        *,
        is_stored: bool = False,
    ) -> None:
        self.engine = engines.get(checked, is_stored=is_stored)
        self._state = state
        self._effects = CurrentEffects(engines, checked, self.engine)
        self._sink = EventSink(listener) if listener else EventSink()
        self._secrets = self.engine.host.vault.values

    async def run_unstored(self, request: RunRequest, cancellation: Cancellation) -> RunOutcome:
        """Any model may ask for a person's review, and the run is stored if one does."""
        screen_names(request, self._secrets)
        memory = MemoryStore() if self.engine.models else None
        cancellation.release()
        outcome = await self.engine.run(request, memory, sink=self._sink, effects=self._effects)
        if memory is None or not outcome.pending:
            return outcome
        try:
            await cancellation.after(self._keep_paused(request, memory, outcome))
        except ToubaError as error:
            return failed_with(outcome, error)
        return outcome

    async def add(self, request: RunRequest, held: ExitStack) -> FileStore | None:
        """Store a new run, and hold its lock from before anyone can see it. None if it is taken."""
        screen_request(request, self._secrets)
        kept = self.engine.storable

        def add(database: "Database") -> FileStore | None:
            if (number := run_rows.add(database, request, kept)) is None:
                return None
            held.enter_context(self._state.driving(number, request.run_id))
            return FileStore(database, self._state, number, 0, self._secrets)

        return await self._state.write(add)

    async def reopen(
        self, run: StoredRun, limits: Limits | None
    ) -> tuple[RunRequest, FileStore] | None:
        """A failed run is retried, and gives None if it cannot be."""
        require_secrets(run.setup, self.engine.setup, self.engine.host)
        request = evolve(run.request, limits=no_higher(run.request.limits, limits))
        request, setup = self.engine.within_host_limits(request), self.engine.storable.setup
        store = await self._state.read(
            lambda it: FileStore(it, self._state, run.number, run.active_ms, self._secrets)
        )
        if run.state == "failure" and not prepare_retry(store, run.reason or ""):
            return None

        def reopen(database: "Database") -> None:
            run_rows.reopen(database, run, request, setup)
            store.write_within(database)

        await self._state.write(reopen)
        return request, store

    async def run(
        self,
        request: RunRequest,
        store: FileStore,
        cancellation: Cancellation,
        before_settling: BeforeSettling | None = None,
    ) -> RunOutcome:
        before = store.entries()
        cancellation.release()
        outcome = await self.engine.run(
            request, store, elapsed_ms=store.earlier_ms, sink=self._sink, effects=self._effects
        )
        return await cancellation.after(self._settle(outcome, store, before, before_settling))

    async def _settle(
        self,
        outcome: RunOutcome,
        store: FileStore,
        before: dict[str, bytes],
        before_settling: BeforeSettling | None,
    ) -> RunOutcome:
        try:
            self._screen(outcome)
        except ToubaError as error:
            outcome = evolve(failed_with(outcome, error), messages=())
        try:
            if (state := state_after(outcome, store)) == "interrupted":
                return outcome
            if self._effects.met_invalid_host or outcome.cancel_message == SHUTDOWN:
                await store.flush()
                return outcome
            if state == "failure" and store.set_refusals_aside(before, outcome.reason):
                state = "refused"
        except ToubaError as error:
            return failed_with(outcome, error)
        if before_settling:
            await before_settling(outcome)
        try:
            await store.flush()
            await self._state.write(
                lambda it: run_rows.settle(it, store.number, state, outcome), sync=True
            )
        except ToubaError as error:
            return failed_with(outcome, error)
        return outcome

    async def _keep_paused(
        self, request: RunRequest, memory: MemoryStore, outcome: RunOutcome
    ) -> None:
        screen_request(request, self._secrets)
        self._screen(outcome)
        request, kept = self.engine.within_host_limits(request), self.engine.storable

        # One transaction, since a stored run without its journal would repeat its calls.
        def keep(database: "Database") -> None:
            if (number := run_rows.add(database, request, kept)) is None:
                raise run_conflict(request.run_id, "another command at the same time")
            store = FileStore(database, self._state, number, outcome.elapsed_ms, self._secrets)
            for key, entry in memory.entries().items():
                store.put(key, entry)
            store.write_within(database)
            for pending in outcome.pending:
                question_rows.add(database, number, pending)
            run_rows.settle(database, number, "waiting", outcome)

        await self._state.write(keep, sync=True)

    def _screen(self, outcome: RunOutcome) -> None:
        """A program can put a secret together from parts, none of which is one."""
        if self._secrets:
            texts = [it["text"] for it in outcome.messages]
            asked = [it.context for it in outcome.pending]
            said = [outcome.result, texts, asked, outcome.failure and outcome.failure.message]
            refuse_secrets(said, self._secrets, "the run's outcome")


def _current_task() -> asyncio.Task[Any]:
    task = asyncio.current_task()
    assert task is not None
    return task
