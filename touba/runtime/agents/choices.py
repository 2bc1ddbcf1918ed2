"""The checks on what an agent chooses, whoever chose it."""

from collections.abc import Awaitable
from typing import Any

from touba.air.capabilities import Catalogue
from touba.air.definitions import Callee
from touba.air.principals import open_parameters, with_pins
from touba.air.refs import name_of
from touba.air.values import Mismatch, TooLarge, weigh
from touba.diagnostics.faults import Fault
from touba.runtime.interpreter.calls import call
from touba.runtime.interpreter.frames import Frame
from touba.runtime.interpreter.sources import Arguments, Sources, TrackedValue
from touba.runtime.interpreter.typed import as_type, within_limits
from touba.trace.events import payload


def checked_choice(
    frame: Frame, capabilities: Catalogue, target_ref: str | None, written: Any, sources: Sources
) -> tuple[Callee, Arguments]:
    """`written` is an object, a list in order, or None to fill each parameter by name."""
    target = capabilities.get(target_ref or "")
    if target is None:
        # The name is not repeated: a model could put anything there.
        message = f"agent {name_of(frame.callee.ref)} chose something that is not in its `uses`"
        raise Fault("AgentCapabilityNotAllowed", message)
    names = [parameter.name for parameter in open_parameters(target)]
    by_name = dict.fromkeys(names, sources)
    if written is None:
        written = {name: frame.values[name] for name in names if name in frame.values}
        by_name = {name: frame.sources_of((name,)) for name in names}
    elif type(written) is list and len(written) == len(names):
        written = dict(zip(names, written, strict=True))
    try:
        weigh(written)
        if type(written) is dict:
            written = with_pins(target, written, frame.run.request.principal)
        values = frame.run.code.validators.for_callee(target)(written)
    except (Mismatch, TooLarge) as problem:
        message = f"the arguments for {name_of(target.ref)} do not fit: {problem}"
        raise Fault("AgentCapabilityArgumentsInvalid", message) from None
    return target, Arguments(values, by_name)


def call_chosen(
    frame: Frame, position: str, target: Callee, arguments: Arguments
) -> Awaitable[TrackedValue]:
    site = frame.run.code.site(frame.callee, target)
    frame.emit("agent_capability_selected", site.selected, {"call_id": position})
    return call(frame, site, position, arguments)


def trace_refusal(frame: Frame, target_ref: str | None, position: str, refusal: Fault) -> None:
    is_declared = target_ref in frame.run.code.program.definitions
    details = payload(
        agent_ref=frame.callee.ref,
        target_ref=target_ref if is_declared else None,
        runtime_error_code=refusal.code,
    )
    frame.emit("agent_decision_refused", details, frame.opening(position, []))


def agent_result(frame: Frame, value: Any) -> Any:
    agent = frame.callee
    if agent.gives is None:
        within_limits(value, None)
        return value
    what = f"the answer of agent {name_of(agent.ref)}"
    return as_type(frame, value, agent.gives, "AgentInterfaceResultTypeMismatch", what)
