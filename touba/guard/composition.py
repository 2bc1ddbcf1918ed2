"""Who may call whom, judged at the call: `uses` and `callable_by`."""

from touba.air.definitions import Agent, Callee, Function, Skill
from touba.air.refs import kind_of, name_of
from touba.guard.verdicts import Refusal
from touba.trace.events import payload


def refuse_call(caller: Callee | None, target: Callee) -> Refusal | None:
    """`caller` is None for the entry of a run."""
    if isinstance(target, Agent) and (reason := _not_admitted(caller, target)):
        return _unauthorized(caller, target, reason)
    if caller is None or target.ref in getattr(caller, "uses", ()):
        return None
    if isinstance(target, Function) and not isinstance(caller, Agent):
        return None
    chosen = isinstance(caller, Agent)
    return Refusal(
        "AgentCapabilityNotAllowed" if chosen else "CompositionCapabilityNotAllowed",
        f"{_named(caller)} does not list {_named(target)} in its `uses`",
        f"In the source, add `uses {name_of(target.ref)}` to {_named(caller)}.",
    )


def _not_admitted(caller: Callee | None, agent: Agent) -> str | None:
    if caller is None:
        return "missing_caller_ref"
    if isinstance(caller, Skill | Function):
        return "invalid_caller_kind"
    return None if caller.ref in agent.callable_by else "caller_not_allowed"


def _unauthorized(caller: Callee | None, agent: Agent, reason: str) -> Refusal:
    if caller and reason == "caller_not_allowed":
        help = f"In the source, add `callable_by {_named(caller)}` to {_named(agent)}."
    else:
        help = "Call it from a strategy that its `callable_by` names."
    who = _named(caller) if caller else "the host"
    details = payload(caller_ref=caller and caller.ref, target_ref=agent.ref, reason=reason)
    return Refusal(
        "UnauthorizedAgentInvocation",
        f"{who} may not call {_named(agent)}",
        help,
        (("agent_invocation_refused", details),),
    )


def _named(callee: Callee) -> str:
    return f"{kind_of(callee.ref)} {name_of(callee.ref)}"
