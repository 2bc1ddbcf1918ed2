"""What a lowercase name means: a local, a parameter, a field or an enum member.

Only the type checker knows. Given a name that it cannot find, it goes through the names that
could stand there to suggest one. So we hide the names of interest, and note what it goes through.
"""

from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import attrs

from touba.air.check.context import Context
from touba.air.check.definitions import check_definition
from touba.air.definitions import Definition, Program
from touba.air.expressions import FieldAccess, Local, Member, Named
from touba.air.refs import TypeRef
from touba.air.types import enum_of
from touba.diagnostics import NOWHERE, Span
from touba.lsp.text import Place
from touba.syntax import Node, Token
from touba.syntax import nodes as n

_Use = Local | FieldAccess | Member | Named
_Binder = n.Parameter | n.Field | n.Member | n.Bind | n.For | n.Into | n.Each | n.Present


class Value(NamedTuple):
    type: TypeRef
    span: Span
    """Starts at its name where it is introduced, or before that in the same declaration."""


Choices = dict[str, Value]


def binders(declaration: Node) -> Iterator[Token]:
    """The names that a declaration introduces."""
    return (it.name for it in declaration.walk() if isinstance(it, _Binder | n.Comprehension))


def parameter_mentions(tool: Node) -> Iterator[Token]:
    """Where `pins` and `protects` name a parameter. AIR holds these as bare names."""
    for line in tool.lines:
        if isinstance(line, n.Pins):
            yield from (pin.parameter for pin in line.pins)
        elif isinstance(line, n.Protects):
            yield from line.parameters


def meanings(program: Program, definition: Definition, name: str) -> dict[Place, Value]:
    """By where it starts, what each use of `name` in a definition stands for."""
    found: dict[Place, Value] = {}
    asked: set[Place] = set()
    # Hiding the first `next` of `a.next.next` hides the type of the second, so go round again.
    while answers := _ask(program, definition, name, asked, lambda known: known.keys() & {name}):
        asked |= answers.keys()
        found |= {place: choices[name] for place, choices in answers.items() if choices}
    return found


def choices_for(program: Program, definition: Definition, name: str) -> Choices:
    """Every name that could stand at the one use of `name`."""
    return next(iter(_ask(program, definition, name, set(), list).values()), {})


def _ask(
    program: Program,
    definition: Definition,
    name: str,
    skipped: set[Place],
    wanted: Callable[[Any], Collection[str]],
) -> dict[Place, Choices]:
    probe = _Probe(program, wanted)

    def hidden(node: Any) -> Any:
        if type(node) is tuple:
            return tuple(map(hidden, node))
        if not attrs.has(type(node)) or isinstance(node, TypeRef):
            return node
        parts = attrs.asdict(node, recurse=False)
        for key, part in parts.items():  # A comprehension would double the depth of the stack.
            parts[key] = hidden(part)
        if isinstance(node, _Use) and node.name == name and _place(node) not in skipped:
            parts["name"] = f"?{len(probe.uses)}"
            probe.uses[parts["name"]] = node
        return type(node)(**parts)

    check_definition(probe, hidden(definition))
    return probe.answers


def _place(use: _Use) -> Place:
    return use.span.end_line, use.span.end_column - len(use.name)


class _Probe(Context):
    def __init__(self, program: Program, wanted: Callable[[Any], Collection[str]]) -> None:
        super().__init__(program, None)
        self.uses: dict[str, _Use] = {}
        self.answers: dict[Place, Choices] = {}
        self._wanted = wanted

    def suggest(self, name: str, known: Any, noun: str) -> str:
        if use := self.uses.get(name):
            choices = {it: self._value(use, known[it]) for it in self._wanted(known)}
            self.answers[_place(use)] = choices
        return ""

    def _value(self, use: _Use, known: Any) -> Value:
        if isinstance(use, Member):
            enum = enum_of(self.program, use.enum)
            return Value(use.enum, enum.span if enum else NOWHERE)
        return Value(known.type, known.span)
