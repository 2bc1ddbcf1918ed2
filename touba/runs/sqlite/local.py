"""The run service of one process, which keeps in a state file the runs that need it."""

import time
from collections.abc import Callable, Container, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from attrs import evolve

from touba.air.check import Checked
from touba.air.principals import Principal
from touba.diagnostics import Diagnostic, ToubaError
from touba.dispatch.effects import Resolution
from touba.dispatch.entries import parse_entry, resolve_intent
from touba.dispatch.limits import Limits
from touba.guard.decisions import Decision
from touba.runs import decisions, secrets
from touba.runs.engines import Engines
from touba.runs.errors import cannot_erase, run_conflict, run_finished, run_not_found
from touba.runs.outcomes import doubts_in
from touba.runs.programs import decoded, digest_of
from touba.runs.records import (
    FINISHED,
    ErasedRuns,
    Page,
    Question,
    RunDetails,
    RunQuery,
    RunQuestion,
    RunSummary,
    Submitted,
    UncertainWrite,
)
from touba.runs.resuming import require_compatible, require_same_request
from touba.runs.setup import Setup
from touba.runs.sqlite import erasing, listing, question_rows, run_rows
from touba.runs.sqlite.driver import BeforeSettling, Cancellation, Driver
from touba.runs.sqlite.run_rows import StoredRun
from touba.runs.sqlite.state import State, Work, files_of
from touba.runs.sqlite.store import FileStore, stored_entries
from touba.runtime.outcome import RunOutcome
from touba.runtime.requests import RunRequest
from touba.trace.sink import Listener

if TYPE_CHECKING:
    from touba.runs.sqlite.database import Database

T = TypeVar("T")

_NO_SETUP = Setup()


