import decimal
import struct
from collections import Counter

import pytest
from hypothesis import given

from tests.air import naive_expressions as naive
from tests.air.programs import RANDOMS, compiled, reloaded
from tests.fuzz.profile import cases
from touba.air.builtins import as_text
from touba.air.check import check
from touba.air.evaluate import NOW, Evaluator, free_names
from touba.diagnostics.faults import Fault

TYPES = """
enum Size
    small
    large
define Rate as Float = 2
type Card
    number is Text format "digits"
    since is Date default date("2020-01-02")
    notes are List of Text default []
enum State
    busy as "in-progress"
type Price
    amount is Decimal min 0.1
type Pair
    halves are List of Pair
"""


def function(name, gives, source, takes):
    clause = f"    takes {takes}\n" if takes else ""
    return f"function {name}\n{clause}    gives {gives}\n    do\n        give {source}\n"


def evaluator(gives, source, takes="", limit=None):
    program = compiled(TYPES + function("F", gives, source, takes))
    found = program.definitions["function:app/F"]
    return Evaluator(check(program), limit).compile(found.body[0].value, found.gives)


def fault(run, **values):
    with pytest.raises(Fault) as caught:
        run(values)
    return caught.value


def compare_with_the_naive_evaluator(random):
    scope = {name: kind for name, (kind, _) in naive.LOCALS.items()}
    values = {name: value for name, (_, value) in naive.LOCALS.items()}
    takes = ", ".join(f"{name} as {kind}" for name, kind in scope.items())
    kinds = [random.choice(naive.TYPES) for _ in range(20)]
    drawn = [naive.generate(random, kind, random.randint(1, 3), scope) for kind in kinds]
    sources = [function(f"F{n}", kinds[n], case[0], takes) for n, case in enumerate(drawn)]
    program = compiled(naive.DECLARATIONS + "".join(sources))
    checked = reloaded(program)
    assert checked.program == program
    ours, outcomes = Evaluator(checked, None), Counter()
    for index, (source, theirs) in enumerate(drawn):
        found = checked.program.definitions[f"function:app/F{index}"]
        run = ours.compile(found.body[0].value, found.gives)
        try:
            expected = theirs(values)
        except naive.Failure as failure:
            assert fault(run, **values).code == str(failure), source
            outcomes[str(failure)] += 1
        else:
            assert repr(run(values)).replace("-0.0", "0.0") == repr(expected).replace(
                "-0.0", "0.0"
            ), source
            outcomes["value"] += 1
    return outcomes


def test_generated_expressions_agree_with_a_naive_evaluator():
    outcomes = Counter()

    @cases(30)
    @given(RANDOMS)
    def compare(random):
        outcomes.update(compare_with_the_naive_evaluator(random))

    compare()
    assert outcomes["value"] > 300
    assert {"RuntimeFailure", "RecordValueInvalid", "DateValueInvalid"} < outcomes.keys()


@cases(10)
@given(RANDOMS)
def test_floats_print_as_in_ecmascript(random):
    numbers = [struct.unpack("d", random.randbytes(8))[0] for _ in range(200)]
    numbers += [digits * 10.0**power for power in range(-9, 24) for digits in (1, -1.25)]
    for number in (it for it in numbers if abs(it) < float("inf")):
        assert as_text(number) == naive.number_text(number)
    known = {1e21: "1e+21", 1e20: "1" + "0" * 20, 1e-7: "1e-7", 1e-6: "0.000001", -0.0: "0"}
    assert {number: as_text(number) for number in known} == known


