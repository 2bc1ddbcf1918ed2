import enum
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from tests.air.programs import compiled
from touba.air.type_text import parse_type
from touba.air.values import Mismatch, TooLarge, Validators, weigh

PROGRAM = compiled("""
enum Size
    small
    large
type Query
    code is Text format "digits" length 2..4
    tags are List of Text length 0..3
    limit is Int min 1 max 9 default 5
enum State
    busy as "in-progress"
type Price
    amount is Decimal min 0.1 max 5
type Node
    next is Optional of Node
function Find
    takes query as Query, weight as Float
    gives Int
    do
        give 1
""")
VALIDATORS = Validators(PROGRAM)
QUERY = {"code": "042", "tags": ["a"], "limit": 3}
APPROVAL = {
    "decision": "approved",
    "request_id": "r",
    "run_id": "r",
    "accepted_at": "now",
    "subject_ref": {"present": False},
    "comment": {"present": True, "value": "fine"},
    "attested_roles": [],
}
CANARY = "canary-4417"


def mismatch(validate, value):
    with pytest.raises(Mismatch) as caught:
        validate(value)
    return caught.value


@pytest.mark.parametrize(
    "type_ref, given, normal",
    [
        ("builtin:Int", 3.0, 3),
        ("builtin:Int", -(2**53 - 1), -(2**53 - 1)),
        ("builtin:Float", 3, 3.0),
        ("builtin:Date", "0001-01-01", "0001-01-01"),
        ("builtin:Text", enum.StrEnum("Colour", ["red"]).red, "red"),
        ("list:builtin:Float", (1, 2.5), [1.0, 2.5]),
        ("optional:builtin:Int", {"value": 1.0, "present": True}, {"present": True, "value": 1}),
        ("type:app/Size", "small", "small"),
        ("type:app/State", "in-progress", "in-progress"),
        ("type:app/Price", {"amount": 0.1}, {"amount": "0.1"}),
        (
            "list:builtin:Decimal",
            ["12.50", "+007", "-0.0", ".5", "1.5E3"],
            ["12.50", "7", "0.0", "0.5", "1500"],
        ),
        (
            "list:builtin:Decimal",
            [19.99, 1e-7, 2**64, Decimal("1.10")],
            ["19.99", "0.0000001", str(2**64), "1.10"],
        ),
        ("builtin:DateTime", "2026-01-01T00:30:00.000+01:00", "2025-12-31T23:30:00Z"),
        ("builtin:DateTime", "0001-01-01t00:00:00.1234567890z", "0001-01-01T00:00:00.123456789Z"),
        (
            "builtin:DateTime",
            datetime(2026, 3, 2, 9, 30, 0, 250000, UTC),
            "2026-03-02T09:30:00.25Z",
        ),
        ("builtin:Date", date(2024, 2, 29), "2024-02-29"),
        ("map:builtin:Float", {"b": 1, "": 2}, {"b": 1.0, "": 2.0}),
        (
            "builtin:Json",
            {"a": (None, 2**64 - 1, -(2**63), 1.0, True)},
            {"a": [None, 2**64 - 1, -(2**63), 1.0, True]},
        ),
        ("type:app/Query", dict(reversed(QUERY.items())), QUERY),
        ("builtin:Approval", APPROVAL, APPROVAL),
    ],
)
def test_a_value_is_normalised(type_ref, given, normal):
    assert repr(VALIDATORS.for_type(parse_type(type_ref))(given)) == repr(normal)


