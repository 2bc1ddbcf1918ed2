"""How a session's call ended, as its caller is told."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from attrs import evolve

from touba.diagnostics.faults import Failure, Fault
from touba.dispatch.effects import PersonRequest
from touba.documents.leaks import holds_any
from touba.runtime.agents.setbacks import as_heard
from touba.runtime.entry import pending_reason
from touba.runtime.outcome import Status
from touba.trace.events import Event


class Ending(NamedTuple):
    value: Any = None
    failure: Failure | None = None
    shown: tuple[str, ...] = ()
    """The sources of what the model is told. A constant, or a call that is not over, has none."""
    pending: tuple[PersonRequest, ...] = ()
    is_final: bool = False
    """Making it again could do its work twice."""

    @property
    def status_and_reason(self) -> tuple[Status, str]:
        if self.pending:
            return "stopped", pending_reason(self.pending)
        if self.failure:  # A code is in capitals, and the reason for a stop is not.
            return "stopped" if self.failure.code.islower() else "failure", self.failure.code
        return "success", "completed"


def for_caller(fault: Fault, secrets: Sequence[str]) -> Failure:
    """Its message is fit for a model, and its help is for the programmer."""
    if holds_any(fault.message, secrets):
        return Failure(fault.code, "its text holds a secret, so it is not shown")
    heard = as_heard(fault)
    is_told = heard.message == fault.message or fault.code == "ProgramFailed"
    detail = [] if is_told else [f"{fault.message[:1].upper()}{fault.message[1:]}."]
    return evolve(heard, help=" ".join([*detail, *filter(None, [fault.help])]) or None)


class EventsWhenRead(Sequence[Event]):
    """So that a call costs the same however long the session's trace has become."""

    def __init__(self, first: Event, read: Callable[[], list[Event]]) -> None:
        self._first = first
        self._read = read

    @cached_property
    def _events(self) -> list[Event]:
        return self._read()

    def __len__(self) -> int:
        return len(self._events)

    def __getitem__(self, index: Any) -> Any:
        return self._first if index == 0 else self._events[index]

    def __bool__(self) -> bool:
        return True
