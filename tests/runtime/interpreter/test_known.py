"""What counts as a value that the run already had."""

import re

import pytest
from hypothesis import given

from tests.fuzz.profile import cases, generated
from tests.fuzz.stage import checked
from touba.air.type_text import parse_type
from touba.runtime.interpreter.known import MAX_KNOWN_CHARACTERS, KnownValues, leaves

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
    assert not known.knows(text) and not KnownValues(known).knows(text)


def text_and_part(dice):
    text = "".join(dice.pick("a b(a).'\n") for _ in range(dice.below(14)))
    start = dice.below(len(text) + 1)
    return text, text[start : start + dice.below(6)]


@cases(200)
@given(generated(text_and_part, 20))
def test_a_part_is_known_only_where_it_stands_alone(case):
    text, part = case
    known = KnownValues()
    known.add([text])
    stands_alone = re.search(rf"(?<!\S)[(']*{re.escape(part)}[).']*(?!\S)", text)
    if known.knows(part):
        assert stands_alone
    else:
        assert part != text and not (stands_alone and re.fullmatch(r"\w(.*\w)?", part, re.DOTALL))


@pytest.mark.parametrize(
    ("text", "part", "is_known"),
    [
        ("a b(", "a b", False),
        ("a b x(", "a b", True),
        ("(((", "((", True),
        ("xa b a", "a b", False),
        ("x(a b a", "a b", False),
        ("a aa a a", "a a a", False),
        ("aa a a", "a a", True),
        ("aaa aa aa", "aa aa", True),
        ("aa  a  a", "a  a", True),
        ("", "", True),
    ],
)
def test_each_word_being_known_is_not_enough(text, part, is_known):
    known = KnownValues()
    known.add([text])
    assert known.knows(part) is is_known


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
    assert KnownValues().room == MAX_KNOWN_CHARACTERS == 2_097_152
    known = KnownValues(room=29)
    known.add(["c", "c", "a" * 12, "b" * 12])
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
