"""What a run asks of the outside world, and what it gets back.

Journals and Temporal histories store these as JSON, so a field is never renamed or removed, and
a new one has a default. Those that every call makes are not frozen, which is slow to build.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, Literal, TypeVar

import attrs
import orjson
from attrs import Factory, define, frozen

from touba.air.refs import Ref
from touba.air.statements import ApprovalPolicy
from touba.diagnostics import ToubaError
from touba.diagnostics.faults import Failure
from touba.documents.shapes import Shapes
from touba.guard.calls import Flow
from touba.guard.decisions import Terms

T = TypeVar("T")


@define
class ToolOutcome:
    """A value, or a failure, or else the approval that the call needs first."""

    ended_at: float
    value: Any = None
    failure: Failure | None = None
    approval_subject: str | None = None
    approval_policies: tuple[ApprovalPolicy, ...] = ()
    approval_flow: Flow | None = None


@frozen
class Recheck:
    """Why a recorded read may not be used again."""

    failure: Failure
    events: Any


@frozen
class Resolution:
    """What an operator found to have really happened."""

    outcome: Literal["applied", "not_applied"]
    value: Any = None
    subject_ref: str | None = None


@frozen
class Intent:
    """A call that can write is about to be dispatched."""

    tool_ref: Ref
    attempt: int = 1
    effect_id: str | None = None
    request_digest: str | None = None
    idempotent: bool = False
    traced: bool = False
    """Whether the trace already says that this attempt's outcome is unknown."""
    resolution: Resolution | None = None


@define
class Action:
    """One thing that a model chose. Nothing in it is believed until it is checked."""

    kind: Literal["call", "answer", "review", "give_up", "malformed"]
    target_ref: str | None = None
    value: Any = None
    """The arguments (None to fill them by name), the answer, or the review's prompt."""
    problem: Failure | None = None
    """Why a malformed action could not be read."""
    id: str | None = None
    """The provider's own name for it."""


@define
class Observation:
    """What the model is told about one action."""

    action: Action
    value: Any = None
    refusal: Failure | None = None


@define
class Turn:
    observations: tuple[Observation, ...]
    provider_state: Any = None


@define
class ModelRequest:
    run_id: str
    position: str
    agent_ref: Ref
    agent_position: str
    inputs: dict[str, Any]
    turns: Sequence[Turn]
    """It may grow once this request has been answered."""
    step_index: int
    final: bool
    """The agent's steps are spent, so only an answer will do."""
    attempt: int
    wait_seconds: float
    """Back-off to observe before this attempt."""
    cursor: int
    """How many model calls this agent has started in the run, for a script to index by."""


@define
class ModelOutcome:
    ended_at: float
    provider: str
    model: str | None = None
    duration_ms: float = 0
    input_tokens: int = 0
    output_tokens: int = 0
    actions: tuple[Action, ...] = ()
    provider_state: Any = None
    """Whatever the provider needs in order to repeat this reply in later requests."""
    failure: Failure | None = None
    retry_in_seconds: float | None = None
    """Set when the failure is worth another attempt."""


@frozen
class PersonRequest:
    request_id: str
    position: str
    kind: Literal["approval", "input"]
    mode: Literal["required_approval", "agent_review", "tool_approval", "ask"]
    owner_ref: Ref
    context: Any
    """What the person is shown: the context, the tool's arguments, or the prompt."""
    created_at: float
    tool_ref: Ref | None = None
    roles: tuple[str, ...] = ()
    excluded_initiator: str | None = None
    excludes_previous_approvers: bool = False
    expires_at: float | None = None
    untrusted: dict[str, tuple[Ref, ...]] = Factory(dict)
    """The sources of each protected argument that the guard would refuse."""
    untrusted_decision: tuple[Ref, ...] = ()

    @property
    def terms(self) -> Terms:
        return Terms(
            self.roles, self.excluded_initiator, self.excludes_previous_approvers, self.expires_at
        )


_shapes = Shapes(stricter={(ModelRequest, "turns"): tuple[Turn, ...]})


def to_json(value: Any) -> bytes:
    return orjson.dumps(value, default=_fields)


def from_json(shape: type[T], value: Any) -> T:
    """`value` is parsed JSON."""
    decoded, _ = _shapes.decode(shape, value)
    if decoded is None:
        help = "It is damaged, or a later version of Touba wrote it."
        raise ToubaError("JournalInvalid", "a stored run cannot be read", help=help)
    return decoded


def _fields(value: Any) -> dict[str, Any]:
    return {name: getattr(value, name) for name in _field_names(value.__class__)}


@cache
def _field_names(cls: Any) -> tuple[str, ...]:
    if not attrs.has(cls):
        raise TypeError(cls.__name__)
    return tuple(attrs.fields_dict(cls))
