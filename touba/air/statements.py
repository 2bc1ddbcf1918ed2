"""Statement nodes."""

from __future__ import annotations

from typing import Literal, TypeAlias

from attrs import field, frozen

from touba.air.expressions import Expression, Member, Named
from touba.air.refs import EXTENSION, Ref, TypeRef
from touba.diagnostics import Span

DistinctFrom = Literal["initiator", "previous", "initiator_and_previous"]
MAX_APPROVAL_TIMEOUT_MS = 2_592_000_000


@frozen
class Bind:
    name: str
    type: TypeRef
    value: Expression
    span: Span = field(eq=False)


@frozen
class Call:
    target: Ref
    arguments: tuple[Named, ...]
    into: str | None
    span: Span = field(eq=False)

    @property
    def is_bare(self) -> bool:
        """A bare call takes each argument from the caller's value of the same name."""
        return not self.arguments and self.into is None


@frozen
class Parallel:
    target: Ref
    item: str
    items: Expression
    arguments: tuple[Named, ...]
    max_concurrency: int
    max_items: int
    into: str
    span: Span = field(eq=False)


@frozen
class Give:
    value: Expression | None
    span: Span = field(eq=False)


@frozen
class Stop:
    span: Span = field(eq=False)


@frozen
class Fail:
    message: Expression
    span: Span = field(eq=False)


@frozen
class Branch:
    """`if condition`, or `if present condition as NAME` when `present_as` is set."""

    condition: Expression
    present_as: str | None
    body: Block
    span: Span = field(eq=False)


@frozen
class If:
    branches: tuple[Branch, ...]
    otherwise: Block
    """Empty when there is no `else`."""
    span: Span = field(eq=False)


@frozen
class Case:
    member: Member
    body: Block


@frozen
class Match:
    subject: Expression
    cases: tuple[Case, ...]
    span: Span = field(eq=False)
    otherwise: Block = field(default=(), metadata=EXTENSION)


@frozen
class For:
    name: str
    items: Expression
    body: Block
    span: Span = field(eq=False)


@frozen
class While:
    condition: Expression
    body: Block
    span: Span = field(eq=False)


@frozen
class Show:
    message: Expression
    span: Span = field(eq=False)


@frozen
class Ask:
    prompt: Expression
    into: str
    span: Span = field(eq=False)


@frozen
class ApprovalPolicy:
    """Who may decide, and for how long."""

    role: str | None = None
    exclude_signers: str | None = None
    distinct_from: DistinctFrom | None = None
    timeout_ms: int | None = None


@frozen
class Approve:
    mode: Literal["required_approval", "agent_review"]
    context: Expression
    policy: ApprovalPolicy
    computed_timeout_ms: Expression | None
    """Set in place of the policy's timeout when that is not a literal."""
    into: str
    on_rejected: Block
    on_expired: Block
    span: Span = field(eq=False)


Statement: TypeAlias = (
    Bind | Call | Parallel | Give | Stop | Fail | If | Match | For | While | Show | Ask | Approve
)
Block: TypeAlias = tuple[Statement, ...]
