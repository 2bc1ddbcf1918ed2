"""A runtime that lacks a feature must refuse AIR that uses it. Other AIR must not change."""

import json

import pytest

from tests.air.programs import ROOT, compiled
from touba.air.codec import digest, encode
from touba.air.expressions import ARITY

FIRST = ROOT / "fixtures/formats/touba-air-tree-v1.json"
FIRST_BUILTINS = ("text", "date", "some", "length", "sum", "sort", "concat", "join")
TOOL = "tool T\n takes a as Text\n gives Text\n"
AGENT = 'agent A\n responsibility "Help."\n'
BODY = ' gives Text\n do\n  give "a"\n'
CALLS = [
    *("now()", 'decimal("1")', "abs(1)", "round(1, 0)", "min(1, 2)", "max(1, 2)", "first([1])"),
    *(f'{name}("a")' for name in ("lower", "upper", "trim")),
    *(f'{name}("a", "b")' for name in ("contains", "starts_with", "ends_with", "split")),
    *('replace("a", "b", "c")', "add_days(d, 1)", "days_between(d, d)"),
]
FEATURES = {
    **{it: f"type R\n a is {it}\n" for it in ("Decimal", "DateTime", "Json", "Map of Int")},
    **{it: f"strategy S\n takes d as Date\n do\n  give {it}\n" for it in CALLS},
    **{
        it: f"strategy S\n takes m as Map of Int\n do\n  give {it}\n"
        for it in ("keys(m)", 'get(m, "a")')
    },
    **{
        it: f"{TOOL} {it}\n"
        for it in ("pins a", "untrusted", "endorses", "protects", "protects a", "protects a known")
    },
    **{
        it: f"{AGENT} on {it}\n  continue\n"
        for it in (
            "failure handler",
            "failure business",
            "failure authority",
            "rejected",
            "expired",
        )
    },
    "spelling": 'enum E\n a as ""\n',
    "described field": 'type R\n a is Text described "A."\n',
    "described parameter": 'tool T\n takes a as Text described "A."\n gives Text\n',
    "fail": 'strategy S\n do\n  fail ""\n',
    "else": "enum E\n a\nstrategy S\n do\n  match E.a\n   case E.a\n    stop\n   else\n    stop\n",
    "when": f"{TOOL} human.approve\n  when false\n",
    "per": "memory M per customer\n",
    "untrusted memory": "memory M untrusted\n",
    "untrusted parameter": f"strategy S\n takes a as Text untrusted\n{BODY}",
    "endorsing function": f"function F\n endorses\n{BODY}",
    "endorsing skill": f"skill K\n endorses\n{BODY}",
    "for": (
        f'strategy S\n{BODY}trigger G\n on request POST "/a"\n runs strategy S\n'
        " for customer as payload.id\n limits\n  max_runs_per_day as 1\n  timeout_ms as 1\n"
    ),
}


def vocabulary(value):
    """Each key with the kind of node that has it, and each type and built-in."""
    if isinstance(value, list):
        return {word for it in value for word in vocabulary(it)}
    if not isinstance(value, dict):
        is_type = isinstance(value, str) and "builtin:" in value
        return set(value.split(":")) if is_type else set()
    kind = value.get("kind")
    builtin = {value["name"]} if kind == "builtin" else set()
    return {(kind, key) for key in value} | builtin | vocabulary(list(value.values()))


def words_of(air):
    return vocabulary(list(json.loads(air)["definitions"].values()))


@pytest.mark.parametrize("feature", FEATURES)
def test_each_feature_alone_leaves_a_word_that_the_first_format_lacks(feature):
    known = words_of(FIRST.read_text()) | {*FIRST_BUILTINS, "Date", "Text", "Int"}
    assert words_of(encode(compiled(FEATURES[feature]))) - known


def test_every_later_built_in_is_among_them():
    assert ARITY.keys() - {it.partition("(")[0] for it in FEATURES} == set(FIRST_BUILTINS)


def test_a_program_with_none_of_them_keeps_its_digest():
    released = "sha256:4e78acd48ec11f51426046fa0df585b83b95692caa2667681708e543034c370c"
    assert digest(compiled(FIRST.with_suffix(".tb").read_text())) == released
