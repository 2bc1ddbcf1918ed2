"""Effects as the workflow makes them: each is an activity, and time is the server's."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from attrs import evolve, frozen
from temporalio import workflow
from temporalio.common import RawValue

from touba.air.definitions import Program, Tool
from touba.air.principals import partition_keys, partitions_of
from touba.air.refs import Ref, name_of
from touba.diagnostics import ToubaError
from touba.diagnostics.faults import Fault
from touba.dispatch.effects import Intent, ModelOutcome, ModelRequest, Recheck, ToolOutcome
from touba.dispatch.faults import Halted
from touba.dispatch.locks import MemoryLocks, locks_of
from touba.dispatch.ports import CallState
from touba.guard.calls import ToolCall
from touba.runs.temporal.messages import (
    CALL_LOST,
    MAX_MESSAGE_BYTES,
    TOO_LARGE,
    Admission,
    Announcement,
    ModelTask,
    ToolReport,
    ToolTask,
    failure_of,
    pack,
    position_of,
    size_of,
    too_large,
    unpack,
)
from touba.runs.temporal.scheduling import Lost, Scheduler
from touba.trace.events import Event, payload

MAX_ATTEMPTS = 5
# The interpreter yields every 128 steps, and the SDK fails a workflow that computes for 2 s.
_YIELDS_PER_TASK = 80


class ActivityEffects:
    """Serves one start of the interpreter."""

    def __init__(self, program: Program, key: str, admission: Admission) -> None:
        self.scheduler = Scheduler()
        self.diverged_at: str | None = None
        """The call that a replay gave another's report. The workflow task must then fail."""
        self._program = program
        self._key = key
        self._admission = admission
        self._locks = MemoryLocks()
        self._now = 0.0
        self._yields = 0
        self._yields_since = 0
        self._resting = asyncio.Lock()

    def now(self) -> float:
        self._now = max(self._now, workflow.time())
        return self._now

    async def give_way(self) -> None:
        """End the workflow task now and then, when no effect has done so."""
        async with self._resting:
            if self._yields_since != self.scheduler.finished:
                self._yields, self._yields_since = 0, self.scheduler.finished
            self._yields += 1
            if self._yields >= _YIELDS_PER_TASK:
                try:
                    with suppress(Lost):
                        await self.scheduler.perform("touba-give-way", pack(None))
                except ToubaError as error:
                    raise Fault.of(failure_of(error)) from None
        self.scheduler.stop_if_cancelled()

    async def call_tool(self, call: ToolCall, state: CallState) -> ToolOutcome:
        # Branches land on different workers, so a worker's own locks cannot keep them apart.
        tool, asked_at = self._tool(call), self.now()
        partitions = partitions_of(partition_keys(tool, self._program), call.principal)
        wanted = locks_of(tool, partitions)
        waited = await self._locks.acquire(wanted)
        try:
            if waited:
                # Halting would hide a write in doubt from the group, which might then fall back.
                if state.is_halted() and not (state.earlier and workflow.patched("queued-doubt")):
                    raise Halted
                details = payload(
                    tool_ref=call.tool_ref,
                    waited_ms=round((self.now() - asked_at) * 1000, 3),
                    partition=next(iter(partitions.values()), None),
                )
                state.record(
                    (self.now(), "memory_lock_waited", details, {"call_id": call.position})
                )
            remote = _RemoteCall(self, ToolTask(self._key, call._asdict()), state)
            outcome = await remote.run()
            is_consequential = tool.approval or tool.protects or call.approved
            if outcome.failure and remote.lost_a_reply and is_consequential:
                return evolve(outcome, failure=evolve(outcome.failure, may_have_acted=True))
            return outcome
        finally:
            self._locks.release(wanted)

    async def recheck(self, call: ToolCall, value: Any, events: Sequence[Event]) -> Recheck | None:
        reads = (it.ref for it in self._tool(call).memory_accesses if it.access == "read")
        if not any(ref in self._admission.memories_with_policies for ref in reads):
            return None
        attempts = _Attempts(self.scheduler, f"a read by tool {name_of(call.tool_ref)}")
        task = RecheckTask(self._key, call._asdict(), value, events)
        try:
            reply = await attempts.repeat("touba-recheck", task)
            await self.require_own(call.position, [position_of(reply)])
            return unpack(RecheckReport, reply).refused
        except ToubaError as error:
            return Recheck(failure_of(error), ())

    async def has_model(self, agent_ref: Ref) -> bool:
        return agent_ref in self._admission.agents_with_models

    async def call_model(self, request: ModelRequest) -> ModelOutcome:
        attempts = _Attempts(self.scheduler, f"a request of agent {name_of(request.agent_ref)}")
        try:
            reply = await attempts.repeat("touba-model", ModelTask(self._key, request))
            await self.require_own(request.position, [position_of(reply)])
            return evolve(unpack(ModelOutcome, reply), ended_at=self.now())
        except ToubaError as error:
            return ModelOutcome(self.now(), "none", failure=failure_of(error))

    async def require_own(self, position: str, replied_to: Iterable[str | None]) -> None:
        """Temporal compares only the names of activities, so a replay could swap two branches."""
        if any(it not in (None, position) for it in replied_to):
            self.diverged_at = position
            await asyncio.Future()  # Raising here would cancel the other branches' activities.

    def _tool(self, call: ToolCall) -> Tool:
        tool = self._program.definitions[call.tool_ref]
        assert isinstance(tool, Tool)
        return tool


