"""A run's requests to people, and the wait for what they decide."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any, Literal, NamedTuple

from touba.air.refs import Ref
from touba.air.statements import ApprovalPolicy
from touba.diagnostics import Span
from touba.diagnostics.faults import Fault, source_of
from touba.dispatch.branch import Branch
from touba.dispatch.effects import PersonRequest
from touba.dispatch.faults import Paused
from touba.guard.calls import Approval, Flow
from touba.guard.decisions import Decision, excludes, terms_of
from touba.trace.events import EventKind, payload

_NO_AUTHORITY = "HumanApprovalAuthorityRequired"
_REQUESTED: dict[str, EventKind] = {
    "approval": "human_approval_requested",
    "input": "user_interaction_requested",
}
_DECIDED: dict[str, EventKind] = {
    "approved": "human_approval_approved",
    "rejected": "human_approval_rejected",
    "expired": "human_approval_expired",
    "answered": "user_interaction_answered",
}

Mode = Literal["required_approval", "agent_review", "tool_approval", "ask"]


class Ask(NamedTuple):
    """What is put to a person, and by whom."""

    position: str
    mode: Mode
    context: Any
    policies: Sequence[ApprovalPolicy]
    caller_ref: Ref
    agent_ref: Ref | None
    span: Span
    opening: Mapping[str, Any]
    """The keys that place it in the trace's tree of calls."""
    tool_ref: Ref | None = None
    flow: Flow | None = None


class Questions:
    def __init__(self, air_digest: str, run_id: str, initiator: str | None) -> None:
        self._air_digest = air_digest
        self._run_id = run_id
        self._initiator = initiator
        self._approvals: list[Decision] = []

    async def ask(self, branch: Branch, ask: Ask) -> tuple[PersonRequest, Decision]:
        """Raises Paused until someone has decided."""
        request = self._request(branch, ask)
        about = payload(
            caller_ref=ask.caller_ref, agent_ref=ask.agent_ref, request_id=request.request_id
        )
        details = payload(
            mode=ask.mode,
            roles=request.roles or None,
            tool_ref=ask.tool_ref,
            source=source_of(ask.span),
            untrusted=request.untrusted or None,
            untrusted_decision=request.untrusted_decision or None,
        )
        own = {"call_id": ask.position}
        branch.reach(request.created_at)
        branch.emit(_REQUESTED[request.kind], about | details, {**ask.opening, **own})
        if request.kind == "approval":
            pause = {"mode": ask.mode, "approval_ref": request.request_id}
            branch.emit("human_approval_paused", about | pause, own)
        branch.before_effect("person", ask.position)
        decision = await branch.journal.decision(request)
        if decision is None:
            raise Paused([request])
        branch.reach(decision.at)
        signer = payload(subject_ref=decision.subject_ref, attested_roles=decision.roles or None)
        branch.emit(_DECIDED[decision.decision], about | signer, own)
        if decision.decision == "approved":
            self._approvals.append(decision)
        return request, decision

    def for_guard(self, request: PersonRequest, decision: Decision) -> Approval:
        earlier = self._approvals if request.excludes_previous_approvers else ()
        signers = dict.fromkeys(it.subject_ref for it in earlier if it.at < decision.at)
        return Approval(decision, request.created_at, self._initiator, tuple(signers))

    def _request(self, branch: Branch, ask: Ask) -> PersonRequest:
        if any(policy.exclude_signers for policy in ask.policies):
            message = "the approval has an `exclude_signers` rule, which Touba cannot enforce"
            raise Fault(_NO_AUTHORITY, message, help="Use `role` or `distinct_from` instead.")
        if excludes(ask.policies, "initiator") and self._initiator is None:
            message = "the approver must differ from the initiator, and the run has none"
            raise Fault(_NO_AUTHORITY, message, help="Start the run with `--as NAME`.")
        branch.before_effect("asked", ask.position)
        created_at = branch.journal.moment("asked", ask.position)
        identity = f"{self._air_digest} {self._run_id} {ask.position}"
        return PersonRequest(
            request_id=f"req-{sha256(identity.encode()).hexdigest()[:12]}",
            position=ask.position,
            kind="input" if ask.mode == "ask" else "approval",
            mode=ask.mode,
            owner_ref=ask.caller_ref,
            context=ask.context,
            created_at=created_at,
            tool_ref=ask.tool_ref,
            untrusted=ask.flow.arguments if ask.flow else {},
            untrusted_decision=ask.flow.decision if ask.flow else (),
            **terms_of(ask.policies, self._initiator, created_at)._asdict(),
        )
