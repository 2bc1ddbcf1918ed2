"""Where a run meets people: messages, questions and approvals."""

from typing import Any

from attrs import evolve

from touba.air.statements import MAX_APPROVAL_TIMEOUT_MS, ApprovalPolicy
from touba.diagnostics import Span
from touba.diagnostics.faults import Fault
from touba.dispatch.effects import PersonRequest
from touba.dispatch.limits import MAX_SHOWN_CHARACTERS
from touba.dispatch.questions import Ask, Mode
from touba.guard.decisions import Decision
from touba.runtime.interpreter.frames import Frame
from touba.runtime.interpreter.sources import TrackedValue, untrusted
from touba.runtime.interpreter.typed import within_limits
from touba.trace.events import iso_time


def show(frame: Frame, position: str, text: str) -> None:
    frame.run.shown_characters += len(text)
    if frame.run.shown_characters > MAX_SHOWN_CHARACTERS:
        raise Fault("ValueSizeLimitExceeded", "the run has shown more than 64 MiB of text")
    ref = f"interaction:{position}"
    frame.branch.messages.append({"interaction_ref": ref, "text": text})
    frame.emit("user_interaction_shown", {"interaction_ref": ref}, {})


async def ask(frame: Frame, position: str, prompt: TrackedValue, span: Span) -> TrackedValue:
    _, decision = await _put_to_a_person(frame, position, "ask", prompt, (), span)
    label = untrusted([frame.callee.ref] if frame.run.has_labels else [])
    return TrackedValue(decision.text or "", label | {position})


async def approve(
    frame: Frame,
    position: str,
    mode: Mode,
    context: TrackedValue,
    policy: ApprovalPolicy,
    span: Span,
) -> tuple[TrackedValue, Decision]:
    """The `Approval` record, whatever was decided."""
    within_limits(context.value, span)
    request, decision = await _put_to_a_person(frame, position, mode, context, (policy,), span)
    sources = frozenset((position,))
    frame.pass_gate(sources)
    approval = {
        "decision": decision.decision,
        "request_id": request.request_id,
        "run_id": frame.run.request.run_id,
        "accepted_at": iso_time(decision.at),
        "subject_ref": _optional(decision.subject_ref),
        "comment": _optional(decision.text),
        "attested_roles": list(decision.roles),
    }
    return TrackedValue(approval, sources), decision


def with_timeout(policy: ApprovalPolicy, timeout_ms: int) -> ApprovalPolicy:
    if not 1 <= timeout_ms <= MAX_APPROVAL_TIMEOUT_MS:
        message = f"the computed `timeout_ms` is not between 1 and {MAX_APPROVAL_TIMEOUT_MS}"
        raise Fault("InvalidHumanApprovalPolicy", message)
    return evolve(policy, timeout_ms=timeout_ms)


async def _put_to_a_person(
    frame: Frame,
    position: str,
    mode: Mode,
    shown: TrackedValue,
    policies: tuple[ApprovalPolicy, ...],
    span: Span,
) -> tuple[PersonRequest, Decision]:
    opening = frame.opening(position, [shown.sources])
    caller, agent = frame.callee.ref, frame.agent_ref
    ask = Ask(position, mode, shown.value, policies, caller, agent, span, opening)
    return await frame.run.dispatcher.questions.ask(frame.branch, ask)


def _optional(text: str | None) -> dict[str, Any]:
    return {"present": False} if text is None else {"present": True, "value": text}
