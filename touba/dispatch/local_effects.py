"""Effects in this process: each tool call goes through guard, locks, handler and guard."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable, Sequence
from typing import Any

from attrs import evolve

from touba.air.refs import Ref, name_of
from touba.diagnostics.faults import Failure, Written
from touba.dispatch.effects import (
    Intent,
    ModelOutcome,
    ModelRequest,
    Recheck,
    Resolution,
    ToolOutcome,
)
from touba.dispatch.faults import Halted
from touba.dispatch.locks import MemoryLocks, Wanted, locks_of
from touba.dispatch.ports import CallState, Handler, HandlerFault, Handlers, Models
from touba.guard.admission import Guard
from touba.guard.calls import ToolCall
from touba.guard.events import GuardEvent
from touba.guard.memory import uncertain_writes
from touba.guard.replies import Accepted, WriteStatus, judge_reply, judge_value, outcome_unknown
from touba.guard.verdicts import ApprovalNeeded, Permit, Refusal
from touba.host.handler_specs import StoreSpec
from touba.trace.events import Event, EventKind, payload

_Verdict = Permit | Refusal | ApprovalNeeded
_Current = Callable[[], "LocalEffects"]

_WRITTEN: dict[WriteStatus, Written] = {
    "applied": "applied",
    "not_applied": "nothing",
    "unknown": "unknown",
}


class LocalEffects:
    """`locks` should be shared by all that run in one process against the same memories."""

    now = staticmethod(time.time)

    def __init__(
        self, guard: Guard, handlers: Handlers, models: Models | None, locks: MemoryLocks
    ) -> None:
        self.guard = guard
        self.handlers = handlers
        self.locks = locks
        self._models = models

    def call_tool(
        self, call: ToolCall, state: CallState, current: _Current | None = None
    ) -> Coroutine[Any, Any, ToolOutcome]:
        """`current` gives the effects of today's host, which judge a call that had to queue."""
        return _Attempt(self, call, state, current).run()

    async def recheck(self, call: ToolCall, value: Any, events: Sequence[Event]) -> Recheck | None:
        if refusal := self.guard.recheck(call, value, events):
            failure = Failure(refusal.code, refusal.message, refusal.help)
            return Recheck(failure, self.placed(call, refusal.events))
        return None

    def placed(self, call: ToolCall, events: Iterable[GuardEvent]) -> list[Event]:
        """The guard's events, with the time, the call and the partition that they are about."""
        now, own = time.time(), {"call_id": call.position}
        if not (call.principal and (partitions := self.guard.partitions(call))):
            return [(now, kind, shared, own) for kind, shared in events]
        owns = {ref: {**own, "partition": it} for ref, it in partitions.items()}
        return [(now, kind, it, owns.get(it.get("memory_ref", ""), own)) for kind, it in events]

    async def has_model(self, agent_ref: Ref) -> bool:
        return self._models is not None and self._models.serves(agent_ref)

    def call_model(
        self, request: ModelRequest, current: _Current | None = None
    ) -> Coroutine[Any, Any, ModelOutcome]:
        if request.wait_seconds:
            return self._after_back_off(request, current)
        if self._models and self._models.serves(request.agent_ref):
            return self._models.call(request)
        return self._model_is_gone(request.agent_ref)

    async def _after_back_off(
        self, request: ModelRequest, current: _Current | None
    ) -> ModelOutcome:
        await asyncio.sleep(request.wait_seconds)
        return await (current() if current else self).call_model(evolve(request, wait_seconds=0))

    async def _model_is_gone(self, agent_ref: Ref) -> ModelOutcome:
        message = f"agent {name_of(agent_ref)} began with a model, and now has none"
        failure = Failure("AgentDecisionRequired", message, "Bind its model again.")
        return ModelOutcome(self.now(), "none", failure=failure)


