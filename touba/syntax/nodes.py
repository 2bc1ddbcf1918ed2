"""A class for each rule of the grammar, with a typed name for each of the rule's parts.

Code outside this package reads the tree only through these names, and a test holds them to the
grammar. So a change to the grammar fails mypy wherever it matters.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from touba.syntax.limits import MAX_EXPRESSION_DEPTH, MAX_NAME_LENGTH, too_deep, too_long
from touba.syntax.tree import Block, Node, Token


def _at(index: int | slice) -> Any:
    return property(lambda node: node.children[index])


def _every(*types: str) -> Any:
    """The children that are one of these rules or terminals."""
    return property(lambda node: [it for it in node.children if it.type in types])


def _optional(type: str) -> Any:
    def find(node: Node) -> Node | Token | None:
        for child in node.children:
            if child.type == type:
                return child
        return None

    return property(find)


def _node_at(index: int) -> Any:
    """The child there, if there is one and it is no token."""

    def find(node: Node) -> Node | None:
        found = node.children[index : index + 1]
        return found[0] if found and isinstance(found[0], Node) else None

    return property(find)


def _nodes() -> Any:
    return Node.nodes


def _lines() -> Any:
    return Node.lines


class _Nested(Node):
    """Part of an expression or a type. Its depth is bounded as it is built."""

    adds_depth = 1

    def __init__(self, children: list[Node | Token]) -> None:
        self.children = children
        self.depth = max([child.depth for child in children]) + self.adds_depth
        if self.depth > MAX_EXPRESSION_DEPTH:
            raise too_deep("expressions or types", MAX_EXPRESSION_DEPTH, self.span)


class Broken(Node):
    """An item with a syntax error, as bare tokens."""


# Modules


class Path(Node):
    segments: Sequence[Token] = _every("NAME")

    def __init__(self, children: list[Node | Token]) -> None:
        self.children = children
        self.text = ".".join(it.value for it in self.segments)
        if len(self.text) > MAX_NAME_LENGTH:
            raise too_long(self.span)


class Module(Node):
    path: Path = _at(1)


class Import(Node):
    kind: Token = _at(1)
    names: Sequence[Token] = _every("UPPER")
    path: Path = _at(-2)


class RunLimits(Node):
    lines: Sequence[Limit] = _lines()


class Limit(Node):
    pair: Named = _at(0)


# Data


class _Declaration(Node):
    name: Token = _at(1)


class Memory(_Declaration):
    key: Token | None = _optional("NAME")
    untrusted: Token | None = _optional("UNTRUSTED")


class Enum(_Declaration):
    lines: Sequence[Member] = _lines()


class Member(Node):
    name: Token = _at(0)
    spelling: Token | None = _optional("STRING")


class Type(_Declaration):
    lines: Sequence[Field] = _lines()


class Field(Node):
    name: Token = _at(0)
    type_use: TypeUse = _at(2)
    constraints: Sequence[Constraint] = _every("format", "length", "bound")
    default: Default | None = _optional("default")
    described: Described | None = _optional("described")


class Format(Node):
    text: Token = _at(1)


class Length(Node):
    shortest: Token = _at(1)
    longest: Token = _at(-1)


class Bound(Node):
    """`min` or `max`."""

    value: Expression = _at(1)


class Default(Node):
    value: Expression = _at(1)


class Described(Node):
    text: Token = _at(1)


class Define(_Declaration):
    type_use: TypeUse = _at(3)
    value: Expression = _at(5)


class TypeUse(_Nested):
    name: Token = _at(0)
    inner: TypeUse | None = _optional("type_use")


# Callables


class Function(_Declaration):
    lines: Sequence[Description | Takes | Gives | Do | Endorses] = _lines()


class Tool(_Declaration):
    lines: Sequence[ToolClause] = _lines()


class Skill(_Declaration):
    lines: Sequence[OwnerClause | Do | OnFailure | Endorses] = _lines()


class Agent(_Declaration):
    lines: Sequence[OwnerClause | Responsibility | CallableBy | OnSetback] = _lines()


class Strategy(_Declaration):
    lines: Sequence[OwnerClause | Do] = _lines()


class Description(Node):
    text: Token = _at(1)


class Responsibility(Node):
    text: Token = _at(1)


class Takes(Node):
    parameters: Sequence[Parameter] = _nodes()


class Parameter(Node):
    name: Token = _at(0)
    type_use: TypeUse = _at(2)
    untrusted: Token | None = _optional("UNTRUSTED")
    described: Described | None = _optional("described")


class Gives(Node):
    type_use: TypeUse = _at(1)


class _Body(Node):
    lines: Sequence[Statement] = _lines()


class Do(_Body):
    pass


class Uses(Node):
    name: Token = _at(1)


class _MemoryAccess(Node):
    memory: Token = _at(-3)
    mode: Token = _at(-2)


class Scope(_MemoryAccess):
    pass


class Need(_MemoryAccess):
    pass


class Requires(Node):
    names: Sequence[Token] = _every("NAME")


class Secrets(Node):
    names: Sequence[Token] = _every("UPPER")


class CallableBy(Node):
    kind: Token = _at(1)
    caller: Caller = _at(2)


class Caller(Node):
    module: Sequence[Token] = _every("NAME")
    name: Token = _at(-1)


class OnFailure(Node):
    family: Token = _at(2)
    lines: Sequence[Fallback | Stop] = _lines()


class Fallback(Node):
    name: Token = _at(1)


class OnSetback(Node):
    setback: Token = _at(-2)
    """A family of failures, `rejected` or `expired`."""
    lines: Sequence[Continue] = _lines()


class Continue(Node):
    pass


class Pins(Node):
    pins: Sequence[Pin] = _nodes()


class Pin(Node):
    parameter: Token = _at(0)
    key: Token = _at(-1)
    """The parameter's own name, unless `as` gives another."""


