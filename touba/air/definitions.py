"""Top-level declarations, and the program that links them."""

from __future__ import annotations

from typing import Literal, TypeAlias

from attrs import field, frozen

from touba.air.expressions import Expression, Named
from touba.air.node import Node
from touba.air.refs import EXTENSION, MemoryAccess, Ref, TypeRef
from touba.air.statements import ApprovalPolicy, Block
from touba.diagnostics import Span

FailureFamily = Literal["authority", "provider", "handler", "business"]
Setback = Literal["handler", "business", "authority", "rejected", "expired"]
"""What an agent may continue after."""


@frozen(repr=False)
class Constraints(Node):
    digits: bool = False
    min_length: int | None = None
    max_length: int | None = None
    min: int | float | None = None
    max: int | float | None = None


@frozen(repr=False)
class Field(Node):
    name: str
    type: TypeRef
    constraints: Constraints | None
    default: Expression | None
    span: Span = field(eq=False)
    description: str | None = field(default=None, metadata=EXTENSION)


@frozen(repr=False)
class Record(Node):
    ref: Ref
    fields: tuple[Field, ...]
    span: Span = field(eq=False)


@frozen(repr=False)
class Enum(Node):
    ref: Ref
    members: tuple[str, ...]
    span: Span = field(eq=False)
    spellings: tuple[str, ...] = field(default=(), metadata=EXTENSION)
    """The JSON form of each member in order, or empty if each is its own name."""

    @property
    def values(self) -> tuple[str, ...]:
        return self.spellings or self.members


@frozen(repr=False)
class Constant(Node):
    ref: Ref
    type: TypeRef
    value: Expression
    span: Span = field(eq=False)


@frozen(repr=False)
class Memory(Node):
    ref: Ref
    span: Span = field(eq=False)
    per: str | None = field(default=None, metadata=EXTENSION)
    """The key of the principal that partitions it."""
    untrusted: bool = field(default=False, metadata=EXTENSION)


@frozen(repr=False)
class Parameter(Node):
    name: str
    type: TypeRef
    span: Span = field(eq=False)
    description: str | None = field(default=None, metadata=EXTENSION)
    untrusted: bool = field(default=False, metadata=EXTENSION)


@frozen(repr=False)
class Pin(Node):
    """`pins parameter as key`."""

    parameter: str
    key: str
    span: Span = field(eq=False)


@frozen(repr=False)
class Protection(Node):
    """One `protects` clause. With no parameters it covers all, and the decision to call."""

    parameters: tuple[str, ...]
    known: bool
    span: Span = field(eq=False)


@frozen(repr=False)
class Tool(Node):
    ref: Ref
    description: str | None
    takes: tuple[Parameter, ...]
    gives: TypeRef
    memory_accesses: tuple[MemoryAccess, ...]
    requires: tuple[str, ...]
    secrets: tuple[str, ...]
    approval: ApprovalPolicy | None
    span: Span = field(eq=False)
    approval_when: Expression | None = field(default=None, metadata=EXTENSION)
    """Over its parameters, constants, and a Boolean local named `untrusted`."""
    pins: tuple[Pin, ...] = field(default=(), metadata=EXTENSION)
    untrusted: bool = field(default=False, metadata=EXTENSION)
    protects: tuple[Protection, ...] = field(default=(), metadata=EXTENSION)
    endorses: bool = field(default=False, metadata=EXTENSION)


@frozen(repr=False)
class Function(Node):
    ref: Ref
    description: str | None
    takes: tuple[Parameter, ...]
    gives: TypeRef
    body: Block
    span: Span = field(eq=False)
    endorses: bool = field(default=False, metadata=EXTENSION)


@frozen(repr=False)
class OnFailure(Node):
    family: FailureFamily
    fallback: Ref | None
    """None stands for `stop`."""
    span: Span = field(eq=False)


@frozen(repr=False)
class Skill(Node):
    ref: Ref
    description: str | None
    takes: tuple[Parameter, ...]
    gives: TypeRef
    uses: tuple[Ref, ...]
    memory_scopes: tuple[MemoryAccess, ...]
    body: Block
    on_failure: OnFailure | None
    span: Span = field(eq=False)
    endorses: bool = field(default=False, metadata=EXTENSION)


@frozen(repr=False)
class Strategy(Node):
    ref: Ref
    description: str | None
    takes: tuple[Parameter, ...]
    gives: TypeRef | None
    uses: tuple[Ref, ...]
    memory_scopes: tuple[MemoryAccess, ...]
    body: Block
    span: Span = field(eq=False)


@frozen(repr=False)
class Agent(Node):
    ref: Ref
    description: str | None
    responsibility: str
    takes: tuple[Parameter, ...]
    gives: TypeRef | None
    uses: tuple[Ref, ...]
    memory_scopes: tuple[MemoryAccess, ...]
    callable_by: tuple[Ref, ...]
    span: Span = field(eq=False)
    continues_after: tuple[Setback, ...] = field(default=(), metadata=EXTENSION)


@frozen(repr=False)
class Schedule(Node):
    text: str


@frozen(repr=False)
class Request(Node):
    method: str
    path: str


@frozen(repr=False)
class PayloadArgument(Node):
    """`with name as payload.a.b`."""

    name: str
    path: tuple[str, ...]
    span: Span = field(eq=False)


@frozen(repr=False)
class Trigger(Node):
    ref: Ref
    event: Schedule | Request
    runs: Ref
    arguments: tuple[Named, ...]
    payload_arguments: tuple[PayloadArgument, ...]
    max_runs_per_day: int
    timeout_ms: int
    span: Span = field(eq=False)
    principal: tuple[PayloadArgument, ...] = field(default=(), metadata=EXTENSION)
    """Each `for key as payload.a.b`."""


@frozen(repr=False)
class RunLimits(Node):
    max_run_ms: int | None = None
    max_steps: int | None = None
    max_tool_calls: int | None = None
    max_agent_invocations: int | None = None
    max_provider_calls: int | None = None


Routine: TypeAlias = Function | Skill | Strategy
Owner: TypeAlias = Skill | Strategy | Agent
Callee: TypeAlias = Function | Tool | Skill | Strategy | Agent
Definition: TypeAlias = Record | Enum | Constant | Memory | Trigger | Callee


@frozen(repr=False)
class Program(Node):
    module: Ref
    definitions: dict[Ref, Definition]
    limits: RunLimits
    """The lowest of each limit over the modules that contribute code."""