class LocalRuns:
    """An application or a server gives its `engines` and its `deployed` program.

    A command gives neither. Each of its runs gets the host that `setup` names or, where that
    names none, the one that the run had.
    """

    def __init__(
        self,
        path: Path | None,
        setup: Setup,
        *,
        engines: Engines | None = None,
        deployed: Checked | None = None,
        private: Iterable[Path] = (),
        warn: Callable[[Iterable[Diagnostic]], None] | None = None,
    ) -> None:
        self.state = State(path)
        self._setup = setup
        self._engines = engines
        self._deployed = deployed
        self._module = deployed.program.module if deployed else None
        self._private = (*files_of(path), *private)
        self._warn = warn
        self._to_close = [engines] if engines else []
        self._unstored: dict[int, RunRequest] = {}
        """The runs under way that the file does not know of."""

    async def start(
        self,
        checked: Checked,
        request: RunRequest,
        listener: Listener | None = None,
        *,
        is_named: bool = True,
    ) -> RunOutcome:
        cancellation = Cancellation()
        is_taken = is_named and self.state.exists
        if not (is_taken and await cancellation.before_start(self._is_taken(request.run_id))):
            engines = self._engines_for(_NO_SETUP)
            with engines.in_use():
                driver = self._driver(engines, checked, listener)
                if not (self.state.is_named or driver.engine.needs_state):
                    self._unstored[id(driver)] = request
                    try:
                        return await driver.run_unstored(request, cancellation)
                    finally:
                        self._unstored.pop(id(driver), None)
                request = driver.engine.within_host_limits(request)
                with ExitStack() as held:
                    if store := await cancellation.before_start(driver.add(request, held)):
                        return await driver.run(request, store, cancellation)
        asked = checked, request
        return await self._resume(request.run_id, request.limits, listener, cancellation, asked)

    async def submit(self, checked: Checked, request: RunRequest) -> Submitted:
        engine = self._engines_for(_NO_SETUP).get(checked)
        request = engine.within_host_limits(request)
        secrets.screen_request(request, engine.host.vault.values)
        kept = engine.storable

        def submit(database: "Database") -> Submitted:
            if run_rows.add(database, request, kept, "queued") is not None:
                return Submitted(True, "queued")
            run = _get(database, request.run_id)
            _require_no_session(run)
            require_same_request(run.request, request)
            return Submitted(False, run.state)

        return await self.state.write(submit, sync=True)

    async def resume(
        self,
        run_id: str,
        limits: Limits | None = None,
        listener: Listener | None = None,
        *,
        retry: bool = False,
        before_settling: BeforeSettling | None = None,
    ) -> RunOutcome:
        return await self._resume(
            run_id, limits, listener, Cancellation(), None, retry, before_settling
        )

    async def outcome(self, run_id: str) -> RunOutcome | None:
        def outcome(database: "Database") -> RunOutcome | None:
            run = _get(database, run_id)
            if run.is_session:
                message = f"run `{run_id}` is a session, whose trace only its application gives"
                raise ToubaError("RunConflict", message)
            is_due = run.due_at is not None and run.due_at <= time.time()
            return None if is_due or run.state == "running" else run_rows.outcome(database, run)

        return await self._read(run_id, outcome)

    async def resumable(self, limit: int, skip: Container[str] = ()) -> list[str]:
        """The runs that a `resume` would move now, oldest first."""
        asked = self.state.is_driven, self._module, limit, skip
        return await self._search(lambda it: listing.resumable(it, *asked), [])

    async def backlog(self) -> int:
        return await self._search(lambda it: listing.backlog(it, self._module), 0)

    async def runs(self, query: RunQuery) -> Page[RunSummary]:
        if not self.state.exists:
            self._require_file()
            return Page([])
        read = self.state.read if query.limit else self.state.in_thread
        return await read(lambda it: listing.runs(it, self.state.is_driven, query))

    async def open_requests(self, limit: int, after: str | None = None) -> Page[RunQuestion]:
        asked = self.state.is_driven, limit, after
        return await self._search(lambda it: listing.open_requests(it, *asked), Page([]))

    async def decided_requests(self, limit: int) -> list[RunQuestion]:
        asked = self.state.is_driven, limit
        return await self._search(lambda it: listing.decided_requests(it, *asked), [])

    async def unnotified(self, limit: int) -> list[RunQuestion]:
        """The open requests that `mark_notified` has not been told of, oldest first."""
        asked = self.state.is_driven, limit
        return await self._search(lambda it: listing.unnotified(it, *asked), [])

    async def mark_notified(self, run_id: str, request_id: str) -> None:
        await self.state.write(lambda it: question_rows.mark_notified(it, run_id, request_id))

    async def summary(self, run_id: str) -> RunSummary:
        return await self._read(
            run_id, lambda it: listing.summary(it, self.state.is_driven, run_id)
        )

    async def show(self, run_id: str) -> RunDetails:
        def show(database: "Database") -> RunDetails:
            (number,) = run_rows.required(database, "number", run_id)
            summary = listing.summary(database, self.state.is_driven, run_id)
            questions = decisions.as_of(time.time(), question_rows.all_of(database, number))
            # While it runs, an open intent is only a write in progress.
            is_open = summary.state not in ("running", *FINISHED)
            doubts = doubts_in(stored_entries(database, number)) if is_open else ()
            return RunDetails(summary, summary.initiator, questions, doubts)

        return await self._read(run_id, show)

    async def delete(self, run_id: str) -> None:
        await self._read(run_id, lambda it: run_rows.required(it, "number", run_id))
        await self.state.in_thread(lambda it: erasing.delete_run(it, self.state, run_id))

    async def erase(self, principal: Principal, *, dry_run: bool) -> ErasedRuns:
        for request in self._unstored.values():
            if request.principal.items() & principal.items():
                raise cannot_erase(request.run_id, is_running=True)
        if not self.state.exists:
            self._require_file()
            return ErasedRuns([], [])
        erased = await self.state.in_thread(
            lambda it: erasing.erase_runs(it, self.state, principal, dry_run=dry_run)
        )
        return ErasedRuns(erased, [])

    async def decide(self, run_id: str, request_id: str | None, decision: Decision) -> Question:
        secrets.screen_decision(decision, await self._secrets_of(run_id))

        def decide(database: "Database") -> Question:
            number, state = run_rows.required(database, "number, state", run_id)
            request = question_rows.accept(database, number, request_id, decision)
            if state in FINISHED:
                raise run_finished(run_id)
            question_rows.decide(database, number, request.request_id, decision)
            run_rows.make_due(database, number, "waiting")
            return Question(request, decision)

        return await self.state.write(decide, sync=True)

    async def resolve(
        self, run_id: str, call_id: str | None, resolution: Resolution
    ) -> UncertainWrite:
        known_secrets = await self._secrets_of(run_id)

        def resolve(database: "Database") -> UncertainWrite:
            run = _hold(database, self.state, held, run_id)
            store = FileStore(database, self.state, run.number, run.active_ms, known_secrets)
            doubt = decisions.doubt_meant(doubts_in(store.entries()), call_id)
            program = decoded(run_rows.air_of(database, run)).program
            checked = decisions.checked_resolution(program, doubt, resolution)
            secrets.screen_resolution(checked, known_secrets)
            resolve_intent(store, doubt.call_id, checked)
            store.write_within(database)
            if all(it.resolution for it in doubts_in(store.entries())):
                run_rows.make_due(database, run.number, "in_doubt")
            return evolve(doubt, resolution=checked)

        with ExitStack() as held:
            return await self.state.write(resolve, sync=True)

    async def close(self) -> None:
        try:
            await self.state.close()
        finally:
            for engines in self._to_close:
                await engines.close()

    async def _resume(
        self,
        run_id: str,
        limits: Limits | None,
        listener: Listener | None,
        cancellation: Cancellation,
        asked: tuple[Checked, RunRequest] | None,
        retry: bool = False,
        before_settling: BeforeSettling | None = None,
    ) -> RunOutcome:
        async def take_up() -> RunOutcome | tuple[Driver, RunRequest, FileStore]:
            run = await self._read(run_id, lambda it: _get(it, run_id))
            if asked:
                if run.air_digest != digest_of(asked[0]):
                    raise run_conflict(run_id, "another program")
                require_same_request(run.request, asked[1])
            _require_no_session(run)
            if _can_move(run, retry):
                run = await self.state.read(lambda it: _hold(it, self.state, held, run_id))
            elif self._deployed:
                await self._program_of(run)  # Another module's run is not this one's to show.
            if _can_move(run, retry):
                checked = asked[0] if asked else await self._program_of(run)
                engines = self._engines_for(run.setup)
                held.enter_context(engines.in_use())
                driver = self._driver(engines, checked, listener, is_stored=True)
                if reopened := await driver.reopen(run, limits):
                    return driver, *reopened
            return await self.state.read(lambda it: run_rows.outcome(it, run))

        with ExitStack() as held:
            taken = await cancellation.before_start(take_up())
            if isinstance(taken, RunOutcome):
                return taken
            driver, request, store = taken
            return await driver.run(request, store, cancellation, before_settling)

    async def _program_of(self, run: StoredRun) -> Checked:
        if self._deployed and run.air_digest == digest_of(self._deployed):
            return self._deployed
        checked = decoded(await self.state.read(lambda it: run_rows.air_of(it, run)))
        if self._deployed:
            require_compatible(run.request.run_id, checked.program, self._deployed.program)
        return checked

    def _engines_for(self, stored: Setup) -> Engines:
        if self._engines:
            return self._engines
        setup = self._setup.over(stored)
        setup.require_no_application()
        self._to_close.append(Engines(setup.source(), setup, private=self._private))
        return self._to_close[-1]

    def _driver(
        self, engines: Engines, checked: Checked, listener: Listener | None, is_stored: bool = False
    ) -> Driver:
        driver = Driver(self.state, engines, checked, listener, is_stored=is_stored)
        if self._warn and driver.engine.warnings:
            self._warn(driver.engine.warnings)
        return driver

    async def _secrets_of(self, run_id: str) -> secrets.Secrets:
        (stored,) = await self._read(run_id, lambda it: run_rows.required(it, "setup", run_id))
        if self._engines:
            return self._engines.source.secret_values()
        return self._setup.over(parse_entry(Setup, stored)).known_secrets()

    async def _is_taken(self, run_id: str) -> bool:
        def is_taken(database: "Database") -> bool:
            run_rows.refuse_if_erased(database, run_id)
            return run_rows.columns(database, "1", run_id) is not None

        return await self.state.read(is_taken)

    async def _read(self, run_id: str, work: Work[T]) -> T:
        """Looking for a run creates no file."""
        if not self.state.exists:
            raise run_not_found(run_id, str(self.state.path))
        return await self.state.read(work)

    async def _search(self, work: Work[T], nothing: T) -> T:
        return await self.state.read(work) if self.state.exists else nothing

    def _require_file(self) -> None:
        """A command that names an absent file has a typo. An application's is yet to be made."""
        if self.state.is_named and not self._engines:
            raise ToubaError("StateUnavailable", f"there is no state file at {self.state.path}")


def _get(database: "Database", run_id: str) -> StoredRun:
    if run := run_rows.find(database, run_id):
        return run
    raise run_not_found(run_id, str(database.path))


def _hold(database: "Database", state: State, held: ExitStack, run_id: str) -> StoredRun:
    """The run as it is once its lock is taken, when nobody else can change it."""
    (number,) = run_rows.required(database, "number", run_id)
    with ExitStack() as unless_it_fails:
        unless_it_fails.enter_context(state.driving(number, run_id))
        if (run := _get(database, run_id)).number != number:
            raise run_not_found(run_id, str(state.path))
        held.push(unless_it_fails.pop_all())
    return run


def _can_move(run: StoredRun, retry: bool) -> bool:
    return run.state not in FINISHED or (retry and run.state == "failure")


def _require_no_session(run: StoredRun) -> None:
    if run.is_session:
        message = f"run `{run.request.run_id}` is a session, which only its application can move"
        help = "Open the session again with the same `run_id`, and repeat the call."
        raise ToubaError("RunConflict", message, help=help)
