"""The commands' run service when the runs are in a state file."""

import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from attrs import evolve

from touba.air import codec
from touba.air.check import Checked
from touba.air.definitions import Tool
from touba.diagnostics import Diagnostic, ToubaError
from touba.dispatch.effects import Decision, Resolution
from touba.dispatch.journal import resolve_intent
from touba.dispatch.limits import Limits
from touba.engine import Engine
from touba.runs.decisions import checked_resolution, doubt_meant, expiry, refuse_secrets
from touba.runs.service import (
    FINISHED,
    Question,
    RunDetails,
    RunSummary,
    UncertainWrite,
    doubts_in,
    run_not_found,
)
from touba.runs.setup import Setup
from touba.runs.sqlite.driver import Driver, require_same
from touba.runs.sqlite.state import State, StoredRun
from touba.runs.sqlite.stores import FileStore, stored_entries
from touba.runtime.requests import RunOutcome, RunRequest
from touba.trace.events import Event


class LocalRuns:
    """`setup` is what the command names. `engine` is that, if already loaded for a new run."""

    def __init__(
        self,
        path: Path | None,
        setup: Setup,
        *,
        engine: Engine | None = None,
        warn: Callable[[Iterable[Diagnostic]], None],
    ) -> None:
        self._state = State(path)
        self._setup = setup
        self._loaded = engine
        self._warn = warn
        self._engines: list[Engine] = []

    async def start(self, checked: Checked, request: RunRequest, events: list[Event]) -> RunOutcome:
        setup = self._setup
        if not self._loaded and (run := self._state.find(request.run_id)):
            require_same(run, codec.digest(checked.program), request)
            if run.state in FINISHED:
                return self._state.outcome(run)
            setup = setup.over(run.setup)
        return await self._driver(checked, setup).start(request, events, is_named=not self._loaded)

    async def resume(self, run_id: str, limits: Limits, events: list[Event]) -> RunOutcome:
        run = self._state.get(run_id)
        if run.state in FINISHED:
            return self._state.outcome(run)
        driver = self._driver(self._state.program(run), self._setup.over(run.setup))
        return await driver.resume(run_id, limits, events)

    async def runs(self) -> list[RunSummary]:
        return self._state.summaries()

    async def show(self, run_id: str) -> RunDetails:
        if self._loaded and not self._state.is_open:
            raise run_not_found(run_id, str(self._state.path))  # Its run was never stored.
        run, summary, now = self._state.get(run_id), self._state.summary(run_id), time.time()
        questions = tuple(
            evolve(it, decision=it.decision or expiry(it.request, now))
            for it in self._state.questions(run)
        )
        # While it runs, an open intent is only a write in progress.
        is_open = summary.state not in ("running", *FINISHED)
        doubts = doubts_in(stored_entries(self._state.database, run.number)) if is_open else ()
        return RunDetails(summary, run.request.initiator, questions, doubts)

    async def delete(self, run_id: str) -> None:
        self._state.delete(run_id)

    async def decide(self, run_id: str, request_id: str | None, decision: Decision) -> Question:
        return self._state.decide(
            run_id, request_id, decision, self._secrets(self._state.get(run_id))
        )

    async def resolve(
        self, run_id: str, call_id: str | None, resolution: Resolution
    ) -> UncertainWrite:
        with self._state.driving(run_id) as run:
            store = FileStore(self._state.database, run.number, run.active_ms)
            doubt = doubt_meant(doubts_in(store.entries()), call_id)
            program = self._state.program(run).program
            tool = program.definitions[doubt.tool_ref]
            assert isinstance(tool, Tool)
            resolution = checked_resolution(program, tool, resolution)
            given = [resolution.value, resolution.subject_ref]
            refuse_secrets(given, self._secrets(run), "the resolution")
            resolve_intent(store, doubt.call_id, resolution)
        return evolve(doubt, resolution=resolution)

    async def close(self) -> None:
        self._state.close()
        for engine in self._engines:
            await engine.close()

    def _driver(self, checked: Checked, setup: Setup) -> Driver:
        engine = self._loaded or setup.engine(checked)
        self._engines.append(engine)
        if engine.warnings:
            self._warn(engine.warnings)
        return Driver(self._state, engine, setup)

    def _secrets(self, run: StoredRun) -> Sequence[str]:
        try:
            return self._setup.over(run.setup).host().vault.values
        except ToubaError:
            return ()  # Whoever decides may well be unable to read the host's files.
