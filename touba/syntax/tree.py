"""The concrete syntax tree: every token of the source, under the rules of the grammar."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar

from attrs import define, frozen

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


@define(eq=False, weakref_slot=False)
class Node:
    """One use of the grammar rule `type`. That rule says which children are tokens and nodes."""

    type: str
    children: list[Any]
    depth: int = 0
    """How deeply operators and brackets nest in an expression."""

    @property
    def nodes(self) -> list[Node]:
        return [child for child in self.children if type(child) is Node]

    @property
    def lines(self) -> list[Node]:
        """The lines of this node's block, if it has one."""
        last = self.children[-1]
        return last.children[2:-1] if last.type == "block" else []

    @property
    def span(self) -> Span:
        """Where the node stands, without any block under it."""
        first, last = self.children[0], self.children[-1]
        if last.type in (NEWLINE, "block"):
            last = self.children[-2]
        while type(first) is Node:
            first = first.children[0]
        while type(last) is Node:
            last = last.children[-1]
        end = last.column + len(last.value)
        return _new_span((first.file, first.line, first.column, last.line, end))

    def tokens(self) -> Iterator[Token]:
        pending: list[Node | Token] = [self]
        while pending:
            child = pending.pop()
            if isinstance(child, Node):
                pending.extend(reversed(child.children))
            else:
                yield child


@frozen
class SyntaxTree:
    items: tuple[Node, ...]
    """The top-level items. One with a syntax error is a `broken` node of bare tokens."""
    comments: tuple[Token, ...]
    diagnostics: tuple[Diagnostic, ...]
    complete: bool = True
    """False when part of the file was not read."""


class SyntaxFault(Exception):
    """Abandons the item being parsed."""

    def __init__(self, code: str, message: str, span: Span, help: str | None = None) -> None:
        self.diagnostic = Diagnostic(code, message, Label(span), help=help)
