"""Statement nodes."""

from __future__ import annotations

from typing import Literal, TypeAlias

from attrs import field, frozen

from touba.air.expressions import Expression, Member, Named
from touba.air.node import Node
from touba.air.refs import EXTENSION, Ref, TypeRef
from touba.diagnostics import Span

DistinctFrom = Literal["initiator", "previous", "initiator_and_previous"]
MAX_APPROVAL_TIMEOUT_MS = 2_592_000_000


@frozen(repr=False)
class Bind(Node):
    name: str
    type: TypeRef
    value: Expression
    span: Span = field(eq=False)


@frozen(repr=False)
class Call(Node):
    target: Ref
    arguments: tuple[Named, ...]
    into: str | None
    span: Span = field(eq=False)

    @property
    def is_bare(self) -> bool:
        """A bare call takes each argument from the caller's value of the same name."""
        return not self.arguments and self.into is None


@frozen(repr=False)
class Parallel(Node):
    target: Ref
    item: str
    items: Expression
    arguments: tuple[Named, ...]
    max_concurrency: int
    max_items: int
    into: str
    span: Span = field(eq=False)


@frozen(repr=False)
class Give(Node):
    value: Expression | None
    span: Span = field(eq=False)


@frozen(repr=False)
class Stop(Node):
    span: Span = field(eq=False)


@frozen(repr=False)
class Fail(Node):
    message: Expression
    span: Span = field(eq=False)


@frozen(repr=False)
class Branch(Node):
    """`if condition`, or `if present condition as NAME` when `present_as` is set."""

    condition: Expression
    present_as: str | None
    body: Block
    span: Span = field(eq=False)


@frozen(repr=False)
class If(Node):
    branches: tuple[Branch, ...]
    otherwise: Block
    """Empty when there is no `else`."""
    span: Span = field(eq=False)


@frozen(repr=False)
class Case(Node):
    member: Member
    body: Block


@frozen(repr=False)
class Match(Node):
    subject: Expression
    cases: tuple[Case, ...]
    span: Span = field(eq=False)
    otherwise: Block = field(default=(), metadata=EXTENSION)


@frozen(repr=False)
class For(Node):
    name: str
    items: Expression
    body: Block
    span: Span = field(eq=False)


@frozen(repr=False)
class While(Node):
    condition: Expression
    body: Block
    span: Span = field(eq=False)


@frozen(repr=False)
class Show(Node):
    message: Expression
    span: Span = field(eq=False)


@frozen(repr=False)
class Ask(Node):
    prompt: Expression
    into: str
    span: Span = field(eq=False)


@frozen(repr=False)
class ApprovalPolicy(Node):
    """Who may decide, and for how long."""

    role: str | None = None
    exclude_signers: str | None = None
    distinct_from: DistinctFrom | None = None
    timeout_ms: int | None = None


@frozen(repr=False)
class Approve(Node):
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
