"""Runs Lark's LALR tables over an item's tokens, deciding keywords on the way.

Lark's own loop hashes a rule object in Python at each reduction, and was half of a compilation.
"""

from collections.abc import Callable
from functools import cache, partial
from sys import intern
from typing import Any, NamedTuple

from touba.syntax.grammar import lalr, terminals
from touba.syntax.keywords import AMBIGUOUS, reads_as_keyword
from touba.syntax.limits import MAX_EXPRESSION_DEPTH, MAX_NAME_LENGTH, too_deep, too_long
from touba.syntax.tree import Node, Token

END = "$END"

# The rules that can hold an expression or a type, and how much depth each adds.
_NESTING = {
    **dict.fromkeys(("chain", "comparison_chain", "prefix", "access", "builtin", "template"), 1),
    **dict.fromkeys(("list", "comprehension", "record", "copy", "type_use"), 1),
    **dict.fromkeys(("group", "named"), 0),
}

_Builder = Callable[[list[Any]], Any]
# The rule to reduce to, how many values it takes, and what builds it: None to keep the one value.
_Reduction = tuple[str, int, _Builder | None]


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
            rule = intern(str(target.origin.name))
            reductions[id(target)] = rule, len(target.expansion), _builder(target)
        return reductions[id(target)]

    actions = {
        state: {intern(str(symbol)): action(target) for symbol, (_, target) in row.items()}
        for state, row in tables.states.items()
    }
    return _Tables(actions, tables.start_state, tables.end_state)


def _builder(rule: Any) -> _Builder | None:
    """As in Lark, `?rule` is its only child, and the children of `_rule` go to its parent."""
    if rule.options.expand1 and not rule.alias:
        return None
    name = intern(str(rule.alias or rule.options.template_source or rule.origin.name))
    if name.startswith("_"):
        return _spliced
    make = partial(_nested if name in _NESTING else _path if name == "path" else Node, name)
    if any(not it.is_term and it.name.startswith("_") for it in rule.expansion):
        return lambda parts: make(_spliced(parts))
    return make


def _spliced(parts: list[Any]) -> list[Any]:
    # A repetition recurses on the left: its list is extended, as copies would be quadratic.
    children = parts.pop(0) if type(parts[0]) is list else []
    for part in parts:
        if type(part) is list:
            children += part
        else:
            children.append(part)
    return children


def _nested(rule: str, children: list[Any]) -> Node:
    depth = 0
    for child in children:
        if child.depth > depth:
            depth = child.depth
    node = Node(rule, children, depth + _NESTING[rule])
    if node.depth > MAX_EXPRESSION_DEPTH:
        raise too_deep("expressions or types", MAX_EXPRESSION_DEPTH, node.span)
    return node


def _path(rule: str, children: list[Any]) -> Node:
    node = Node(rule, children)
    if sum(len(token.value) for token in children) > MAX_NAME_LENGTH:
        raise too_long(node.span)
    return node


def run(tokens: list[Token]) -> Node | Stuck:
    actions, start, end = _tables()
    keywords = terminals()
    states, row = [start], actions[start]
    values: list[Any] = []
    for position, token in enumerate([*tokens, Token(END, "", "", 1, 1)]):
        kind = token.type
        if (
            kind == "NAME"
            and (keyword := keywords.get(token.value, "")) in row
            and (token.value not in AMBIGUOUS or reads_as_keyword(tokens, position))
        ):
            kind = token.type = keyword
        while type(action := row.get(kind)) is tuple:
            rule, size, build = action
            if size > 1:
                del states[1 - size :]
                values[-size:] = [build(values[-size:])]
            elif build:
                values[-1] = build([values[-1]])
            state = states[-1] = actions[states[-2]][rule]
            if state == end:
                item: Node = values[0]
                return item
            row = actions[state]
        if action is None:
            accepted = {it for it in row if it.isupper() and _takes(states, it)}
            return Stuck(min(position, len(tokens) - 1), accepted)
        states.append(action)
        values.append(token)
        row = actions[action]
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
