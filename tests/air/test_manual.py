import json
import re

import pytest

from tests.air.programs import ROOT, compilation, compiled, loaded
from touba.air import decimals, operations, values
from touba.air.check import check
from touba.air.evaluate import Evaluator
from touba.air.expressions import ARITY

VALUES = (ROOT / "docs/values.md").read_text("utf-8")


def test_the_example_of_air_loads():
    text = (ROOT / "docs/air.md").read_text("utf-8").split("```json")[1].split("```")[0]
    assert list(loaded(text).program.definitions) == ["strategy:hello/Greet"]


@pytest.mark.parametrize(
    "source", re.findall(r"```touba\n(.*?)```", VALUES, re.DOTALL), ids=lambda it: it.split()[1]
)
def test_an_example_compiles_cleanly(source):
    assert compilation(source).diagnostics == ()


@pytest.mark.parametrize(
    "source, result", re.findall(r"^\| `(.*\(.*)` \| `([^`]*)` \|$", VALUES, re.M)
)
def test_an_expression_gives_what_the_table_says(source, result):
    program = compiled(f"strategy S\n    do\n        give {source}\n")
    [give] = program.definitions["strategy:app/S"].body
    assert Evaluator(check(program), None).compile(give.value)({}) == json.loads(result)


def test_every_built_in_and_limit_is_stated():
    stated = [
        *(f"`{name}(" for name in ARITY),
        decimals.LIMITS,
        f"has {decimals.DIVISION_DIGITS}\nsignificant",
        f"{operations.MAX_TEXT_LENGTH:,} characters",
        f"{operations.MAX_LIST_LENGTH:,} items",
        f"{operations.MAX_WORK:,} units",
        f"{values.MAX_VALUE_ITEMS:,} items in all, and {values.MAX_VALUE_DEPTH} levels",
    ]
    assert [it for it in stated if it not in VALUES] == []
