"""The effects of this process: each tool call goes guard, locks, handler, guard."""

import asyncio
import time
from collections.abc import Iterable
from typing import Any

from touba.air.refs import Ref, name_of
from touba.diagnostics.faults import Failure, Written
from touba.dispatch.effects import Intent, ModelOutcome, ModelRequest, Resolution, ToolOutcome
from touba.dispatch.faults import Halted
from touba.dispatch.locks import MemoryLocks
from touba.dispatch.ports import CallState, Handler, HandlerFault, Handlers, Models
from touba.guard.admission import Guard
from touba.guard.memory import uncertain_writes
from touba.guard.replies import Accepted, WriteStatus, judge_reply, judge_value, outcome_unknown
from touba.guard.verdicts import ApprovalNeeded, GuardEvent, Permit, Refusal, ToolCall
from touba.trace.events import Event, payload

_WRITTEN: dict[WriteStatus, Written] = {
    "applied": "applied",
    "not_applied": "nothing",
    "unknown": "unknown",
}


class LocalEffects:
    """One per Runtime or Temporal worker, so that its locks span all of its runs."""

    def __init__(self, guard: Guard, handlers: Handlers, models: Models | None = None) -> None:
        self.guard = guard
        self.handlers = handlers
        self.locks = MemoryLocks()
        self._models = models

    def now(self) -> float:
        return time.time()

    async def call_tool(self, call: ToolCall, log: list[Event], state: CallState) -> ToolOutcome:
        return await _Dispatch(self, call, log, state).run()

    async def has_model(self, agent_ref: Ref) -> bool:
        return self._models is not None and self._models.serves(agent_ref)

    async def call_model(self, request: ModelRequest) -> ModelOutcome:
        if self._models and self._models.serves(request.agent_ref):
            return await self._models.call(request)
        message = f"agent {name_of(request.agent_ref)} began with a model, and now has none"
        failure = Failure("AgentDecisionRequired", message, "Bind its model again.")
        return ModelOutcome(self.now(), "none", failure=failure)


