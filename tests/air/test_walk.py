"""A new statement or expression must fail mypy in each walk, and not be skipped in silence."""

import ast
from typing import get_args

import attrs
import pytest

from tests.air.programs import ROOT
from touba.air.codec import read
from touba.air.definitions import Routine
from touba.air.expressions import Expression
from touba.air.statements import Statement
from touba.air.walk import parts_of, walk

KINDS = {it.__name__ for it in (*get_args(Statement), *get_args(Expression))}
SAMPLES = sorted((ROOT / "fixtures/formats").glob("touba-air-tree-*.json"))
FEW = 3
"""A `match` on more kinds than this is a walk. One on fewer looks for a certain shape."""


def kinds_named_by(match):
    parts = (it for case in match.cases for it in ast.walk(case.pattern))
    names = (ast.unparse(it.cls) for it in parts if isinstance(it, ast.MatchClass))
    return KINDS & {name.rpartition(".")[2] for name in names}


def test_every_walk_ends_in_assert_never():
    texts = {path: path.read_text("utf-8") for path in (ROOT / "touba").rglob("*.py")}
    endings = {
        f"{path.relative_to(ROOT)}:{node.lineno}": ast.unparse(node.cases[-1].body[0])
        for path, text in texts.items()
        if "touba.air" in text and "  match " in text
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Match) and len(kinds_named_by(node)) > FEW
    }
    assert len(endings) > 10
    assert [place for place, last in endings.items() if not last.startswith("assert_never(")] == []


def inside(value, kind):
    """The outermost nodes of a kind in a value, found with no knowledge of AIR."""
    parts = attrs.astuple(value, recurse=False) if attrs.has(type(value)) else value
    for part in parts if type(parts) is tuple else ():
        yield from [part] if isinstance(part, kind) else inside(part, kind)


def everywhere(value, kind):
    return [it for node in inside(value, kind) for it in (node, *everywhere(node, kind))]


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda it: it.stem)
def test_the_walks_reach_every_part(sample):
    definitions = tuple(read(sample).program.definitions.values())
    for routine in (it for it in definitions if isinstance(it, Routine)):
        assert list(walk(routine.body)) == everywhere(routine, Statement)
    for node in everywhere(definitions, Expression):
        assert sorted(map(id, parts_of(node))) == sorted(map(id, inside(node, Expression)))
