"""Top-level declarations, and the program that links them."""

from __future__ import annotations

from typing import Literal, TypeAlias

from attrs import field, frozen

from touba.air.expressions import Expression, Named
from touba.air.refs import MemoryAccess, Ref, TypeRef
from touba.air.statements import ApprovalPolicy, Block
from touba.diagnostics import Span

FailureFamily = Literal["authority", "provider", "handler", "business"]


@frozen
class Constraints:
    digits: bool = False
    min_length: int | None = None
    max_length: int | None = None
    min: int | float | None = None
    max: int | float | None = None


@frozen
class Field:
    name: str
    type: TypeRef
    constraints: Constraints | None
    default: Expression | None
    span: Span = field(eq=False)


@frozen
class Record:
    ref: Ref
    fields: tuple[Field, ...]
    span: Span = field(eq=False)


@frozen
class Enum:
    ref: Ref
    members: tuple[str, ...]
    span: Span = field(eq=False)


@frozen
class Constant:
    ref: Ref
    type: TypeRef
    value: Expression
    span: Span = field(eq=False)


@frozen
class Memory:
    ref: Ref
    span: Span = field(eq=False)


@frozen
class Parameter:
    name: str
    type: TypeRef
    span: Span = field(eq=False)


@frozen
class Tool:
    ref: Ref
    description: str | None
    takes: tuple[Parameter, ...]
    gives: TypeRef
    memory_accesses: tuple[MemoryAccess, ...]
    requires: tuple[str, ...]
    secrets: tuple[str, ...]
    approval: ApprovalPolicy | None
    span: Span = field(eq=False)


@frozen
class Function:
    ref: Ref
    description: str | None
    takes: tuple[Parameter, ...]
    gives: TypeRef
    body: Block
    span: Span = field(eq=False)


@frozen
class OnFailure:
    family: FailureFamily
    fallback: Ref | None
    """None stands for `stop`."""
    span: Span = field(eq=False)


@frozen
class Skill:
    ref: Ref
    description: str | None
    takes: tuple[Parameter, ...]
    gives: TypeRef
    uses: tuple[Ref, ...]
    memory_scopes: tuple[MemoryAccess, ...]
    body: Block
    on_failure: OnFailure | None
    span: Span = field(eq=False)


@frozen
class Strategy:
    ref: Ref
    description: str | None
    takes: tuple[Parameter, ...]
    gives: TypeRef | None
    uses: tuple[Ref, ...]
    memory_scopes: tuple[MemoryAccess, ...]
    body: Block
    span: Span = field(eq=False)


@frozen
class Agent:
    ref: Ref
    description: str | None
    responsibility: str
    takes: tuple[Parameter, ...]
    gives: TypeRef | None
    uses: tuple[Ref, ...]
    memory_scopes: tuple[MemoryAccess, ...]
    callable_by: tuple[Ref, ...]
    span: Span = field(eq=False)


@frozen
class Schedule:
    text: str


@frozen
class Request:
    method: str
    path: str


@frozen
class PayloadArgument:
    """`with name as payload.a.b`."""

    name: str
    path: tuple[str, ...]
    span: Span = field(eq=False)


@frozen
class Trigger:
    ref: Ref
    event: Schedule | Request
    runs: Ref
    arguments: tuple[Named, ...]
    payload_arguments: tuple[PayloadArgument, ...]
    max_runs_per_day: int
    timeout_ms: int
    span: Span = field(eq=False)


@frozen
class RunLimits:
    max_run_ms: int | None = None
    max_steps: int | None = None
    max_tool_calls: int | None = None
    max_agent_invocations: int | None = None
    max_provider_calls: int | None = None


Routine: TypeAlias = Function | Skill | Strategy
Owner: TypeAlias = Skill | Strategy | Agent
Callee: TypeAlias = Function | Tool | Skill | Strategy | Agent
Definition: TypeAlias = Record | Enum | Constant | Memory | Trigger | Callee


@frozen
class Program:
    module: Ref
    definitions: dict[Ref, Definition]
    limits: RunLimits
    """The lowest of each limit over the modules that contribute code."""
