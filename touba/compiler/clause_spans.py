"""Finds the clauses that AIR keeps no span for, so that a fault is shown on its own line."""

from collections import defaultdict
from collections.abc import Iterable

from touba.compiler.modules import Module
from touba.diagnostics import Span
from touba.syntax import Node, Token

_Index = dict[tuple[int, str, str], list[Span]]
"""By the line of a block's header, a clause's first word, and any later word or else ""."""


class Places:
    def __init__(self, modules: Iterable[Module]) -> None:
        self._modules = {module.file: module for module in modules}
        self._indexes: dict[str, _Index] = {}

    def find(self, header: Span, clause: str, word: str) -> list[Span]:
        """Each `word` in the `clause` lines under a header, or with no word, those lines."""
        if header.file not in self._indexes:
            self._indexes[header.file] = _index(self._modules[header.file].declarations)
        return self._indexes[header.file].get((header.line, clause, word), [])


def _index(declarations: list[Node]) -> _Index:
    index: _Index = defaultdict(list)
    pending = declarations.copy()
    while pending:
        node = pending.pop()
        if node.type == "if":
            pending += node.children
        lines = node.lines
        pending += lines
        for line in lines:
            header, clause = node.span.line, _first_word(line).value
            index[header, clause, ""].append(line.span)
            for word in map(_first_word, line.children[1:-1]):
                index[header, clause, word.value].append(word.span)
    return index


def _first_word(part: Node | Token) -> Token:
    while isinstance(part, Node):
        part = part.children[0]
    return part
