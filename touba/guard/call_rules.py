"""The rules that depend on one call: its principal, its untrusted data and its approval."""

from typing import Any

from touba.air.labels import UNTRUSTED
from touba.air.refs import name_of
from touba.air.statements import ApprovalPolicy
from touba.guard import events
from touba.guard.authorization import Authorization
from touba.guard.calls import Approval, Flow, ToolCall
from touba.guard.decisions import excludes, objection, terms_of
from touba.guard.verdicts import Refusal


def refuse_principal(authorization: Authorization, call: ToolCall) -> Refusal | None:
    tool = authorization.facts.tool
    for key in authorization.principal_keys:
        if not call.principal.get(key):
            message = f"tool {name_of(tool.ref)} needs to know which {key} the run is for"
            help = f"Start the run with `--for {key}=ID`, or `principal=` in Python."
            return _principal_refusal(authorization, "PrincipalMissing", key, message, help)
    for pin in tool.pins:
        if call.arguments.get(pin.parameter) != call.principal[pin.key]:
            message = f"`{pin.parameter}` of tool {name_of(tool.ref)} is not the run's {pin.key}"
            help = "Leave the argument out. It is filled from the run's principal."
            return _principal_refusal(authorization, "PrincipalMismatch", pin.key, message, help)
    return None


def _principal_refusal(
    authorization: Authorization, code: str, key: str, message: str, help: str
) -> Refusal:
    details = {**events.about_tool(authorization.facts), "key": key, "runtime_error_code": code}
    return Refusal(code, message, help, (("principal_refused", details),))


def refuse_write_past_doubt(authorization: Authorization, call: ToolCall) -> Refusal | None:
    acts = authorization.can_write or authorization.is_consequential
    if not acts or call.position in call.writes_in_doubt:
        return None
    tool = name_of(authorization.facts.tool.ref)
    return Refusal(
        "SessionWriteInDoubt",
        f"tool {tool} is refused, because nobody knows whether an earlier write happened",
        "Repeat that call if its tool is idempotent. Otherwise look in the backend, and record "
        "what you find with `touba runs resolve`.",
    )


def forbidden_flow(authorization: Authorization, call: ToolCall) -> Flow | None:
    """The part of a call's untrusted data that its tool is protected from."""
    protected = authorization.protected
    if call.flow is None or not (protected.parameters or protected.decision):
        return None
    arguments = {
        name: sources
        for name, sources in call.flow.arguments.items()
        if name in protected.parameters and not (name in protected.known and name in call.known)
    }
    decision = call.flow.decision if protected.decision else ()
    return Flow(arguments, decision) if arguments or decision else None


def refuse_flow(authorization: Authorization, flow: Flow) -> Refusal:
    tool = name_of(authorization.facts.tool.ref)
    name, sources = next(iter(flow.arguments.items()), (None, flow.decision))
    what = f"the `{name}` of tool {tool}" if name else f"the decision to call tool {tool}"
    return Refusal(
        "UntrustedFlowRefused",
        f"{what} comes from untrusted data, by way of {', '.join(map(name_of, sources))}",
        f"To let a person decide, give {tool} a `human.approve` with `when untrusted`. Or pass the "
        "value through a check that `endorses` it, or keep it in a memory that is `untrusted`.",
        (events.flow_refused(authorization.facts, flow),),
    )


def tool_asks(
    authorization: Authorization, call: ToolCall, arguments: dict[str, Any], flow: Flow | None
) -> bool:
    """Whether the tool's own `human.approve` applies to this call."""
    if authorization.facts.tool.approval is None:
        return False
    if authorization.approval_when is None or call.was_rejected:
        return True
    try:
        return authorization.approval_when({UNTRUSTED: flow is not None, **arguments}) is not False
    except Exception:
        return True


def refuse_approval(
    authorization: Authorization, policies: tuple[ApprovalPolicy, ...], approval: Approval
) -> Refusal | None:
    """Whatever kept the decision has checked it too, but the guard does not rely on that."""
    what = f"the approval of tool {name_of(authorization.facts.tool.ref)}"
    is_anonymous = excludes(policies, "initiator") and not approval.initiator
    if is_anonymous or not approval.decision.subject_ref:
        message = f"{what} does not name its signer, or the run's initiator"
        return Refusal("HumanApprovalAuthorityRequired", message, "Name each with `--as NAME`.")
    terms = terms_of(policies, approval.initiator, approval.asked_at)
    found = objection(terms, approval.decision, approval.earlier_approvers)
    return found and Refusal(found.code, f"{what} {found.problem}", found.help)
