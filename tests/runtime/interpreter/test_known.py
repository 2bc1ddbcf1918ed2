"""What counts as a value that the run already had."""

import pytest

from tests.fuzz.stage import checked
from touba.air.type_text import parse_type
from touba.runtime.interpreter.known import KnownValues, leaves

MAIL = 'Pay (GB-1), "bob@a.com" or jim.ann@a.com; Acme Ltd. owes 12.50 by\nMonday!'


@pytest.mark.parametrize(
    "text", [MAIL, "GB-1", "bob@a.com", "jim.ann@a.com", "Acme Ltd.", "Acme Ltd", "12.50", "Monday"]
)
def test_a_text_that_stands_alone_is_known(text):
    known = KnownValues()
    known.add([MAIL])
    assert known.knows(text) and KnownValues(known).knows(text)


@pytest.mark.parametrize(
    "text", ["ann@a.com", "bob@a.co", "GB", "B-1", "12", "50", "Acme owes", "monday", "", " ", None]
)
def test_a_part_of_a_word_is_not(text):
    known = KnownValues()
    known.add([MAIL, None])
    assert not known.knows(text)


@pytest.mark.parametrize(
    ("type_text", "value", "is_known"),
    [
        ("Decimal", "12.5", True),
        ("Decimal", "12.500", True),
        ("Float", 12.5, True),
        ("Decimal", "700.00", True),
        ("Int", 30, True),
        ("Text", "700", True),
        ("Text", "12.5", False),
        ("Int", 12, False),
        ("Int", 7, False),
        ("Int", 3, False),
        ("Decimal", "-12.5", False),
        ("Boolean", True, False),
    ],
)
def test_a_number_is_known_by_its_value(type_text, value, is_known):
    known = KnownValues()
    known.add([MAIL, "700", "(30.0) is true"])
    [leaf] = leaves(None, value, parse_type(f"builtin:{type_text}"))
    assert known.knows(leaf) is is_known


def test_past_its_bound_the_index_learns_nothing():
    known = KnownValues(room=30)
    known.add(["a" * 12, "b" * 12, "c"])
    assert [known.knows(it) for it in ("a" * 12, "b" * 12, "c")] == [True, False, True]


@pytest.mark.parametrize(
    ("type_text", "value", "expected"),
    [
        ("type:app/Row", {"name": "a", "rank": {"present": True, "value": 7}}, {"a", "7"}),
        ("list:type:app/Row", [{"name": "a", "rank": {"present": False}}], {"a"}),
        ("map:builtin:Float", {"key": 2.0}, {"key", "2"}),
        ("builtin:Json", {"present": True, "value": None}, {"present", "value", None}),
    ],
)
def test_a_value_goes_leaf_by_leaf(type_text, value, expected):
    program = checked(
        "module app\ntype Row\n    name is Text\n    rank is Optional of Int\n"
    ).program
    assert set(leaves(program, value, parse_type(type_text))) == expected