class _Dispatch:
    """One tool call on its way through the effects."""

    __slots__ = ("_call", "_effects", "_lingering", "_log", "_own", "_state")

    def __init__(
        self, effects: LocalEffects, call: ToolCall, log: list[Event], state: CallState
    ) -> None:
        self._effects = effects
        self._call = call
        self._log = log
        self._state = state
        self._own = {"call_id": call.position}
        self._lingering: asyncio.Future[Any] | None = None

    async def run(self) -> ToolOutcome:
        earlier = self._state.earlier
        attempt = earlier.attempt + 1 if earlier else 1
        asked_at = time.time()
        permit = self._effects.guard.admit(self._call, asked_at, attempt)
        if not isinstance(permit, Permit):
            return self._turned_away(permit)
        if earlier and (settled := self._revisit(earlier, permit)):
            return settled
        authorization, locks = permit.authorization, self._effects.locks
        if authorization.external_write and not self._state.keeps_intents:
            message = f"tool {name_of(permit.tool.ref)} writes externally, so it needs a journal"
            return self._failed(Refusal("EffectJournalRequired", message, "Pass `--state FILE`."))
        # Halting would hide a write in doubt from the group, which might then fall back.
        is_halted = None if self._is_in_doubt() else self._state.is_halted
        waited = await locks.acquire(authorization.locks, is_halted)
        try:
            if waited:
                waited_ms = round((time.time() - asked_at) * 1000, 3)
                self._note_tool("memory_lock_waited", waited_ms=waited_ms)
            return await self._take_turn(permit, attempt, waited)
        finally:
            if self._lingering is None:
                locks.release(authorization.locks)
            else:
                self._lingering.add_done_callback(lambda _: locks.release(authorization.locks))

    async def _take_turn(self, permit: Permit, attempt: int, waited: bool) -> ToolOutcome:
        """A call that queues for its handler is not dispatched yet, and has no intent."""
        try:
            handler = self._effects.handlers.for_permit(permit)
        except HandlerFault as fault:
            return self._turned_away(Refusal(fault.code, fault.message, fault.help))
        slots = handler.slots
        if slots is not None:
            waited = waited or slots.locked()
            await slots.acquire()
        try:
            if waited:
                if self._state.is_halted() and not self._is_in_doubt():
                    raise Halted
                # A secret may have expired in the meantime.
                again = self._effects.guard.admit(self._call, time.time(), attempt)
                if not isinstance(again, Permit):
                    return self._turned_away(again)
                permit = again
            return await self._dispatch(handler, permit, attempt)
        finally:
            if slots is not None:
                slots.release()

    async def _dispatch(self, handler: Handler, permit: Permit, attempt: int) -> ToolOutcome:
        authorization, effect = permit.authorization, permit.request.get("effect")
        self._note(authorization.events)
        undispatched = len(self._log)
        if effect:
            self._note_tool(
                "effect_dispatched", effect_id=effect["effect_id"], attempt_index=attempt
            )
        if authorization.can_write:
            try:
                self._state.before_write(_intent(permit, attempt))
            except BaseException:
                del self._log[undispatched:]
                raise
        verdict: Accepted | Refusal
        outcome: WriteStatus
        try:
            reply = await handler.call(permit, self._keep_locks)
        except HandlerFault as fault:
            verdict = Refusal(fault.code, fault.message, fault.help)
            outcome = "unknown" if fault.started else "not_applied"
        except asyncio.CancelledError:
            self._note(uncertain_writes(authorization, self._call.arguments, "cancelled"))
            raise
        else:
            verdict, outcome = judge_reply(permit, self._call.arguments, reply, time.time())
        if effect:
            self._note_tool("effect_settled", effect_id=effect["effect_id"], outcome=outcome)
        if isinstance(verdict, Accepted):
            return self._succeeded(verdict)
        written = _WRITTEN[outcome] if authorization.can_write else "nothing"
        if written != "nothing":
            self._note(uncertain_writes(authorization, self._call.arguments, verdict.code))
        elif verdict.code != "EffectNotApplied" and self._is_in_doubt():
            # An attempt that never ran says nothing about the one before it.
            written = "unknown"
        return self._failed(verdict, written)

    def _revisit(self, earlier: Intent, permit: Permit) -> ToolOutcome | None:
        """Settle a write that was dispatched before, or return None to dispatch it again."""
        authorization = permit.authorization
        if not earlier.traced:
            self._note(uncertain_writes(authorization, self._call.arguments, "interrupted"))
        if earlier.resolution:
            return self._resolved(earlier.resolution, permit)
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
        self._note_tool("effect_resolved", outcome=resolution.outcome, subject_ref=who)
        if resolution.outcome == "not_applied":
            return None
        reply = {"value": resolution.value}
        verdict = judge_value(permit.authorization, self._call.arguments, reply, time.time())
        if isinstance(verdict, Accepted):
            return self._succeeded(verdict)
        return self._failed(verdict, "unknown")

    def _turned_away(self, verdict: Refusal | ApprovalNeeded) -> ToolOutcome:
        if isinstance(verdict, ApprovalNeeded):
            return ToolOutcome(time.time(), None, None, verdict.subject, verdict.policies)
        return self._failed(verdict, "unknown" if self._is_in_doubt() else "nothing")

    def _is_in_doubt(self) -> bool:
        earlier = self._state.earlier
        if earlier is None:
            return False
        return earlier.resolution is None or earlier.resolution.outcome == "applied"

    def _succeeded(self, accepted: Accepted) -> ToolOutcome:
        if accepted.events:
            self._note(accepted.events)
        return ToolOutcome(time.time(), accepted.value)

    def _failed(self, refusal: Refusal, written: Written = "nothing") -> ToolOutcome:
        self._note(refusal.events)
        failure = Failure(
            refusal.code, refusal.message, refusal.help, written, refusal.handler_error_code
        )
        return ToolOutcome(time.time(), failure=failure)

    def _keep_locks(self, until: asyncio.Future[Any]) -> None:
        self._lingering = until

    def _note(self, events: Iterable[GuardEvent]) -> None:
        now = time.time()
        for kind, shared in events:
            self._log.append((now, kind, shared, self._own))

    def _note_tool(self, kind: str, **details: object) -> None:
        self._note([(kind, payload(tool_ref=self._call.tool_ref, **details))])


def _intent(permit: Permit, attempt: int) -> Intent:
    contract, effect = permit.authorization.external_write, permit.request.get("effect", {})
    idempotent = contract is not None and contract.retry_mode == "idempotency_key"
    return Intent(
        permit.tool.ref, attempt, effect.get("effect_id"), effect.get("request_digest"), idempotent
    )
