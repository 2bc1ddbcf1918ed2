"""What a model may be told of a call that failed, and whether its agent can go on."""

from touba.air.definitions import Agent
from touba.air.refs import name_of
from touba.diagnostics.faults import Failure, Fault
from touba.dispatch.budget import LIMIT_OF_CODE
from touba.dispatch.faults import ReplayRefused, Stopped
from touba.guard.replies import screened

_SPENT = {*LIMIT_OF_CODE, "LoopIterationLimitExceeded"}
_DECISIONS = {"human_approval_rejected": "rejected", "human_approval_expired": "expired"}
_WITHOUT_COMMENT = {
    "human_approval_rejected": "A person rejected this call, so it was not made.",
    "human_approval_expired": "Nobody approved this call in time, so it was not made.",
}
_ADVICE = "To tell the model and go on, add `on failure {}` with `continue` to agent {}."


def setbacks_of(ending: Fault | Stopped) -> tuple[str, ...]:
    """The clauses that let an agent continue after it."""
    if ending.may_have_acted:
        return ()
    if isinstance(ending, Stopped):
        return (_DECISIONS[ending.reason],) if ending.reason in _DECISIONS else ()
    is_final = ending.written != "nothing" or ending.code in _SPENT
    if is_final or ending.family == "provider" or isinstance(ending, ReplayRefused):
        return ()
    # A receipt of `not_applied` is how a handler with an effect contract reports its error.
    return (ending.family, "handler") if ending.code == "EffectNotApplied" else (ending.family,)


def as_heard(ending: Fault | Stopped) -> Failure:
    if isinstance(ending, Stopped):
        plain = _WITHOUT_COMMENT.get(ending.reason, "The program stopped this call.")
        return Failure(ending.reason, screened(ending.comment, ()) or plain)
    # Our own words about a handler may name its files, which are nothing to a model.
    is_handlers = ending.family == "handler" or ending.model_message is not None
    plain = f"The call failed with {ending.code}." if is_handlers else ending.message
    return Failure(ending.code, screened(ending.model_message, ()) or plain)


def advise(fault: Fault, agent: Agent) -> None:
    """Name the clause, for the innermost agent that lacks it."""
    if "`on failure " not in (fault.help or ""):
        advice = _ADVICE.format(fault.family, name_of(agent.ref))
        fault.help = f"{fault.help} {advice}" if fault.help else advice