class Untrusted(Node):
    pass


class Protects(Node):
    parameters: Sequence[Token] = _every("NAME")
    known: Token | None = _optional("KNOWN")


class Endorses(Node):
    pass


# Triggers


class Trigger(_Declaration):
    lines: Sequence[Event | Runs | With | Principal | Limits] = _lines()


class Event(Node):
    words: Sequence[Token] = _every("NAME", "UPPER")
    """The kind of event, and then perhaps a method."""
    text: Token | None = _optional("STRING")


class Runs(Node):
    kind: Token = _at(1)
    name: Token = _at(2)


class Principal(Node):
    pair: Named = _at(1)


class Limits(Node):
    lines: Sequence[Limit] = _lines()


# Statements


class Bind(Node):
    name: Token = _at(1)
    type_use: TypeUse = _at(3)
    value: Expression = _at(5)


class Give(Node):
    value: Expression | None = _node_at(1)


class Stop(Node):
    pass


class Fail(Node):
    message: Expression = _at(1)


class If(Node):
    branches: Sequence[Branch] = _every("branch", "else_branch")
    otherwise: Else | None = _optional("else")


class Branch(_Body):
    condition: Expression | Present = _at(-2)


class ElseBranch(Branch):
    pass


class Else(_Body):
    pass


class Present(Node):
    value: Expression = _at(1)
    name: Token = _at(3)


class Match(Node):
    subject: Expression = _at(1)
    lines: Sequence[Case | Else] = _lines()


class Case(_Body):
    enum: Token = _at(1)
    member: Token = _at(3)


class For(_Body):
    name: Token = _at(1)
    items: Expression = _at(3)


class While(_Body):
    condition: Expression = _at(1)


class Call(Node):
    target: Token = _at(0)
    lines: Sequence[With | Into] = _lines()


class Show(Node):
    lines: Sequence[With | Into] = _lines()


class Ask(Node):
    lines: Sequence[With | Into] = _lines()


class With(Node):
    pair: Named = _at(1)


class Into(Node):
    name: Token = _at(1)


class Parallel(Node):
    target: Token = _at(1)
    lines: Sequence[With | Into | Each | MaxConcurrency | MaxItems] = _lines()


class Each(Node):
    name: Token = _at(1)
    items: Expression = _at(3)


class MaxConcurrency(Node):
    number: Token = _at(1)


class MaxItems(Node):
    number: Token = _at(1)


class Approval(Node):
    mode: Token = _at(2)
    """`approve` or `review`."""
    lines: Sequence[With | Into | When | OnRejected | OnExpired] = _lines()


class When(Node):
    condition: Expression = _at(1)


class OnRejected(_Body):
    pass


class OnExpired(_Body):
    pass


# Expressions


class Chain(_Nested):
    operands: Sequence[Expression] = _at(slice(0, None, 2))
    operators: Sequence[Token] = _at(slice(1, None, 2))


class ComparisonChain(Chain):
    pass


class Prefix(_Nested):
    operator: Token = _at(0)
    operand: Expression = _at(1)


class _Leaf(Node):
    token: Token = _at(0)


class Local(_Leaf):
    pass


class Global(_Leaf):
    pass


class Number(_Leaf):
    pass


class String(_Leaf):
    pass


class Boolean(_Leaf):
    pass


class Template(_Nested):
    @property
    def parts(self) -> Sequence[Token | Expression]:
        """The fixed texts, and the expressions between them."""
        children: list[Any] = self.children
        return [it for it in children if isinstance(it, Node) or it.type == "TEMPLATE_TEXT"]


class Access(_Nested):
    subject: Expression = _at(0)
    name: Token = _at(2)


class Group(_Nested):
    adds_depth = 0
    inner: Expression = _at(1)


class Builtin(_Nested):
    name: Token = _at(0)
    arguments: Sequence[Expression] = _nodes()


class Absent(_Nested):
    type_use: TypeUse = _at(2)


class List(_Nested):
    items: Sequence[Expression] = _nodes()


class Comprehension(_Nested):
    item: Expression = _at(1)
    name: Token = _at(3)
    source: Expression = _at(5)
    condition: Expression | None = _node_at(7)


class Record(_Nested):
    name: Token = _at(1)
    fields: Sequence[Named] = _nodes()


class Copy(_Nested):
    original: Expression = _at(1)
    fields: Sequence[Named] = _every("named")


class Named(_Nested):
    adds_depth = 0
    name: Token = _at(0)
    value: Expression = _at(2)


Constraint: TypeAlias = Format | Length | Bound
OwnerClause: TypeAlias = Description | Takes | Gives | Uses | Scope
_Contract: TypeAlias = Need | Requires | Secrets | Approval | Pins | Untrusted | Protects | Endorses
ToolClause: TypeAlias = Description | Takes | Gives | _Contract
Callee: TypeAlias = Function | Tool | Skill | Agent | Strategy
Declaration: TypeAlias = Memory | Enum | Type | Define | Callee | Trigger
Item: TypeAlias = Module | Import | RunLimits | Declaration | Broken
Statement: TypeAlias = (
    Bind | Call | Parallel | Give | Stop | Fail | If | Match | For | While | Show | Ask | Approval
)
_Operand: TypeAlias = Local | Global | Number | String | Boolean | Template | Group | Access
Expression: TypeAlias = (
    _Operand | Chain | Prefix | Builtin | Absent | List | Comprehension | Record | Copy
)

CLASSES: dict[str, type[Node]] = {
    it.type: it
    for it in (Block, *globals().values())
    if isinstance(it, type) and issubclass(it, Node) and it not in (Node, Broken)
    if not it.type.startswith("_")
}
"""By the name of the rule."""