@pytest.mark.parametrize(
    "gives, source, value",
    [
        ("List of Int", "[-9 // 4, -9 % 4, 9 // -4, 9 % -4]", [-2, -1, -2, 1]),
        ("Float", "1 + 2", 3.0),
        ("Float", "Rate", 2.0),
        ("Decimal", "1 + 2", "3"),
        ("Decimal", "sum([])", "0"),
        ("Boolean", 'abs(-1) == decimal("1.0") and decimal("2") == 2', True),
        ("Decimal", '7 // 2 * decimal("1.10")', "3.30"),
        ("Decimal", 'decimal("10.00") / 4', "2.50"),
        ("Decimal", 'decimal("2") / 3', "0." + "6" * 27 + "7"),
        ("Decimal", 'round(decimal("-0.004"), 2)', "0.00"),
        ("Decimal", 'decimal("1e-100") * decimal("0.5")', "0." + "0" * 100),
        ("Decimal", 'max(3, decimal("2.5"))', "3"),
        ("Float", "max(3, 2.5) + round(2.5, 0)", 5.0),
        ("Int", "round(250, -2)", 200),
        ("List of Decimal", 'sort([10, decimal("9.5"), -1])', ["-1", "9.5", "10"]),
        ("Price", 'record Price { amount as decimal("0.1") }', {"amount": "0.1"}),
        ("Text", "text(State.busy)", "in-progress"),
        ("List of Text", 'split("a😀", "")', ["a", "😀"]),
        ("Optional of Text", 'first(split("", ","))', {"present": True, "value": ""}),
        ("Optional of Int", "first([])", {"present": False}),
        ("Int", 'days_between(date("2024-03-01"), add_days(date("2024-03-01"), -2))', -2),
        ("Float", "sum([])", 0.0),
        ("List of Float", "concat([], [1, 2.5])", [1.0, 2.5]),
        ("Optional of List of Float", "some([1])", {"present": True, "value": [1.0]}),
        ("Optional of Int", "none(Int)", {"present": False}),
        ("Text", 'f"{text(Size.large)} {{{text(6 / 2)}}}"', "large {3}"),
        ("Text", 'join([], ",")', ""),
        ("List of Text", 'sort(["\\uffff", "😀", "a"])', ["a", "😀", "\uffff"]),
        ("Boolean", 'date("2024-01-31") < date("2024-02-01")', True),
        ("Boolean", "false and 1 // (1 - 1) == 0", False),
        ("List of Int", "[6 // n for n in [0, 2] if n != 0]", [3]),
        ("List of List of Int", "[[n for n in [n, 9]] for n in [1, 2]]", [[1, 9], [2, 9]]),
        (
            "Card",
            'record Card { number as "1" }',
            {"number": "1", "since": "2020-01-02", "notes": []},
        ),
    ],
)
def test_a_value(gives, source, value):
    assert repr(evaluator(gives, source)({})) == repr(value)


@pytest.mark.parametrize(
    "gives, source, code",
    [
        ("Date", "date(t)", "DateValueInvalid"),
        ("Date", 'add_days(date("9999-12-30"), length(t))', "DateValueInvalid"),
        ("Decimal", "decimal(t)", "DecimalValueInvalid"),
        ("Decimal", 'decimal("1e99") * length(t)', "DecimalValueInvalid"),
        ("Decimal", 'decimal("0") / (length(t) - 11)', "RuntimeFailure"),
        ("Decimal", 'round(decimal("1"), length(t) * 10)', "RuntimeFailure"),
        ("Price", 'record Price { amount as decimal("1") / length(t) }', "RecordValueInvalid"),
        ("Card", "record Card { number as t }", "RecordValueInvalid"),
        ("Card", 'copy (record Card { number as "1" }) { number as t }', "RecordValueInvalid"),
        ("Int", "9007199254740991 + length(t) - 100", "RuntimeFailure"),
        ("Float", "1.5 / (length(t) - 11)", "RuntimeFailure"),
    ],
)
def test_a_fault_has_a_place_and_no_value(gives, source, code):
    found = fault(evaluator(gives, source, "t as Text"), t="canary-4417")
    assert found.code == code
    assert found.span.line > 1
    assert "canary" not in found.message


@pytest.mark.parametrize("source", ["[n]", "[n for m in [1]]"])
def test_an_unset_local_is_a_failure(source):
    assert fault(evaluator("List of Int", source, "n as Int")).code == "RuntimeFailure"


@pytest.mark.parametrize("source", ["sum(xs)", "length(sort(xs))", "length([1 for x in xs])"])
def test_the_loop_limit_holds_only_when_it_is_set(source):
    capped = evaluator("Int", source, "xs as List of Int", limit=3)
    assert capped({"xs": [1] * 3}) == 3
    assert fault(capped, xs=[1] * 4).code == "LoopIterationLimitExceeded"
    assert evaluator("Int", source, "xs as List of Int")({"xs": [1] * 500}) == 500


