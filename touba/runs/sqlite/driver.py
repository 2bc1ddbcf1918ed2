"""Starting and resuming the runs of one program on one host."""

from functools import cached_property

import orjson
from attrs import evolve

from touba.air import codec
from touba.diagnostics import ToubaError
from touba.diagnostics.faults import Failure
from touba.dispatch.effects import Decision, to_json
from touba.dispatch.limits import Limits
from touba.engine import Engine
from touba.runs.decisions import refuse_secrets
from touba.runs.service import FINISHED, no_higher, run_conflict, state_after
from touba.runs.setup import Setup, needs_state, require_secrets, usable_handles
from touba.runs.sqlite.state import State, StoredRun
from touba.runs.sqlite.stores import FileStore, MemoryStore
from touba.runtime.requests import RunOutcome, RunRequest
from touba.trace.events import Event
from touba.trace.writing import Trace


class Driver:
    def __init__(self, state: State, engine: Engine, setup: Setup) -> None:
        self._state = state
        self._engine = engine
        self._setup = evolve(setup.anchored(), usable_handles=usable_handles(setup, engine.host))
        self._stores_every_run = state.is_named or needs_state(engine)

    async def start(
        self, request: RunRequest, events: list[Event], *, is_named: bool
    ) -> RunOutcome:
        """`is_named`: the caller chose the id, so it may be that of a stored run."""
        request = self._engine.within_host_limits(request)
        if self._stores_every_run:
            if self._add(request) is None:
                return await self.resume(request.run_id, request.limits, events, asked=request)
            with self._state.driving(request.run_id) as run:
                return await self._drive(run, request.limits, events)
        if is_named and self._state.find(request.run_id):
            return await self.resume(request.run_id, request.limits, events, asked=request)
        if self._engine.models is None:
            return await self._engine.run(request, events=events)
        return await self._run_until_review(request, events)

    async def resume(
        self, run_id: str, limits: Limits, events: list[Event], asked: RunRequest | None = None
    ) -> RunOutcome:
        with self._state.driving(run_id) as run:
            require_same(run, self._engine.interpreter.air_digest, asked)
            return await self._drive(run, limits, events)

    async def decide(self, run_id: str, request_id: str | None, decision: Decision) -> None:
        self._state.decide(run_id, request_id, decision, self._engine.host.vault.values)

    async def _drive(self, run: StoredRun, limits: Limits, events: list[Event]) -> RunOutcome:
        if run.state in FINISHED:
            return self._state.outcome(run)
        require_secrets(run.setup, self._setup, self._engine.host)
        request = evolve(run.request, limits=no_higher(run.request.limits, limits))
        request = self._engine.within_host_limits(request)
        self._state.reopen(run._replace(setup=self._storable_setup, request=request))
        store = FileStore(self._state.database, run.number, run.active_ms)
        outcome = await self._engine.run(request, store, elapsed_ms=store.earlier_ms, events=events)
        try:
            if (state := state_after(outcome, store.entries)) != "interrupted":
                store.flush()
                if state == "failure" and store.set_refusals_aside(outcome.reason):
                    state = "refused"
                self._state.settle(run.number, state, outcome)
        except ToubaError as error:
            return _unstored(outcome, error)
        return outcome

    async def _run_until_review(self, request: RunRequest, events: list[Event]) -> RunOutcome:
        """Any model may ask for a person's review, so the run is stored if one does."""
        memory = MemoryStore()
        outcome = await self._engine.run(request, memory, events=events)
        if not outcome.pending:
            return outcome
        try:
            # One transaction, since a stored run without its journal would repeat its calls.
            with self._state.database.transaction(sync=True):
                if (number := self._add(request)) is None:
                    raise run_conflict(request.run_id, "another command at the same time")
                store = FileStore(self._state.database, number, outcome.elapsed_ms)
                for key, entry in memory.entries().items():
                    store.put(key, entry, "with_next")
                for pending in outcome.pending:
                    store.decision(pending)
                self._state.settle(number, "waiting", outcome)
        except ToubaError as error:
            return _unstored(outcome, error)
        return outcome

    def _add(self, request: RunRequest) -> int | None:
        try:
            inputs, decisions = orjson.loads(to_json([request.inputs, request.decisions]))
        except TypeError:
            raise ToubaError("ArgumentsInvalid", "the agent decisions are not JSON") from None
        values = [[*inputs.values()], [it["arguments"] for it in decisions.values()]]
        secrets = self._engine.host.vault.values
        refuse_secrets([values, request.run_id, request.initiator], secrets, "an input")
        digest = self._engine.interpreter.air_digest
        return self._state.add(request, self._storable_setup, self._air, digest)

    @cached_property
    def _air(self) -> bytes:
        return codec.encode(self._engine.program)

    @cached_property
    def _storable_setup(self) -> Setup:
        setup = self._setup
        refuse_secrets([setup.model, setup.base_url], self._engine.host.vault.values, "the model")
        try:
            to_json(setup)
        except TypeError:
            raise ToubaError("ArgumentsInvalid", "the host's path is not UTF-8") from None
        return setup


def require_same(run: StoredRun, air_digest: str, asked: RunRequest | None) -> None:
    stored = run.request
    if run.air_digest != air_digest:
        raise run_conflict(stored.run_id, "another program")
    if asked and asked.entry_ref != stored.entry_ref:
        raise run_conflict(stored.run_id, "another entry")
    if asked and asked.inputs != stored.inputs:
        raise run_conflict(stored.run_id, "other inputs")
    if asked and asked.decisions and asked.decisions != stored.decisions:
        raise run_conflict(stored.run_id, "other agent decisions")


def _unstored(outcome: RunOutcome, error: ToubaError) -> RunOutcome:
    """The trace of what did happen matters all the more when it could not be kept."""
    *events, (at, kind, _, own) = outcome.trace.events
    events.append((at, kind, {"status": "failure", "reason": error.code}, own))
    return RunOutcome(
        outcome.run_id,
        "failure",
        error.code,
        Trace(outcome.trace.run, events),
        messages=outcome.messages,
        failure=Failure(error.code, error.message, error.help),
    )
