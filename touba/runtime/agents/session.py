"""One run of one agent whose model is someone else's, and so makes its calls one by one."""

import asyncio
from collections.abc import Callable, Sequence
from functools import cached_property
from hashlib import sha256
from operator import itemgetter
from typing import Any, NamedTuple

import orjson
from attrs import evolve

from touba.air.capabilities import catalogue
from touba.air.definitions import Agent, Callee, Tool
from touba.air.refs import Ref
from touba.diagnostics import ToubaError
from touba.diagnostics.faults import Failure, Fault
from touba.dispatch.budget import yield_to_loop
from touba.dispatch.effects import PersonRequest
from touba.dispatch.entries import open_intents, restored_events
from touba.dispatch.faults import Paused, ReplayRefused, Stopped
from touba.dispatch.journal import Journal
from touba.dispatch.ports import Effects, Store
from touba.guard.calls import ToolCall
from touba.runtime.agents.choices import call_chosen, checked_choice, trace_refusal
from touba.runtime.agents.setbacks import as_heard
from touba.runtime.agents.steps import Step, StepStore, stored_steps
from touba.runtime.entry import pending_reason, started_payload, trace_spent_budget
from touba.runtime.interpreter import labels
from touba.runtime.interpreter.calls import tool_call
from touba.runtime.interpreter.frames import BranchState, Frame, Owner
from touba.runtime.interpreter.known import KnownValues, leaves
from touba.runtime.interpreter.sources import NOTHING, Arguments, calls_in, labels_in, untrusted
from touba.runtime.interpreter.typed import within_limits
from touba.runtime.prepared import PreparedProgram
from touba.runtime.requests import RunOutcome, RunRequest, Status
from touba.trace.events import Event
from touba.trace.sink import EventSink, Listener
from touba.trace.writing import Trace

_MOST_RESULTS_NAMED = 8

_OpenStep = tuple[Step, StepStore]


class _Ending(NamedTuple):
    value: Any = None
    failure: Failure | None = None
    shown: tuple[str, ...] = ()
    """The sources of what the model is told. A call that is not over has none."""
    pending: tuple[PersonRequest, ...] = ()
    is_final: bool = False
    """Making it again could do its work twice."""


