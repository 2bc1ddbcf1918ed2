"""Holds the classes of the tree to the grammar, so that mypy can hold the compiler to them."""

from collections.abc import Sequence
from pathlib import Path
from types import UnionType
from typing import get_args, get_origin, get_type_hints

import pytest

from tests.compiler.cases import CASES
from touba.syntax import nodes, parse
from touba.syntax.grammar import lalr
from touba.syntax.tree import LAYOUT, Block, Token

SAMPLES = (Path(__file__).parents[2] / "fixtures/formats").glob("*.tb")
TEXTS = [
    *(text for case in CASES for text in case.files.values()),
    *(path.read_text("utf-8") for path in SAMPLES),
]


@pytest.fixture(scope="module")
def examples():
    """By class."""
    found = {}
    for item in (item for text in TEXTS for item in parse(text, "a.tb").items):
        for node in item.walk():
            found.setdefault(type(node), []).append(node)
    return found


def made_by(rule_name):
    """The names of the nodes that a rule can give, through any rules that make none."""
    made = set()
    for rule in (it for it in lalr().rules if it.origin.name == rule_name):
        [first, *others] = rule.expansion
        passes_on = rule.options.expand1 and not (rule.alias or others or first.is_term)
        made |= made_by(first.name) if passes_on else {rule.alias or rule_name.partition("{")[0]}
    return made


def fits(value, hint):
    if get_origin(hint) is Sequence:
        return all(fits(it, *get_args(hint)) for it in value)
    if isinstance(hint, UnionType):
        return any(fits(value, it) for it in get_args(hint))
    return isinstance(value, hint) and not (hint is Token and value.type in LAYOUT)


def test_each_rule_that_makes_a_node_has_a_class_and_an_example(examples):
    rules = {it.origin.name for it in lalr().rules if not it.origin.name.startswith("_")}
    assert {name for rule in rules for name in made_by(rule)} == nodes.CLASSES.keys()
    assert examples.keys() - {nodes.Broken} == set(nodes.CLASSES.values())


@pytest.mark.parametrize(
    ("rule", "union"),
    [("start", nodes.Item), ("statement", nodes.Statement), ("expression", nodes.Expression)],
    ids=["start", "statement", "expression"],
)
def test_a_union_has_what_its_rule_can_give(rule, union):
    members = {name for name, cls in nodes.CLASSES.items() if issubclass(cls, union)}
    assert made_by(rule) == members


def test_each_named_part_has_its_stated_type(examples):
    for cls, found in examples.items():
        hints = {} if cls is Block else get_type_hints(cls)
        for name in hints.keys() - {"type"}:
            wrong = [it.span for it in found if not fits(getattr(it, name), hints[name])]
            assert not wrong, f"{cls.__name__}.{name}"
