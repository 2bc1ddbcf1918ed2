"""Where a run meets human_input: messages, questions and approvals."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any

from attrs import evolve

from touba.air.statements import MAX_APPROVAL_TIMEOUT_MS, ApprovalPolicy
from touba.diagnostics import Span
from touba.diagnostics.faults import Fault, source_of
from touba.dispatch.effects import Decision, PersonRequest
from touba.dispatch.faults import Paused, Stopped
from touba.dispatch.limits import MAX_SHOWN_CHARACTERS
from touba.guard.verdicts import ToolCall
from touba.runtime.interpreter.frames import NOTHING, Arguments, Frame, TrackedValue
from touba.runtime.interpreter.typed import within_limits
from touba.trace.events import iso_time, payload

_NO_AUTHORITY = "HumanApprovalAuthorityRequired"


def show(frame: Frame, position: str, text: str) -> None:
    frame.run.shown_characters += len(text)
    if frame.run.shown_characters > MAX_SHOWN_CHARACTERS:
        raise Fault("ValueSizeLimitExceeded", "the run has shown more than 64 MiB of text")
    ref = f"interaction:{position}"
    frame.branch.messages.append({"interaction_ref": ref, "text": text})
    frame.emit("user_interaction_shown", {"interaction_ref": ref}, {})


def ask(frame: Frame, position: str, prompt: TrackedValue, span: Span) -> TrackedValue:
    decision = _wait(frame, _request(frame, position, "ask", prompt.value, ()), prompt, span)
    return TrackedValue(decision.text or "", frozenset((position,)))


def approve(
    frame: Frame,
    position: str,
    mode: str,
    context: TrackedValue,
    policy: ApprovalPolicy,
    span: Span,
) -> TrackedValue:
    """The `Approval` record, whatever was decided."""
    within_limits(context.value, span)
    request = _request(frame, position, mode, context.value, (policy,))
    decision = _wait(frame, request, context, span)
    sources = frozenset((position,))
    frame.branch.gate = frame.joined(frame.branch.gate | sources)
    approval = {
        "decision": decision.decision,
        "request_id": request.request_id,
        "run_id": frame.run.request.run_id,
        "accepted_at": iso_time(decision.at),
        "subject_ref": _optional(decision.subject_ref),
        "comment": _optional(decision.text),
        "attested_roles": list(decision.roles),
    }
    return TrackedValue(approval, sources)


def approve_tool(
    frame: Frame,
    call: ToolCall,
    round: int,
    policies: Sequence[ApprovalPolicy],
    arguments: Arguments,
    span: Span,
) -> None:
    """Returns only if a person approved this very call."""
    position = f"{call.position}?{round}"
    request = _request(frame, position, "tool_approval", call.arguments, policies)
    shown = TrackedValue(call.arguments, NOTHING.union(*arguments.sources.values()))
    decision = _wait(frame, evolve(request, tool_ref=call.tool_ref), shown, span)
    if decision.decision != "approved":
        raise Stopped(f"human_approval_{decision.decision}")
    details = payload(
        tool_ref=call.tool_ref, request_id=request.request_id, subject_ref=decision.subject_ref
    )
    frame.emit(
        "tool_approval_authorized", details, {"call_id": call.position, "fed_by": [position]}
    )


def with_timeout(policy: ApprovalPolicy, timeout_ms: int) -> ApprovalPolicy:
    if not 1 <= timeout_ms <= MAX_APPROVAL_TIMEOUT_MS:
        message = f"the computed `timeout_ms` is not between 1 and {MAX_APPROVAL_TIMEOUT_MS}"
        raise Fault("InvalidHumanApprovalPolicy", message)
    return evolve(policy, timeout_ms=timeout_ms)


def _request(
    frame: Frame, position: str, mode: Any, context: Any, policies: Sequence[ApprovalPolicy]
) -> PersonRequest:
    run = frame.run
    distinct = " ".join(policy.distinct_from or "" for policy in policies)
    if any(policy.exclude_signers for policy in policies):
        message = "the approval has an `exclude_signers` rule, which Touba cannot enforce"
        raise Fault(_NO_AUTHORITY, message, help="Use `role` or `distinct_from` instead.")
    if "initiator" in distinct and run.request.initiator is None:
        message = "the approver must differ from the initiator, and the run has none"
        raise Fault(_NO_AUTHORITY, message, help="Start the run with `--as NAME`.")
    frame.before_effect("asked", position)
    created_at = run.journal.moment("asked", position)
    timeouts = [policy.timeout_ms for policy in policies if policy.timeout_ms]
    identity = f"{run.interpreter.air_digest} {run.request.run_id} {position}"
    return PersonRequest(
        request_id=f"req-{sha256(identity.encode()).hexdigest()[:12]}",
        position=position,
        kind="input" if mode == "ask" else "approval",
        mode=mode,
        owner_ref=frame.callee.ref,
        context=context,
        created_at=created_at,
        roles=tuple(dict.fromkeys(policy.role for policy in policies if policy.role)),
        excluded_initiator=run.request.initiator if "initiator" in distinct else None,
        excludes_previous_approvers="previous" in distinct,
        expires_at=created_at + min(timeouts) / 1000 if timeouts else None,
    )


def _wait(frame: Frame, request: PersonRequest, shown: TrackedValue, span: Span) -> Decision:
    group = "user_interaction" if request.kind == "input" else "human_approval"
    about = payload(
        caller_ref=frame.callee.ref,
        agent_ref=frame.agent and frame.agent.callee.ref,
        request_id=request.request_id,
    )
    details = payload(
        mode=request.mode,
        roles=request.roles or None,
        tool_ref=request.tool_ref,
        source=source_of(span),
    )
    frame.reach(request.created_at)
    opening = frame.opening(request.position, [shown.sources])
    frame.emit(f"{group}_requested", about | details, opening)
    frame.before_effect("person", request.position)
    decision = frame.run.journal.decision(request)
    if decision is None:
        raise Paused([request])
    frame.reach(decision.at)
    signer = payload(subject_ref=decision.subject_ref, attested_roles=decision.roles or None)
    frame.emit(f"{group}_{decision.decision}", about | signer, {"call_id": request.position})
    return decision


def _optional(text: str | None) -> dict[str, Any]:
    return {"present": False} if text is None else {"present": True, "value": text}
