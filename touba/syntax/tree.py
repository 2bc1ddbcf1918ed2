"""The concrete syntax tree: every token of the source, under the rules of the grammar."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import ClassVar

from attrs import define

from touba.diagnostics import Diagnostic, Label, Span

NEWLINE, INDENT, DEDENT = LAYOUT = ("_NL", "_INDENT", "_DEDENT")

# Skips the constructor that a named tuple has in Python.
_new_span: Callable[[tuple[str, int, int, int, int]], Span] = partial(tuple.__new__, Span)


@define(eq=False, weakref_slot=False)
class Token:
    """A word, literal or symbol. A layout token holds the indentation of the line it leads to."""

    type: str
    value: str
    file: str
    line: int
    column: int
    depth: ClassVar[int] = 0

    @property
    def span(self) -> Span:
        line, column = self.line, self.column
        return _new_span((self.file, line, column, line, column + len(self.value)))


class Node:
    """One use of a grammar rule. Its class in `nodes` names the parts that the rule gives it."""

    __slots__ = ("children",)
    type: ClassVar[str]
    """The rule's name, which is the class's name in snake case."""
    depth = 0
    """How deeply operators and brackets nest in an expression."""

    def __init_subclass__(cls) -> None:
        cls.type = re.sub("(?<=.)(?=[A-Z])", "_", cls.__name__).lower()

    def __init__(self, children: list[Node | Token]) -> None:
        self.children = children

    @property
    def nodes(self) -> Sequence[Node]:
        return [child for child in self.children if isinstance(child, Node)]

    @property
    def lines(self) -> Sequence[Node]:
        """The lines of this node's block, if it has one."""
        last = self.children[-1]
        return last.nodes if isinstance(last, Block) else ()

    @property
    def first(self) -> Token:
        part = self.children[0]
        while isinstance(part, Node):
            part = part.children[0]
        return part

    @property
    def heads(self) -> list[Token]:
        """The first token of each part that stands on the node's own line."""
        parts = (it for it in self.children if it.type not in (NEWLINE, "block"))
        return [it.first if isinstance(it, Node) else it for it in parts]

    @property
    def span(self) -> Span:
        """Where the node stands, without any block under it."""
        first, last = self.first, self.children[-1]
        if last.type in (NEWLINE, "block"):
            last = self.children[-2]
        while isinstance(last, Node):
            last = last.children[-1]
        end = last.column + len(last.value)
        return _new_span((first.file, first.line, first.column, last.line, end))

    @property
    def inner_indentation(self) -> str:
        """That of the lines in this node's block."""
        return next(it.value for it in self.tokens() if it.type == INDENT)

    def walk(self) -> Iterator[Node]:
        """This node and all those inside it, in no set order."""
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += node.nodes

    def tokens(self) -> Iterator[Token]:
        pending: list[Node | Token] = [self]
        while pending:
            child = pending.pop()
            if isinstance(child, Node):
                pending.extend(reversed(child.children))
            else:
                yield child


class Block(Node):
    """Indented lines. Read them through the `lines` of the node above."""


class SyntaxFault(Exception):
    """Abandons the item being parsed."""

    def __init__(self, code: str, message: str, span: Span, help: str | None = None) -> None:
        self.diagnostic = Diagnostic(code, message, Label(span), help=help)
