"""Runs Lark's LALR tables over an item's tokens, deciding keywords on the way.

Lark's own loop hashes a rule object in Python at each reduction, and was half of a compilation.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from touba.syntax.grammar import lalr, terminals
from touba.syntax.keywords import reads_as_keyword
from touba.syntax.tree import Node, Token

END = "$END"

# The rule to reduce to, how many values it takes, and what builds it: None to keep the one value.
_Reduction = tuple[str, int, Callable[[list[Any]], Node] | None]


class _Tables(NamedTuple):
    actions: dict[int, dict[str, Any]]
    """By state and symbol: the next state, or a reduction."""
    start: int
    end: int


class Stuck(NamedTuple):
    """The parser could not take the token at `position`, but could take any of `accepted`."""

    position: int
    accepted: set[str]


@cache
def _tables() -> _Tables:
    tables: Any = lalr().parse_interactive("").parser_state.parse_conf
    reductions: dict[int, _Reduction] = {}

    def action(target: Any) -> int | _Reduction:
        if isinstance(target, int):
            return target
        if id(target) not in reductions:
            size = len(target.expansion)
            is_alias = size == 1 and target.options.expand1 and not target.alias
            build = None if is_alias else tables.callbacks[target]
            reductions[id(target)] = str(target.origin.name), size, build
        return reductions[id(target)]

    actions = {
        state: {str(symbol): action(target) for symbol, (_, target) in row.items()}
        for state, row in tables.states.items()
    }
    return _Tables(actions, tables.start_state, tables.end_state)


def run(tokens: list[Token]) -> Node | Stuck:
    actions, start, end = _tables()
    keywords = terminals()
    states: list[int] = [start]
    values: list[Any] = []
    for position, token in enumerate([*tokens, Token(END, "", "", 1, 1)]):
        kind, row = token.type, actions[states[-1]]
        keyword = keywords.get(token.value, "") if kind == "NAME" else ""
        if keyword in row and reads_as_keyword(tokens, position):
            kind = token.type = keyword
        while type(action := row.get(kind)) is tuple:
            rule, size, build = action
            del states[-size:]
            if build:
                values[-size:] = [build(values[-size:])]
            state = actions[states[-1]][rule]
            if state == end:
                item: Node = values[0]
                return item
            states.append(state)
            row = actions[state]
        if action is None:
            accepted = {it for it in row if it.isupper() and _takes(states, it)}
            return Stuck(min(position, len(tokens) - 1), accepted)
        states.append(action)
        values.append(token)
    raise AssertionError("the last token either ends the item or is refused")


def _takes(states: list[int], kind: str) -> bool:
    """LALR merges states, so a row lists tokens that are refused after a reduction or two."""
    actions, _, end = _tables()
    states = states.copy()
    while type(action := actions[states[-1]].get(kind)) is tuple:
        rule, size, _ = action
        states[-size:] = [actions[states[-size - 1]][rule]]
        if states[-1] == end:
            return True
    return action is not None
