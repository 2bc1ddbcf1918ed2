"""Checks on the few values whose types the compiler could not settle."""

from typing import Any

from touba.air.definitions import Callee, Tool
from touba.air.refs import TypeRef, name_of
from touba.air.values import Mismatch, TooLarge, weigh
from touba.diagnostics import Span
from touba.diagnostics.faults import Fault
from touba.runtime.interpreter.frames import Frame
from touba.runtime.interpreter.sources import Arguments


def within_limits(value: Any, span: Span | None) -> int:
    """The approximate size of a value that is about to leave the interpreter."""
    try:
        return weigh(value)
    except TooLarge as limit:
        raise Fault("ValueSizeLimitExceeded", str(limit), span=span) from None


def as_type(frame: Frame, value: Any, type_ref: TypeRef, code: str, what: str) -> Any:
    within_limits(value, None)
    try:
        return frame.run.code.validators.for_type(type_ref)(value)
    except Mismatch as mismatch:
        raise Fault(code, f"{what} has the wrong type: {mismatch}") from None


def same_named(frame: Frame, target: Callee) -> Arguments:
    """For a bare call or a fallback. A parameter with no such value stays unset."""
    arguments = Arguments({}, {})
    for parameter in target.takes:
        if (name := parameter.name) in frame.values:
            value = frame.values[name]
            arguments.sources[name] = frame.sources_of((name,))  # They may fail the check.
            if not isinstance(target, Tool):  # The guard checks a tool's.
                what = f"the `{name}` passed to {name_of(target.ref)}"
                value = as_type(frame, value, parameter.type, "RuntimeFailure", what)
            arguments.values[name] = value
    return arguments
