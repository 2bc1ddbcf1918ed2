"""A file's declarations, those with a syntax error too."""

from collections.abc import Iterator
from itertools import islice

from lsprotocol import types
from lsprotocol.types import SymbolKind

from touba.diagnostics import Span
from touba.lsp.text import Text
from touba.syntax import Node, SyntaxTree, Token
from touba.syntax import nodes as n
from touba.syntax.tree import LAYOUT

_KINDS = {
    "memory": SymbolKind.Variable,
    "enum": SymbolKind.Enum,
    "type": SymbolKind.Struct,
    "define": SymbolKind.Constant,
    "function": SymbolKind.Function,
    "tool": SymbolKind.Interface,
    "skill": SymbolKind.Method,
    "agent": SymbolKind.Class,
    "strategy": SymbolKind.Function,
    "trigger": SymbolKind.Event,
}
_PARTS = {n.Field: SymbolKind.Field, n.Member: SymbolKind.EnumMember}


def headings(tree: SyntaxTree) -> Iterator[tuple[str, Token, Node]]:
    """The keyword and name of each declaration."""
    for item in tree.items:
        word, name = islice(item.tokens(), 2)
        if word.value in _KINDS and name.type == "UPPER":
            yield word.value, name, item


def outline(tree: SyntaxTree, text: Text) -> list[types.DocumentSymbol]:
    def symbol(node: Node, name: Token, kind: SymbolKind, word: str | None) -> types.DocumentSymbol:
        parts = [
            symbol(it, it.name, _PARTS[type(it)], None)
            for it in node.lines
            if isinstance(it, n.Field | n.Member)
        ]
        whole, selection = text.range(_extent(node)), text.range(name.span)
        return types.DocumentSymbol(name.value, kind, whole, selection, word, children=parts)

    return [symbol(item, name, _KINDS[word], word) for word, name, item in headings(tree)]


def _extent(node: Node) -> Span:
    tokens = [it for it in node.tokens() if it.type not in LAYOUT and it.value.strip()]
    last = tokens[-1].span
    return tokens[0].span._replace(end_line=last.end_line, end_column=last.end_column)