class _Attempt:
    """One attempt at one tool call."""

    __slots__ = ("_call", "_current", "_effects", "_lingering", "_state")

    def __init__(
        self, effects: LocalEffects, call: ToolCall, state: CallState, current: _Current | None
    ) -> None:
        self._effects = effects
        self._current = current
        self._call = call
        self._state = state
        self._lingering: asyncio.Future[Any] | None = None

    async def run(self, *, is_rejudged: bool = False) -> ToolOutcome:
        """A call that queues for a lock or its handler is not dispatched yet, and has no intent.

        One that a reload has judged again holds its locks, and has traced its earlier attempt.
        """
        earlier, locks = self._state.earlier, self._effects.locks
        attempt = earlier.attempt + 1 if earlier else 1
        asked_at = time.time()
        verdict: _Verdict | None
        verdict = self._effects.guard.admit(self._call, asked_at, attempt)
        if not isinstance(verdict, Permit):
            return self._undispatched(verdict)
        if earlier and (settled := self._revisit(earlier, verdict, is_rejudged=is_rejudged)):
            return settled
        if verdict.authorization.external_write and not self._state.keeps_intents:
            message = f"tool {name_of(verdict.tool.ref)} writes externally, so it needs a journal"
            return self._failed(Refusal("EffectJournalRequired", message, "Pass `--state FILE`."))
        try:
            handler = self._effects.handlers.for_permit(verdict)
        except HandlerFault as fault:
            return self._undispatched(Refusal(fault.code, fault.message, fault.help))
        wanted = () if is_rejudged else locks_of(verdict.tool, verdict.partitions)
        has_locks, slots = locks.take(wanted), handler.slots
        if not has_locks or (slots and slots.locked()):
            verdict = None  # A secret may expire meanwhile, and a long queue must hold no requests.
        if not has_locks:
            await self._wait_for(wanted, asked_at)
        try:
            if slots:
                await slots.acquire()
            try:
                if verdict is None:
                    if self._state.is_halted() and not self._is_in_doubt():
                        raise Halted
                    if self._follow_host():
                        return await self.run(is_rejudged=True)
                    verdict = self._effects.guard.admit(self._call, time.time(), attempt)
                if not isinstance(verdict, Permit):
                    return self._undispatched(verdict)
                return await self._dispatch(handler, verdict, attempt)
            finally:
                if slots:
                    slots.release()
        finally:
            if self._lingering is None:
                locks.release(wanted)
            else:
                self._lingering.add_done_callback(lambda _: locks.release(wanted))

    async def _wait_for(self, wanted: Wanted, since: float) -> None:
        # Halting would hide a write in doubt from the group, which might then fall back.
        is_halted = None if self._is_in_doubt() else self._state.is_halted
        await self._effects.locks.acquire(wanted, is_halted)
        waited_ms = round((time.time() - since) * 1000, 3)
        partition = next((it for (_, it), _ in wanted if it is not None), None)
        self._record_for_tool("memory_lock_waited", waited_ms=waited_ms, partition=partition)

    def _follow_host(self) -> bool:
        """Whether the host was reloaded, so that all must be judged again."""
        before = self._effects
        self._effects = self._current() if self._current else before
        return self._effects is not before

    async def _dispatch(self, handler: Handler, permit: Permit, attempt: int) -> ToolOutcome:
        authorization, effect = permit.authorization, permit.request.get("effect")
        self._record(authorization.events)
        # A session goes on after any failure, so its model could make an action twice.
        writes = authorization.can_write or (
            self._call.in_session and authorization.is_consequential
        )
        if writes:
            events = self._effects.placed(self._call, _dispatched(permit, attempt))
            await self._state.before_write(_intent(permit, attempt), events)
        verdict: Accepted | Refusal
        outcome: WriteStatus
        try:
            reply = await handler.call(permit, self._keep_locks)
        except HandlerFault as fault:
            verdict = Refusal(fault.code, fault.message, fault.help)
            outcome = "unknown" if fault.started else "not_applied"
        except asyncio.CancelledError:
            self._record(uncertain_writes(authorization, self._call.arguments, "cancelled"))
            raise
        else:
            verdict, outcome = judge_reply(permit, self._call.arguments, reply, time.time())
        if effect:
            self._record_for_tool("effect_settled", effect_id=effect["effect_id"], outcome=outcome)
        if isinstance(verdict, Accepted):
            return self._succeeded(verdict)
        written = _WRITTEN[outcome] if writes else "nothing"
        if written != "nothing":
            self._record(uncertain_writes(authorization, self._call.arguments, verdict.code))
        elif verdict.code != "EffectNotApplied" and self._is_in_doubt():
            # An attempt that never ran says nothing about the one before it.
            written = "unknown"
        may_have_acted = outcome == "unknown" and authorization.is_consequential
        return self._failed(verdict, written, may_have_acted=may_have_acted)

    def _revisit(self, earlier: Intent, permit: Permit, *, is_rejudged: bool) -> ToolOutcome | None:
        """Settle a write that was dispatched before, or return None to dispatch it again."""
        authorization = permit.authorization
        if not (earlier.traced or is_rejudged):
            self._record(uncertain_writes(authorization, self._call.arguments, "interrupted"))
        if earlier.resolution:
            return None if is_rejudged else self._resolved(earlier.resolution, permit)
        again = _intent(permit, earlier.attempt)
        if not (earlier.idempotent and again.idempotent):
            return self._failed(outcome_unknown(authorization), "unknown")
        if earlier.request_digest not in (None, again.request_digest):
            message = f"the binding of tool {name_of(permit.tool.ref)} changed during its write"
            help = "Restore it, or record what happened with `touba runs resolve`."
            return self._failed(Refusal("EffectRequestConflict", message, help), "unknown")
        return None

    def _resolved(self, resolution: Resolution, permit: Permit) -> ToolOutcome | None:
        who = resolution.subject_ref
        self._record_for_tool("effect_resolved", outcome=resolution.outcome, subject_ref=who)
        if resolution.outcome == "not_applied":
            return None
        reply = {"value": resolution.value}
        verdict = judge_value(permit.authorization, self._call.arguments, reply, time.time())
        if isinstance(verdict, Accepted):
            return self._succeeded(verdict)
        return self._failed(verdict, "unknown")

    def _undispatched(self, verdict: Refusal | ApprovalNeeded) -> ToolOutcome:
        if isinstance(verdict, ApprovalNeeded):
            try:  # Nobody should be asked about a call that cannot be made.
                self._effects.handlers.check(self._effects.guard.tool(self._call))
            except HandlerFault as fault:
                return self._undispatched(Refusal(fault.code, fault.message, fault.help))
            subject, policies, flow = verdict.subject, verdict.policies, verdict.flow
            return ToolOutcome(time.time(), None, None, subject, policies, flow)
        written: Written = "unknown" if self._is_in_doubt() else "nothing"
        return self._failed(verdict, written, before_dispatch=True)

    def _is_in_doubt(self) -> bool:
        earlier = self._state.earlier
        if earlier is None:
            return False
        return earlier.resolution is None or earlier.resolution.outcome == "applied"

    def _succeeded(self, accepted: Accepted) -> ToolOutcome:
        if accepted.events:
            self._record(accepted.events)
        return ToolOutcome(time.time(), accepted.value)

    def _failed(
        self,
        refusal: Refusal,
        written: Written = "nothing",
        *,
        may_have_acted: bool = False,
        before_dispatch: bool = False,
    ) -> ToolOutcome:
        self._record(refusal.events)
        failure = Failure(
            refusal.code,
            refusal.message,
            refusal.help,
            written,
            refusal.handler_error_code,
            model_message=refusal.model_message if self._call.agent_ref else None,
            may_have_acted=may_have_acted,
            before_dispatch=before_dispatch,
        )
        return ToolOutcome(time.time(), failure=failure)

    def _keep_locks(self, until: asyncio.Future[Any]) -> None:
        self._lingering = until

    def _record(self, events: Iterable[GuardEvent]) -> None:
        for event in self._effects.placed(self._call, events):
            self._state.record(event)

    def _record_for_tool(self, kind: EventKind, **details: object) -> None:
        self._record([(kind, payload(tool_ref=self._call.tool_ref, **details))])


def _dispatched(permit: Permit, attempt: int) -> list[GuardEvent]:
    if not (effect := permit.request.get("effect")):
        return []
    about = {"tool_ref": permit.tool.ref, "effect_id": effect["effect_id"]}
    return [("effect_dispatched", about | {"attempt_index": attempt})]


def _intent(permit: Permit, attempt: int) -> Intent:
    contract, effect = permit.authorization.external_write, permit.request.get("effect", {})
    idempotent = contract is not None and contract.retry_mode == "idempotency_key"
    idempotent = idempotent or isinstance(permit.binding.handler, StoreSpec)
    return Intent(
        permit.tool.ref, attempt, effect.get("effect_id"), effect.get("request_digest"), idempotent
    )
