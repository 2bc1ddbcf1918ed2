"""A session's calls. Each is checked and made as a choice in an agent's own loop is."""

import asyncio
from collections.abc import Callable, Sequence
from hashlib import sha256
from operator import itemgetter
from typing import Any, NamedTuple

import orjson

from touba.air.definitions import Agent, Callee, Tool
from touba.air.refs import Ref, name_of
from touba.diagnostics import ToubaError
from touba.diagnostics.faults import Failure, Fault
from touba.dispatch.effects import PersonRequest
from touba.dispatch.faults import Paused, ReplayRefused, Stopped
from touba.dispatch.journal import Journal
from touba.dispatch.ports import Effects, Store
from touba.documents.leaks import holds_any
from touba.guard.calls import ToolCall
from touba.runtime.agents.choices import call_chosen, checked_choice, trace_refusal
from touba.runtime.agents.setbacks import as_heard
from touba.runtime.entry import started_payload, trace_spent_budget
from touba.runtime.interpreter.frames import BranchState, Frame, Owner
from touba.runtime.interpreter.sources import NOTHING, Arguments, labels_in
from touba.runtime.interpreter.typed import within_limits
from touba.runtime.outcome import RunOutcome, Status
from touba.runtime.prepared import PreparedProgram
from touba.runtime.requests import RunRequest
from touba.runtime.sessions.outcomes import Ending, EventsWhenRead, for_caller
from touba.runtime.sessions.rehearsal import rehearsed
from touba.runtime.sessions.seen import Seen
from touba.runtime.sessions.steps import OpenStep, Step, Steps
from touba.trace.events import Event
from touba.trace.sink import EventSink, Listener
from touba.trace.writing import Trace


class _Choice(NamedTuple):
    target: Callee
    values: dict[str, Any]
    digest: str


