"""Loads the grammar into an LALR parser that builds the tree as it goes."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib.resources import files
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

from lark import Lark

from touba.syntax.limits import MAX_EXPRESSION_DEPTH, too_deep
from touba.syntax.tree import Node

# The rules that can hold an expression or a type, and how much depth each adds.
_NESTING = {
    **dict.fromkeys(("chain", "comparison_chain", "prefix", "access", "builtin", "template"), 1),
    **dict.fromkeys(("list", "comprehension", "record", "copy", "type_use"), 1),
    **dict.fromkeys(("group", "named"), 0),
}


class _TreeBuilder:
    """Lark's inline transformer: an attribute for each rule, which makes that rule's node."""

    def __getattr__(self, rule: str) -> Callable[[list[Any]], Node]:
        if rule.isupper():
            raise AttributeError(rule)
        return partial(_nested if rule in _NESTING else Node, sys.intern(str(rule)))


def _nested(rule: str, children: list[Any]) -> Node:
    node = Node(rule, children, max([child.depth for child in children]) + _NESTING[rule])
    if node.depth > MAX_EXPRESSION_DEPTH:
        raise too_deep("expressions or types", MAX_EXPRESSION_DEPTH, node.span)
    return node


def grammar_text() -> str:
    return files(__package__).joinpath("touba.lark").read_text("utf-8")


@cache
def lalr() -> Lark:
    # Lark's cache is a pickle, by default in the shared temporary folder. Beside our bytecode,
    # whoever can write it could already change this code. Lark goes on if it cannot write there.
    tables = Path(cache_from_source(__file__)).with_suffix(".tables")
    with suppress(OSError):
        tables.parent.mkdir(parents=True, exist_ok=True)
    return Lark(
        grammar_text(),
        parser="lalr",
        lexer="basic",
        keep_all_tokens=True,
        maybe_placeholders=False,
        transformer=_TreeBuilder(),
        cache=str(tables),
    )


@cache
def terminals() -> dict[str, str]:
    """Each keyword and symbol, with the name of its terminal."""
    return {terminal.pattern.value: str(terminal.name) for terminal in lalr().terminals}