@pytest.mark.parametrize(
    "kind, source, start",
    [
        ("Text", "x ++ x", "a"),
        ("Text", 'f"{x}{x}"', "a"),
        ("Text", 'join(["", "", ""], x)', "a"),
        ("Text", 'replace(x, "a", "aaa")', "a"),
        ("List of Int", "concat(x, x)", [1]),
    ],
)
def test_doubling_is_stopped(kind, source, start):
    double, value = evaluator(kind, source, f"x as {kind}"), start
    with pytest.raises(Fault, match="ValueSizeLimitExceeded"):
        for _ in range(45):
            value = double({"x": value})
    assert len(value) > 500_000


@pytest.mark.parametrize(
    "source",
    [
        'length([t ++ "a" for a in xs]) > 0',
        "length([[[concat(xs, xs) for c in xs] for b in xs] for a in xs]) > 0",
        "length(sort([t for a in xs])) > 0",
        "one == other",
        "contains([one], other)",
        'length([a for a in xs if contains(t, "b")]) > 0',
        "length([upper(t) for a in xs]) > 0",
        'length(split(t, "a")) > 0',
    ],
)
def test_one_expression_has_bounded_work(source):
    def doubled():
        pair = {"halves": []}
        for _ in range(45):
            pair = {"halves": [pair, pair]}
        return pair

    run = evaluator("Boolean", source, "t as Text, xs as List of Int, one as Pair, other as Pair")
    found = fault(run, t="a" * 2**22, xs=[1] * 10_000, one=doubled(), other=doubled())
    assert found.code == "ValueSizeLimitExceeded"


def test_free_names_leave_out_what_a_comprehension_binds():
    takes = "a as List of Int, b as Int, unused as Int"
    program = compiled(
        function("F", "List of Int", "[a + b + sum([c for c in [b]]) for a in a]", takes)
    )
    assert free_names(program.definitions["function:app/F"].body[0].value) == ("a", "b")


@pytest.mark.parametrize(
    "kind, a, b, is_equal",
    [
        ("Json", {"a": [1, None]}, {"a": [1.0, None]}, True),
        ("Json", {"a": [1]}, {"a": [True]}, False),
        ("Json", "1.0", "1", False),
        ("Json", [], {}, False),
        ("Map of Decimal", {"a": "1", "b": "2"}, {"b": "2.0", "a": "1"}, True),
        ("Map of Decimal", {"a": "1"}, {"b": "1"}, False),
        (
            "List of Optional of Decimal",
            *([{"present": True, "value": it}] for it in ("1", "1.0")),
            True,
        ),
        (
            "List of Optional of Decimal",
            [{"present": True, "value": "1"}],
            [{"present": False}],
            False,
        ),
        ("List of Text", ["1"], ["1.0"], False),
    ],
)
def test_equality_goes_by_the_type(kind, a, b, is_equal):
    assert evaluator("Boolean", "a == b", f"a as {kind}, b as {kind}")({"a": a, "b": b}) is is_equal


def test_get_gives_an_optional():
    run = evaluator("List of Optional of Json", '[get(m, "a"), get(m, "b")]', "m as Map of Json")
    assert run({"m": {"a": None}}) == [{"present": True, "value": None}, {"present": False}]


def test_now_is_read_from_the_locals_also_inside_a_comprehension():
    run = evaluator(
        "List of Int", "[days_between(d, now()) for d in [date(now()), day]]", "day as Date"
    )
    assert run({NOW: "2024-03-01T00:00:01Z", "day": "2024-02-28"}) == [0, 2]


def test_the_application_s_decimal_context_changes_nothing():
    run = evaluator("Decimal", '-round(sum([decimal("1234.565"), 1]) * 1 / 1, 2)')
    with decimal.localcontext(prec=2, rounding=decimal.ROUND_UP, traps=[decimal.Inexact]):
        assert run({}) == "-1235.56"
