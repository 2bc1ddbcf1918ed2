"""Finds the clauses that AIR keeps no span for, so that a fault is shown on its own line."""

from collections import defaultdict
from collections.abc import Iterable

from touba.compiler.modules import Module
from touba.diagnostics import Span
from touba.syntax import Node
from touba.syntax import nodes as n

_Index = dict[tuple[int, str, str], list[Span]]
"""By the line of a block's header, a clause's first word, and any later word or else ""."""


class ClauseSpans:
    def __init__(self, modules: Iterable[Module]) -> None:
        self._modules = {module.file: module for module in modules}
        self._indexes: dict[str, _Index] = {}

    def find(self, header: Span, clause: str, word: str) -> list[Span]:
        """Each `word` in the `clause` lines under a header, or with no word, those lines."""
        if header.file not in self._indexes:
            self._indexes[header.file] = _index(self._modules[header.file].declarations)
        return self._indexes[header.file].get((header.line, clause, word), [])


def _index(declarations: Iterable[Node]) -> _Index:
    index: _Index = defaultdict(list)
    pending = list(declarations)
    while pending:
        node = pending.pop()
        if isinstance(node, n.If):
            pending += node.nodes
        lines = node.lines
        pending += lines
        for line in lines:
            header, (clause, *words) = node.first.line, line.heads
            index[header, clause.value, ""].append(line.span)
            for word in words:
                index[header, clause.value, word.value].append(word.span)
    return index
