"""What is known of a stored run.

Temporal's histories hold these as JSON, so a field is never renamed and a new one has a default.
"""

from typing import Generic, Literal, NamedTuple, TypeVar

from attrs import Factory, frozen

from touba.air.refs import Ref
from touba.dispatch.effects import PersonRequest, Resolution
from touba.guard.decisions import Decision

T = TypeVar("T")

RunState = Literal[
    "queued",
    "running",
    "interrupted",
    "waiting",
    "idle",
    "in_doubt",
    "refused",
    "cancelled",
    "success",
    "failure",
    "stopped",
]
FINISHED: tuple[RunState, ...] = ("success", "failure", "stopped")


@frozen
class RunSummary:
    run_id: str
    entry_ref: Ref
    state: RunState
    started_at: float
    reason: str | None = None
    """The reason of its latest outcome."""
    principal: dict[str, str] = Factory(dict)
    initiator: str | None = None
    trigger_ref: Ref | None = None


@frozen
class Question:
    """A request to a person, and what became of it."""

    request: PersonRequest
    decision: Decision | None = None


@frozen
class UncertainWrite:
    """A write that was dispatched, and whose outcome is not recorded."""

    call_id: str
    tool_ref: Ref
    attempt: int = 1
    effect_id: str | None = None
    resolution: Resolution | None = None


@frozen
class RunDetails:
    summary: RunSummary
    initiator: str | None = None
    questions: tuple[Question, ...] = ()
    """In the order in which they were asked."""
    doubts: tuple[UncertainWrite, ...] = ()


@frozen
class RunQuery:
    state: RunState | None = None
    principal: dict[str, str] = Factory(dict)
    """A run must be for every key of it."""
    limit: int | None = None
    after: str | None = None
    """The `next` of an earlier page."""

    def matches(self, run: RunSummary) -> bool:
        return self.state in (None, run.state) and self.principal.items() <= run.principal.items()


@frozen
class Page(Generic[T]):
    items: list[T]
    next: str | None = None


class RunQuestion(NamedTuple):
    run: RunSummary
    question: Question


class Submitted(NamedTuple):
    is_new: bool
    state: RunState


class ErasedRuns(NamedTuple):
    erased: list[str]
    kept: list[str]
    """Those that Temporal holds."""