class AgentSession:
    """For one event loop, on which its calls may overlap. It goes on from what `store` holds."""

    def __init__(
        self,
        code: PreparedProgram,
        request: RunRequest,
        effects: Effects,
        store: Store | None,
        secrets: Callable[[], Sequence[str]],
        listener: Listener | None,
        elapsed_ms: float,
    ) -> None:
        agent = code.program.definitions[request.entry_ref]
        assert isinstance(agent, Agent)
        self._agent, self._effects, self._listener = agent, effects, listener
        self._secrets = secrets
        self._capabilities = code.catalogue(agent)
        self._journal = Journal(effects, store, EventSink())
        self.is_reopened = self._journal.is_replay
        self._run = code.begin(request, self._journal, elapsed_ms, None)
        self._run.dispatcher.in_session = True
        self._header = code.trace_header(request)
        details = started_payload(request) | {"session": True}
        self._started: Event = (self._journal.started_at, "run_started", details, {})
        self._outside = self._frame(Step("", "", ()))
        self.seen = Seen(self._outside, code.known_at_start(request, agent), self._journal)
        self._steps = Steps(store)
        self._under_way: dict[tuple[str, str], asyncio.Event] = {}
        for step in self._steps.all:
            self.seen.restore(step)
            self._run.budget.steps = max(self._run.budget.steps, step.steps_spent)
        for opened in self._steps.open():
            self._note_doubts(opened)
            # If its process was killed, only its journal has its last events.
            step, journal = opened.step, self._frame(opened.step, opened).branch.journal
            step.events += [it for it in journal.unreplayed_events() if it not in step.events]

    @property
    def pending(self) -> tuple[PersonRequest, ...]:
        return self._steps.pending()

    @property
    def is_in_doubt(self) -> bool:
        return bool(self._run.dispatcher.writes_in_doubt)

    async def undecided(self) -> list[PersonRequest]:
        return [it for opened in self._steps.open() for it in await opened.undecided()]

    def ending(self) -> tuple[Status, str]:
        """How it stands, were it to end now."""
        if self.is_in_doubt:
            return "failure", "EffectOutcomeUnknown"
        return Ending(pending=self.pending).status_and_reason

    def events(self) -> list[Event]:
        """Those of every call that has come back, as a whole trace."""
        made = (it for step in self._steps.all for it in (*step.join, *step.events))
        events = [self._started, *sorted(made, key=itemgetter(0))]
        status, reason = self.ending()
        return [*events, (events[-1][0], "run_completed", {"status": status, "reason": reason}, {})]

    def trace(self) -> Trace:
        return Trace(self._header, EventsWhenRead(self._started, self.events))

    async def call(self, target_ref: Ref | None, written: Any, call_id: str | None) -> RunOutcome:
        try:
            choice = self._checked(target_ref, written)
        except Fault as refusal:
            return await self._refuse(target_ref, refusal)
        if not call_id:
            return await self._take(choice, None)
        key = choice.digest, _digest(ascii(call_id))
        while twin := self._under_way.get(key):
            await twin.wait()
        if done := self._steps.remembered(*key):
            return self._outcome(Ending(done.value, done.failure))
        self._under_way[key] = asyncio.Event()
        try:
            return await self._take(choice, key[1])
        finally:
            self._under_way.pop(key).set()

    async def requests_before(
        self, target_ref: Ref | None, written: Any, would_ask: Callable[[ToolCall], bool]
    ) -> Sequence[PersonRequest]:
        """What a person must decide before this call of a tool is made. It never makes the call."""
        try:
            tool, values, digest = choice = self._checked(target_ref, written)
        except Fault:
            return ()
        if not isinstance(tool, Tool):
            return ()
        await self._notice_rejections(tool)
        if opened := await self._steps.to_resume(digest, None):
            return await opened.undecided()
        frame = self._frame(Step("", "", tuple(self.seen.sources)))
        frame.branch.known = self.seen.known_to_a_call()
        call = await rehearsed(frame, tool, _chosen(frame, values))
        return (await self._take(choice, None)).pending if call and would_ask(call) else ()

    def _checked(self, target_ref: Ref | None, written: Any) -> _Choice:
        target, (values, _) = checked_choice(
            self._outside, self._capabilities, target_ref, written, NOTHING
        )
        # The guard refuses a tool's. Any other could give it back, to be stored as its result.
        if not isinstance(target, Tool) and holds_any([*values.values()], self._secrets()):
            message = f"the arguments of {name_of(target.ref)} are refused: one is a secret"
            raise Fault("SecretValueInToolArguments", message)
        return _Choice(target, values, _digest([target.ref, values]))

    async def _refuse(self, target_ref: Ref | None, refusal: Fault) -> RunOutcome:
        opened = self._steps.add(step := self.seen.new_step(str(len(self._steps.all)), ""))
        frame = self._frame(step)
        trace_refusal(frame, target_ref, step.position, refusal)
        step.events = frame.branch.journal.sink.take()
        self._steps.close(opened)
        self._steps.keep(step)
        await opened.flush()
        return self._outcome(Ending(failure=for_caller(refusal, self._secrets())))

    async def _notice_rejections(self, target: Callee) -> None:
        """A rejection counts at once, whether or not the model ever repeats that call."""
        if isinstance(target, Tool) and target.approval_when is None:
            return
        rejected = self._run.dispatcher.rejected
        for opened in self._steps.open():
            for request in opened.step.pending:
                if request.tool_ref and request.tool_ref not in rejected:
                    decision = await opened.decision(request)
                    if decision and decision.decision == "rejected":
                        rejected.add(request.tool_ref)
                        self._journal.note("rejected", request.position, request.tool_ref)

    async def _take(self, choice: _Choice, caller_id: str | None) -> RunOutcome:
        await self._notice_rejections(choice.target)
        opened = await self._steps.to_resume(choice.digest, caller_id) or self._begin(choice)
        step, labels_before = opened.step, labels_in(self.seen.sources)
        opened.start(caller_id)
        self._steps.keep(step)
        frame, ending = self._frame(step, opened), Ending()
        frame.branch.known = self.seen.known_to_a_call()
        try:
            ending = await self._attempt(frame, step, choice)
        finally:  # A cancelled call stays open.
            self._settle(opened, frame, ending)
        # The model must not see a label that a power cut could then remove.
        await opened.flush(sync=not labels_in(step.shown) <= labels_before)
        return self._outcome(ending, frame.branch.messages)

    def _begin(self, choice: _Choice) -> OpenStep:
        step = self.seen.new_step(str(len(self._steps.all)), choice.digest)
        if isinstance(choice.target, Agent) and choice.target.gives is None:
            step.inputs = dict(self.seen.inputs)
        return self._steps.add(step)

    async def _attempt(self, frame: Frame, step: Step, choice: _Choice) -> Ending:
        position = step.position
        causes: set[str] = set()
        frame.handlers = (causes,) if self._run.has_labels else ()
        try:
            if not step.steps_spent:  # Asking again after a pause is the same step.
                await self._run.budget.count_step()
            arguments = _chosen(frame, choice.values)
            value, sources = await call_chosen(frame, position, choice.target, arguments)
            within_limits(value, None)
            return Ending(value, shown=tuple(sources), is_final=True)
        except Paused as paused:
            return Ending(pending=tuple(paused.requests))
        except Stopped as stopped:
            return Ending(None, as_heard(stopped), (position, *causes), is_final=True)
        except ReplayRefused as refusal:
            return Ending(failure=for_caller(refusal, self._secrets()))
        except Fault as fault:
            trace_spent_budget(frame, fault)
            has_acted = fault.may_have_acted or fault.written != "nothing"
            failure = for_caller(fault, self._secrets())
            return Ending(None, failure, (position, *causes), is_final=has_acted)
        except ToubaError as error:  # The journal cannot be kept or replayed.
            return Ending(failure=Failure(error.code, error.message, error.help))

    def _settle(self, opened: OpenStep, frame: Frame, ending: Ending) -> None:
        step, journal, known = opened.step, frame.branch.journal, frame.branch.known
        has_succeeded = ending.is_final and not ending.failure
        opened.is_running = False
        step.events = [*journal.sink.take(), *journal.unreplayed_events()]
        step.pending, step.shown = ending.pending, tuple({*step.shown, *ending.shown})
        step.steps_spent = self._run.budget.steps
        if has_succeeded and known:
            step.known = tuple(known.texts)
        self.seen.add(step)
        if has_succeeded or (not self._note_doubts(opened) and ending.shown):
            if step.caller_ids and (
                opened.has("intent", "asked") if ending.is_final else opened.has_written()
            ):
                step.is_remembered, step.value, step.failure = True, ending.value, ending.failure
            self._steps.close(opened)
        self._steps.keep(step)

    def _note_doubts(self, opened: OpenStep) -> bool:
        """Whether it has a write of unrecorded outcome. Unresolved ones bar other writes."""
        writes = opened.open_writes()
        self._run.dispatcher.writes_in_doubt.update(it for it in writes if writes[it])
        return bool(writes)

    def _frame(self, step: Step, store: Store | None = None) -> Frame:
        sink = EventSink(self._hear) if self._listener else EventSink()
        journal = Journal(self._effects, store, sink, step.position)
        branch = BranchState(journal, step.position, journal.started_at, journal.is_replay)
        seen = frozenset(step.sources)
        sources = dict.fromkeys(step.inputs, seen)
        frame = Frame(self._run, branch, self._agent, "", "", step.inputs, sources, seen)
        frame.agent = Owner(self._agent.ref, frame.position)
        return frame

    def _hear(self, event: Event, is_replayed: bool) -> None:
        if self._listener and not is_replayed:
            self._listener(event, False)

    def _outcome(self, ending: Ending, messages: Sequence[dict[str, str]] = ()) -> RunOutcome:
        run_id, (status, reason) = self._run.request.run_id, ending.status_and_reason
        value, failure, _, pending, _ = ending
        return RunOutcome(
            run_id, status, reason, self.trace(), value, (*messages,), pending, failure
        )


def _chosen(frame: Frame, values: dict[str, Any]) -> Arguments:
    return Arguments(values, dict.fromkeys(values, frame.control))


def _digest(value: Any) -> str:
    return sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()[:32]