class AgentSession:
    """For one event loop, on which its calls may overlap. It goes on from what `store` holds."""

    def __init__(
        self,
        code: PreparedProgram,
        request: RunRequest,
        effects: Effects,
        store: Store | None,
        listener: Listener | None = None,
        elapsed_ms: float = 0,
    ) -> None:
        agent = code.program.definitions[request.entry_ref]
        assert isinstance(agent, Agent)
        self._agent, self._effects, self._store, self._listener = agent, effects, store, listener
        self._capabilities = catalogue(code.program, agent)
        whole = Journal(effects, store, EventSink())
        self._run = code.begin(request, whole, elapsed_ms, yield_to_loop)
        self._run.dispatcher.outlives_doubt = True
        self._header = code.trace_header(request)
        details = started_payload(request) | {"session": True}
        self.started: Event = (whole.started_at, "run_started", details, {})
        self.is_reopened = whole.is_replay
        self._known = code.known_at_start(request, agent)
        self._inputs = dict(request.inputs)
        self._input_count = 0
        self._seen = set(untrusted([agent.ref] if any(it.untrusted for it in agent.takes) else []))
        self._steps: list[Step] = []
        self._open: dict[str, list[_OpenStep]] = {}
        """By digest."""
        self._remembered: dict[tuple[str | None, str], Step] = {}
        self._running: dict[Step, asyncio.Event] = {}
        self._choosing = asyncio.Lock()
        for inputs in whole.stored("inputs"):
            self._take_inputs(inputs)
        for step, entries in stored_steps(store.entries()) if store and whole.is_replay else ():
            self._restore(step, StepStore(step.position, store, entries))

    @property
    def pending(self) -> list[PersonRequest]:
        return [it for steps in self._open.values() for step, _ in steps for it in step.pending]

    @property
    def is_in_doubt(self) -> bool:
        return bool(self._run.dispatcher.writes_in_doubt)

    @property
    def elapsed_ms(self) -> float:
        return self._run.budget.elapsed_ms

    def add_inputs(self, inputs: dict[str, Any]) -> None:
        """Such as a chat's next message. They are kept with the next flush."""
        if news := {name: it for name, it in inputs.items() if self._inputs.get(name) != it}:
            if self._store:
                self._store.put(f"inputs n{self._input_count}", news)
            self._take_inputs(news)

    def ending(self) -> tuple[Status, str]:
        """How it stands, were it to end now."""
        if self.is_in_doubt:
            return "failure", "EffectOutcomeUnknown"
        pending = self.pending
        return ("stopped", pending_reason(pending)) if pending else ("success", "completed")

    def events(self) -> list[Event]:
        """All of them so far, as a whole trace."""
        steps = list(self._steps)
        events = sorted(
            (it for step in steps for it in (*step.join, *step.events)), key=itemgetter(0)
        )
        status, reason = self.ending()
        ended = events[-1][0] if events else self.started[0]
        closing: Event = (ended, "run_completed", {"status": status, "reason": reason}, {})
        return [self.started, *events, closing]

    def trace(self) -> Trace:
        return Trace(self._header, _EventsWhenRead(self))

    async def call(self, target_ref: Ref | None, arguments: Any, call_id: str | None) -> RunOutcome:
        caller_id = call_id and _digest(call_id)
        try:
            target, checked = checked_choice(
                self._frame(None), self._capabilities, target_ref, arguments, NOTHING
            )
        except Fault as refusal:
            return await self._refuse(target_ref, refusal)
        digest = _digest([target.ref, checked.values])
        while True:
            async with self._choosing:
                if done := self._remembered.get((caller_id, digest)):
                    return self._outcome(done.value, done.failure)
                same = (it for it, _ in self._open.get(digest, ()) if it.caller_id == caller_id)
                repeated = next(same, None) if caller_id else None
                if repeated is None or repeated not in self._running:
                    await self._notice_rejections(target)
                    resumed = await self._step_to_resume(digest, repeated)
                    step, store = resumed or self._new_step(target, digest)
                    step.caller_id = caller_id or step.caller_id
                    self._running[step] = asyncio.Event()
                    break
                finished = self._running[repeated]
            await finished.wait()
        try:
            return await self._take(step, store, target, checked.values)
        finally:
            self._running.pop(step).set()

    async def requests_before(
        self, target_ref: Ref | None, arguments: Any, would_ask: Callable[[ToolCall], bool]
    ) -> list[PersonRequest]:
        """What a person must decide before this call of a tool is made. It never makes the call."""
        frame = self._frame(None)
        try:
            tool, checked = checked_choice(
                frame, self._capabilities, target_ref, arguments, NOTHING
            )
        except Fault:
            return []
        if not (isinstance(tool, Tool) and self._store):
            return []
        for step, _ in self._open.get(_digest([tool.ref, checked.values]), ()):
            return [it for it in step.pending if not await self._store.decision(it)]
        await self._notice_rejections(tool)
        frame.control = frozenset(self._seen)
        chosen = Arguments(checked.values, dict.fromkeys(checked.values, frame.control))
        chosen = labels.declared(self._run.code.site(self._agent, tool), chosen)
        asked = tool_call(frame, tool, "", chosen, labels.flow_into(frame, chosen))
        if not would_ask(asked._replace(was_rejected=tool.ref in self._run.dispatcher.rejected)):
            return []
        return list((await self.call(target_ref, arguments, None)).pending)

    async def _step_to_resume(self, digest: str, repeated: Step | None) -> _OpenStep | None:
        """The one with the same `call_id`, or else one that a person has decided, or the oldest."""
        idle = [it for it in self._open.get(digest, ()) if it[0] not in self._running]
        if repeated:
            idle = [it for it in idle if it[0] is repeated]
        for step, store in idle if len(idle) > 1 else ():
            if all([await store.decision(it) for it in step.pending]):
                return step, store
        return idle[0] if idle else None

    async def _notice_rejections(self, target: Callee) -> None:
        """A rejection counts at once, whether or not the model ever repeats that call."""
        if not self._store or (isinstance(target, Tool) and target.approval_when is None):
            return
        rejected = self._run.dispatcher.rejected
        for request in self.pending:
            if request.tool_ref and request.tool_ref not in rejected:
                decision = await self._store.decision(request)
                if decision and decision.decision == "rejected":
                    rejected.add(request.tool_ref)
                    self._store.put(f"rejected {request.position}", request.tool_ref)

    def _new_step(self, target: Callee, digest: str) -> _OpenStep:
        step = self._next_step(digest)
        if isinstance(target, Agent) and target.gives is None:
            step.inputs = dict(self._inputs)
        opened = step, StepStore(step.position, self._store, {})
        self._open.setdefault(digest, []).append(opened)
        return opened

    def _next_step(self, digest: str) -> Step:
        position = str(len(self._steps))
        join: tuple[Event, ...] = ()
        if len(self._seen) > _MOST_RESULTS_NAMED and len(results := calls_in(self._seen)) > 1:
            own = {"call_id": f"~{position}", "fed_by": sorted(results)}
            join = ((self._effects.now(), "influence_joined", {}, own),)
            self._seen = {*labels_in(self._seen), f"~{position}"}
            if self._listener:
                self._listener(join[0], False)
        self._steps.append(step := Step(position, digest, tuple(self._seen), join=join))
        return step

    async def _refuse(self, target_ref: Ref | None, refusal: Fault) -> RunOutcome:
        step = self._next_step("")
        frame = self._frame(step)
        trace_refusal(frame, target_ref, step.position, refusal)
        step.is_open, step.events = False, frame.branch.journal.sink.events
        self._keep(step)
        if self._store:
            await self._store.flush()
        return self._outcome(None, _for_caller(refusal))

    async def _take(
        self, step: Step, store: StepStore, target: Callee, values: dict[str, Any]
    ) -> RunOutcome:
        self._keep(step)
        frame, labels_before = self._frame(step, store), len(labels_in(self._seen))
        ending: _Ending | None = None
        try:
            ending = await self._attempt(frame, step, target, values)
        finally:
            self._settle(step, store, frame, ending)
        is_action = isinstance(target, Tool) and bool(target.approval or target.protects)
        if (
            step.caller_id
            and (is_action or store.has_acted)
            and ending.is_final
            and not step.is_open
        ):
            step.is_remembered, step.value, step.failure = True, ending.value, ending.failure
            self._remembered[step.caller_id, step.digest] = step
            self._keep(step)
        # The model must not see a label that a power cut could then remove.
        await store.flush(sync=len(labels_in(self._seen)) > labels_before)
        return self._outcome(ending.value, ending.failure, ending.pending, frame.branch.messages)

    async def _attempt(
        self, frame: Frame, step: Step, target: Callee, values: dict[str, Any]
    ) -> _Ending:
        causes: set[str] = set()
        frame.handlers = (causes,) if self._run.has_labels else ()
        arguments = Arguments(values, dict.fromkeys(values, frame.control))
        try:
            await self._run.budget.count_step()
            value, sources = await call_chosen(frame, step.position, target, arguments)
            within_limits(value, None)
            return _Ending(value, shown=tuple(sources), is_final=True)
        except Paused as paused:
            return _Ending(pending=tuple(paused.requests))
        except Stopped as stopped:
            return _Ending(None, as_heard(stopped), (step.position, *causes), is_final=True)
        except ReplayRefused as refusal:
            return _Ending(failure=_for_caller(refusal))
        except Fault as fault:
            trace_spent_budget(frame, fault)
            has_acted = fault.may_have_acted or fault.written != "nothing"
            return _Ending(None, _for_caller(fault), (step.position, *causes), is_final=has_acted)
        except ToubaError as error:  # The journal cannot be kept or replayed.
            return _Ending(failure=Failure(error.code, error.message, error.help))

    def _settle(self, step: Step, store: StepStore, frame: Frame, ending: _Ending | None) -> None:
        """`ending` is None if the call was cancelled."""
        journal, known = frame.branch.journal, frame.branch.known
        ending, has_succeeded = (
            ending or _Ending(),
            bool(ending and ending.shown and not ending.failure),
        )
        step.events = [*journal.sink.events, *journal.unreplayed_events()]
        step.pending, step.shown = ending.pending, ending.shown or step.shown
        step.steps_spent = self._run.budget.steps
        self._seen.update(step.shown)
        if has_succeeded and known and self._known:
            step.known = tuple(known.texts)
            self._known.add(step.known)
        step.is_open = not has_succeeded and (self._note_doubts(store) or not ending.shown)
        if not step.is_open:
            self._open[step.digest].remove((step, store))
            if not self._open[step.digest]:
                del self._open[step.digest]
        self._keep(step)

    def _note_doubts(self, store: StepStore) -> bool:
        """Whether it has a write of unrecorded outcome. Unresolved ones bar other writes."""
        intents = dict(open_intents(store.entries()))
        in_doubt = self._run.dispatcher.writes_in_doubt
        for position, entry in intents.items():
            if entry.intent.resolution is None:
                in_doubt.add(position)
        return bool(intents)

    def _restore(self, step: Step, store: StepStore) -> None:
        step.join = list(restored_events(step.join))
        step.events = list(restored_events(step.events))
        self._steps.append(step)
        if step.join:
            self._seen = {*labels_in(self._seen), *self._late_results(step), f"~{step.position}"}
        self._seen.update(step.shown)
        self._run.budget.steps = max(self._run.budget.steps, step.steps_spent)
        if self._known:
            self._known.add(step.known)
        if step.is_remembered:
            self._remembered[step.caller_id, step.digest] = step
        if step.is_open:
            self._open.setdefault(step.digest, []).append((step, store))
            self._note_doubts(store)
            if not step.events:  # Its process was killed.
                step.events = list(
                    Journal(self._effects, store, EventSink(), step.position).unreplayed_events()
                )

    def _late_results(self, step: Step) -> set[str]:
        """Those of earlier steps that came back only after this one had joined the others."""
        return self._seen - set(step.join[0][3]["fed_by"])

    def _take_inputs(self, inputs: dict[str, Any]) -> None:
        self._inputs |= inputs
        self._input_count += 1
        for it in self._agent.takes if self._known else ():
            if self._known and not it.untrusted and it.name in inputs:
                self._known.add(leaves(self._run.code.program, inputs[it.name], it.type))

    def _frame(self, step: Step | None, store: StepStore | None = None) -> Frame:
        position = step.position if step else ""
        sink = EventSink(self._hear) if self._listener else EventSink()
        journal = Journal(self._effects, store, sink, position)
        known = self._known and KnownValues(self._known, self._known.room)
        branch = BranchState(journal, position, journal.started_at, journal.is_replay, known=known)
        seen, inputs = (frozenset(step.sources), step.inputs) if step else (NOTHING, {})
        frame = Frame(
            self._run, branch, self._agent, "", "", inputs, dict.fromkeys(inputs, seen), seen
        )
        frame.agent = Owner(frame.callee.ref, frame.position)
        return frame

    def _hear(self, event: Event, is_replayed: bool) -> None:
        if self._listener and not is_replayed:
            self._listener(event, False)

    def _keep(self, step: Step) -> None:
        if self._store:
            self._store.put(f"step {step.position}", evolve(step))

    def _outcome(
        self,
        value: Any,
        failure: Failure | None,
        pending: Sequence[PersonRequest] = (),
        messages: Sequence[dict[str, str]] = (),
    ) -> RunOutcome:
        status: Status = "success"
        reason = "completed"
        if pending:
            status, reason = "stopped", pending_reason(pending)
        elif failure:  # A code is in capitals, and the reason for a stop is not.
            status, reason = "stopped" if failure.code.islower() else "failure", failure.code
        run_id = self._run.request.run_id
        return RunOutcome(
            run_id, status, reason, self.trace(), value, tuple(messages), tuple(pending), failure
        )


class _EventsWhenRead(Sequence[Event]):
    """So that a call costs the same however long the session's trace has become."""

    def __init__(self, session: AgentSession) -> None:
        self._session = session

    @cached_property
    def _events(self) -> list[Event]:
        return self._session.events()

    def __len__(self) -> int:
        return len(self._events)

    def __getitem__(self, index: Any) -> Any:
        return self._session.started if index == 0 else self._events[index]

    def __bool__(self) -> bool:
        return True


def _for_caller(ending: Fault) -> Failure:
    """Its message is fit for a model, and its help is for the programmer."""
    heard = as_heard(ending)
    is_told = heard.message == ending.message or ending.code == "ProgramFailed"
    detail = [] if is_told else [f"{ending.message[:1].upper()}{ending.message[1:]}."]
    return evolve(heard, help=" ".join([*detail, *filter(None, [ending.help])]) or None)


def _digest(value: Any) -> str:
    return sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()[:32]