@pytest.mark.parametrize(
    "type_ref, values",
    [
        ("builtin:Int", [True, 1.5, "1", None, 2**53, float("nan"), float("inf")]),
        ("builtin:Float", [False, "1", float("nan"), float("-inf"), 10**400]),
        ("builtin:Boolean", [0, 1, "true"]),
        ("builtin:Text", [1, None, b"a", "\ud800"]),
        ("builtin:Date", ["2023-02-29", "0000-01-01", "20240101", "2024-W01-1", "2024-01-01\n", 1]),
        ("builtin:Date", [datetime(2026, 3, 2, tzinfo=UTC)]),
        ("list:builtin:Text", ["ab", {}, [1]]),
        ("optional:builtin:Int", [None, 1, {"present": 0}, {"present": True}]),
        ("optional:builtin:Int", [{"present": False, "value": 1}, {"present": True, "other": 1}]),
        ("type:app/Size", ["medium", [], 0]),
        ("type:app/State", ["busy"]),
        ("type:app/Price", [{"amount": "0.09999999999999999999"}, {"amount": "5.01"}]),
        (
            "builtin:Decimal",
            ["", " 1", "1\n", "1_0", "1,5", "٤", "NaN", "Infinity", True, None, []],
        ),
        ("builtin:Decimal", ["1e100", "1e-101", "1e999999999", "9" * 10**6, 10**5000, 1e300]),
        ("builtin:Decimal", [float("nan"), Decimal("sNaN"), Decimal("-Inf"), 12345678901234567.89]),
        ("builtin:DateTime", ["2026-03-02", "2026-03-02T09:30:00", "2026-03-02T09:30Z", 1]),
        (
            "builtin:DateTime",
            ["2026-02-30T09:30:00Z", "2026-03-02T24:00:00Z", datetime(2026, 3, 2)],
        ),
        ("builtin:DateTime", ["0001-01-01T00:00:00+01:00", "2026-03-02T09:30:00+24:00"]),
        ("map:builtin:Int", [[], {1: 1}, {"a": "1"}, {"\ud800": 1}]),
        ("builtin:Json", [2**64, -(2**63) - 1, [float("inf")], {1: 1}, {"a": b""}, {1}, "\ud800"]),
        ("type:app/Query", [{**QUERY, "code": it} for it in ("4", "12345", "4x", "٤٢")]),
        ("type:app/Query", [{**QUERY, "limit": 0}, {**QUERY, "limit": 10}, {**QUERY, 1: 1}]),
        ("type:app/Query", [{**QUERY, "tags": ["a"] * 4}, {"code": "42", "tags": []}, []]),
        ("builtin:Approval", [{**APPROVAL, "decision": "maybe"}]),
    ],
)
def test_a_wrong_value_is_refused(type_ref, values):
    for value in values:
        assert mismatch(VALIDATORS.for_type(parse_type(type_ref)), value).expected


def test_the_result_shares_nothing_with_the_input():
    assert VALIDATORS.for_type(parse_type("type:app/Query"))(QUERY)["tags"] is not QUERY["tags"]


@pytest.mark.parametrize(
    "query, path",
    [
        ({**QUERY, "tags": ["a", "b", [CANARY]]}, "query.tags[2]"),
        ({**QUERY, "code": CANARY}, "query.code"),
        ({**QUERY, CANARY: 1}, "query"),
        ({CANARY: 1, "tags": [], "limti": 1}, "query.code"),
        ({"tags": [], "limti": 1}, "query.limit"),
    ],
)
def test_a_mismatch_gives_the_place_and_no_value(query, path):
    validate = VALIDATORS.for_parameters(PROGRAM.definitions["function:app/Find"].takes)
    found = mismatch(validate, {"query": query, "weight": 1})
    assert found.path == path
    assert CANARY not in f"{found} {found!r}"


@pytest.mark.parametrize("type_ref", ["map:list:builtin:Int", "builtin:Json"])
def test_a_mismatch_does_not_name_a_key_of_the_value(type_ref):
    found = mismatch(VALIDATORS.for_type(parse_type(type_ref)), {CANARY: [1, b""]})
    assert found.path == "*[1]"


def test_json_that_holds_itself_is_too_deep():
    value = []
    value.append({"again": value})
    assert "100 deep" in mismatch(VALIDATORS.for_type(parse_type("builtin:Json")), value).expected


def chain(length):
    node = {"next": {"present": False}}
    for _ in range(length - 1):
        node = {"next": {"present": True, "value": node}}
    return node


def test_nesting_stops_at_100_for_validating_and_weighing_alike():
    validate = VALIDATORS.for_type(parse_type("type:app/Node"))
    assert validate(chain(50)) == chain(50)
    assert weigh(chain(50)) > 0
    assert "100 deep" in mismatch(validate, chain(51)).expected
    with pytest.raises(TooLarge, match="100 deep"):
        weigh(chain(51))


def test_a_weight_is_near_the_size_of_the_json():
    value = [{**QUERY, "note": "été" * 30}] * 20
    size = len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode())
    assert 0.8 * size < weigh(value) < 1.2 * size


@pytest.mark.parametrize(
    "leaf, limit", [(1, "items"), ("x" * 2**20, "MiB"), ("é" * 2**20, "MiB")], ids=range(3)
)
def test_shared_structure_is_refused(leaf, limit):
    value = leaf
    for _ in range(90 if limit == "items" else 12):
        value = [value, value]
    with pytest.raises(TooLarge, match=limit):
        weigh(value)