@frozen
class RecheckTask:
    program: str
    call: dict[str, Any]
    value: Any
    events: Any


@frozen
class RecheckReport:
    refused: Recheck | None


class _Attempts:
    """The activities of one effect. Raises ToubaError when it cannot go on."""

    def __init__(self, scheduler: Scheduler, what: str) -> None:
        self._scheduler = scheduler
        self._what = what
        self._lost = 0

    async def perform(
        self, name: str, task: object, is_halted: Callable[[], bool] | None = None
    ) -> RawValue:
        if size_of(message := pack(task)) > MAX_MESSAGE_BYTES:
            raise too_large(self._what)
        return await self._scheduler.perform(name, message, is_halted)

    async def repeat(self, name: str, task: object) -> RawValue:
        """For an activity that changes nothing."""
        while True:
            try:
                return await self.perform(name, task)
            except Lost as lost:
                await self.recover(lost)

    async def recover(self, lost: Lost) -> None:
        self._scheduler.stop_if_cancelled()
        self._lost += 1
        if self._lost >= MAX_ATTEMPTS:
            message = f"{self._what} was lost with its worker {MAX_ATTEMPTS} times"
            help = "See whether it crashes the worker, or blocks its event loop."
            raise lost.refusal or ToubaError(CALL_LOST, message, help=help)
        if lost.refusal:
            # The worker may be half way through a change of its host files.
            await workflow.sleep(self._lost)


class _RemoteCall:
    """A read is one activity. A write is two: one announces it, and the next dispatches it.

    So the history holds a write's intent before it starts, and any other lost activity is
    certain to have written nothing.
    """

    def __init__(self, effects: ActivityEffects, task: ToolTask, state: CallState) -> None:
        self.lost_a_reply = False
        """The handler may have run, and what it gave did not reach the history."""
        self._effects = effects
        self._task = task
        self._state = state
        self._earlier = state.earlier
        self._announcement: Announcement | None = None
        what = f"a call of tool {name_of(task.call['tool_ref'])}"
        self._attempts = _Attempts(effects.scheduler, what)

    async def run(self) -> ToolOutcome:
        try:
            while True:
                try:
                    if outcome := await self._attempt():
                        return evolve(outcome, ended_at=self._effects.now())
                except Lost as lost:
                    self.lost_a_reply |= lost.may_have_run
                    await self._attempts.recover(lost)
        except ToubaError as error:
            resolution = self._earlier and self._earlier.resolution
            is_clear = not self._earlier or (resolution and resolution.outcome == "not_applied")
            failure = failure_of(error, "nothing" if is_clear else "unknown")
            return ToolOutcome(self._effects.now(), failure=failure)

    async def _attempt(self) -> ToolOutcome | None:
        announced, self._announcement = self._announcement, None
        intent = announced.intent if announced else None
        task = evolve(self._task, earlier=self._earlier, announced=intent)
        began_at = self._effects.now()
        # Once a sibling has failed nothing new starts, but a write in doubt is still settled.
        is_halted = None if self._earlier else self._state.is_halted
        try:
            report = unpack(ToolReport, await self._attempts.perform("touba-tool", task, is_halted))
        except Lost as lost:
            if announced and lost.may_have_run:
                await self._record(announced.events_if_lost, began_at, intent)
            raise
        events = report.announcement.events_if_lost if report.announcement else report.events
        call_ids = (own.get("call_id") for *_, own in events)
        await self._effects.require_own(task.call["position"], call_ids)
        if report.announcement:
            self._announcement = report.announcement
            if announced:  # The two workers' host files differ.
                raise Lost(may_have_run=False)
            return None
        await self._record(report.events, began_at, intent if report.dispatched_write else None)
        if report.outcome is None:
            raise Lost(may_have_run=True)
        if report.outcome.failure and report.outcome.failure.code == TOO_LARGE:
            self.lost_a_reply = True
        return report.outcome

    async def _record(
        self, events: Iterable[Any], began_at: float, dispatched: Intent | None
    ) -> None:
        # A trace is sorted by time, so a worker's clock must not move events out of their call.
        at, ended_at = began_at, self._effects.now()
        for observed_at, kind, shared, own in events:
            at = min(max(observed_at, at), ended_at)
            self._state.record((at, kind, shared, own))
        if dispatched:
            await self._state.before_write(dispatched, ())
            self._earlier = evolve(dispatched, traced=True)
