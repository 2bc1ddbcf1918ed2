"""Annotations, honoured on the way into a function and on the way out."""

import json
import subprocess
import sys
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum, IntEnum, StrEnum
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, TypedDict, TypeVar
from uuid import UUID

import attrs
import pydantic
import pytest

from touba.air.definitions import Enum as DeclaredEnum
from touba.air.definitions import Field, Parameter, Program, Record, RunLimits, Tool
from touba.air.type_text import parse_type
from touba.diagnostics import NOWHERE
from touba.handlers.functions.loading import fit_function

CANARY = "canary-8841"
BOX, SIZE, TREE = "type:app/Box", "enum:app/Size", "type:app/Tree"
SHELF = "type:app/Shelf"
TEXT, JSON, DATE = "builtin:Text", "builtin:Json", "builtin:Date"
ABSENT = {"present": False}
DAY = date(2031, 4, 9)
T = TypeVar("T")


def some(value):
    return {"present": True, "value": value}


def record(ref, **types):
    fields = tuple(Field(name, parse_type(it), None, None, NOWHERE) for name, it in types.items())
    return Record(ref, fields, NOWHERE)


DEFINITIONS = [
    DeclaredEnum(SIZE, ("small", "very_large"), NOWHERE, ("small", "very-large")),
    record(BOX, size=SIZE, packed=f"optional:{DATE}"),
    record(SHELF, items=f"list:{BOX}"),
    record(TREE, children=f"list:{TREE}"),
]
PROGRAM = Program("module:app", {it.ref: it for it in DEFINITIONS}, RunLimits())
FULL, EMPTY = (
    {"size": "very-large", "packed": some("2031-04-09")},
    {"size": "small", "packed": ABSENT},
)

ByValue = StrEnum("ByValue", {"S": "small", "XL": "very-large"})
ByName = IntEnum("ByName", {"SMALL": 0, "VERY_LARGE": 1})
Swapped = Enum("Swapped", {"small": "very-large", "very_large": "small"})


@dataclass
class Box:
    size: ByName
    packed: "date | None"


@attrs.frozen
class AttrsBox:
    size: ByValue
    packed: date = DAY


class Model(pydantic.BaseModel, strict=True):
    size: ByName = pydantic.Field(alias="Size")
    packed: date | None


@attrs.frozen
class PrivateBox:
    _size: ByValue
    packed: date | None


Days = pydantic.RootModel[list[date]]


class Row(NamedTuple):
    size: str
    packed: date | None


class Present(TypedDict, Generic[T]):
    present: Literal[True]
    value: T


class Absent(TypedDict):
    present: Literal[False]


class JsonBox(TypedDict):
    size: Literal["small", "very-large"]
    packed: Present[str] | Absent


class TypedBox(TypedDict):
    size: str
    packed: date | None


@dataclass
class Tree:
    children: list["Tree"]


@dataclass(kw_only=True)
class Page(Generic[T]):
    items: list[T]
    total: "OnlyForTypeCheckers" = 0  # noqa: F821
    _shown: bool = field(default=False, init=False)


@dataclass
class Cat:
    name: str


@dataclass
class Dog:
    name: str
    tricks: int


def call(function, takes, gives, value):
    parameters = (Parameter("it", parse_type(takes), NOWHERE),)
    tool = Tool("tool:app/Work", None, parameters, parse_type(gives), (), (), (), None, NOWHERE)
    fitted = fit_function(function, "work", tool, PROGRAM, Path.cwd())
    return fitted.start({"arguments": {"it": value}}, b"", {})


def received(type_text, annotation, value):
    seen = []

    def work(it):
        seen.append(it)
        return it

    work.__annotations__ = {"it": annotation, "return": annotation}
    reply = call(work, type_text, type_text, value)
    assert isinstance(reply, bytes), reply
    return seen[0], json.loads(reply)["value"]


CONVERTED = [
    (DATE, date, "2031-04-09", DAY),
    (DATE, "date", "2031-04-09", DAY),
    (DATE, Annotated[NewType("Day", date), "x"], "2031-04-09", DAY),
    ("builtin:Decimal", Decimal, "12.50", Decimal("12.50")),
    ("builtin:Float", Decimal, 0.1, Decimal("0.1")),
    ("builtin:Int", Decimal, 3, Decimal(3)),
    (TEXT, UUID, str(UUID(int=7)), UUID(int=7)),
    (TEXT, Path, "a/b", Path("a/b")),
    (TEXT, ByValue, "small", ByValue.S),
    (f"map:{DATE}", dict[int, date], {"7": "2031-04-09"}, {7: DAY}),
    (SIZE, ByValue, "very-large", ByValue.XL),
    (SIZE, ByName, "small", ByName.SMALL),
    (SIZE, Swapped, "small", Swapped.very_large),
    (f"optional:{TEXT}", str | None, ABSENT, None),
    (f"optional:{TEXT}", str | None, some(""), ""),
    (f"optional:{SIZE}", ByName | None, some("small"), ByName.SMALL),
    (f"optional:map:{JSON}", dict | None, some(ABSENT), ABSENT),
    (f"list:optional:{DATE}", list[date | None], [ABSENT, some("2031-04-09")], [None, DAY]),
    (f"list:{DATE}", Iterable[date], ["2031-04-09"], [DAY]),
    (f"list:{TEXT}", frozenset[str], ["a", "b"], frozenset("ab")),
    (f"list:{TEXT}", tuple[str, ...], ["a"], ("a",)),
    (f"map:{BOX}", Mapping[str, Box], {"a": EMPTY}, {"a": Box(ByName.SMALL, None)}),
    (BOX, Box, FULL, Box(ByName.VERY_LARGE, DAY)),
    (BOX, AttrsBox, FULL, AttrsBox(ByValue.XL)),
    (BOX, Model, FULL, Model(Size=ByName.VERY_LARGE, packed=DAY)),
    (BOX, PrivateBox, FULL, PrivateBox(ByValue.XL, DAY)),
    (f"list:{DATE}", Days, ["2031-04-09"], Days([DAY])),
    (DATE, pydantic.FutureDate | None, "2931-04-09", DAY.replace(year=2931)),
    (TEXT, pydantic.HttpUrl, "https://shop.example/", pydantic.HttpUrl("https://shop.example/")),
    (BOX, Row, EMPTY, Row("small", None)),
    (BOX, TypedBox, FULL, {"size": "very-large", "packed": DAY}),
    (f"optional:{BOX}", JsonBox | None, some(FULL), FULL),
    (SHELF, Page[Box], {"items": [EMPTY]}, Page(items=[Box(ByName.SMALL, None)])),
    (TREE, Tree, {"children": [{"children": []}]}, Tree([Tree([])])),
    (JSON, Cat | Dog, {"name": "Rex", "tricks": 2}, Dog("Rex", 2)),
    (JSON, int | list[str] | date, "2031-04-09", DAY),
]
KEPT = [
    (DATE, str, "2031-04-09"),
    (DATE, "Unknown", "2031-04-09"),
    (DATE, str | date, "2031-04-09"),
    (BOX, dict[str, Any], FULL),
    (BOX, JsonBox, FULL),
    (BOX, str, FULL),
    (f"list:{BOX}", Sequence[JsonBox], [EMPTY]),
    (f"optional:{TEXT}", dict, ABSENT),
    (f"optional:{TEXT}", dict | None, ABSENT),
    (f"optional:{TEXT}", Any, some("a")),
    (f"optional:{TEXT}", Present[str] | Absent, ABSENT),
    (JSON, Any, [None, 2**64 - 1]),
]


@pytest.mark.parametrize("type_text, annotation, value, wanted", CONVERTED)
def test_a_value_arrives_as_annotated_and_goes_back_unchanged(type_text, annotation, value, wanted):
    seen, back = received(type_text, annotation, value)
    assert (seen, type(seen), back) == (wanted, type(wanted), value)


@pytest.mark.parametrize("type_text, annotation, value", KEPT)
def test_an_annotation_that_the_json_form_meets_keeps_it(type_text, annotation, value):
    assert received(type_text, annotation, value) == (value, value)


def test_a_moment_is_aware_both_ways():
    seen, _ = received("builtin:DateTime", datetime, "2031-04-09T10:00:00Z")
    assert seen == datetime(2031, 4, 9, 10, tzinfo=UTC)
    local = seen.astimezone(timezone(timedelta(hours=2)))
    assert b"2031-04-09T12:00:00+02:00" in call(lambda it: local, TEXT, "builtin:DateTime", "")


def test_a_field_whose_annotation_is_unknown_keeps_its_form_inside_its_class():
    page = {"items": ["2031-04-09"], "total": "7"}
    assert received(JSON, Page[date], page)[0] == Page(items=[DAY], total="7")
    assert received(JSON, Page, {"items": ["2031-04-09"]})[0] == Page(items=["2031-04-09"])


def test_an_absent_optional_falls_to_a_default():
    def work(it: int = 10):
        return it

    assert json.loads(call(work, "optional:builtin:Int", "builtin:Int", ABSENT))["value"] == 10
    assert received(BOX, AttrsBox, EMPTY)[0] == AttrsBox(ByValue.S, DAY)


def test_an_argument_that_cannot_be_built_starts_nothing_and_is_not_shown():
    def work(it: UUID):
        raise AssertionError

    fault = call(work, TEXT, TEXT, CANARY)
    assert (fault.code, fault.started) == ("ToolHandlerProcessError", False)
    assert "`it`" in fault.message and CANARY not in fault.message + fault.help


def test_any_real_number_is_a_result():
    reply = call(lambda it: [Fraction(1, 4)], TEXT, "list:builtin:Float", "")
    assert json.loads(reply)["value"] == [0.25]


@pytest.mark.parametrize(
    "gives, returned",
    [
        (JSON, float("nan")),
        (JSON, {"means": (None, Dog("Rex", float("inf")))}),
        (f"map:{JSON}", {"mean": [float("-inf")]}),
        (f"list:optional:{JSON}", deque([float("nan")])),
    ],
)
def test_a_number_that_is_not_finite_never_becomes_null(gives, returned):
    fault = call(lambda it: returned, TEXT, gives, "")
    assert fault.code == "ToolHandlerInvalidResponse" and "NaN or an infinity" in fault.message


def test_a_real_null_passes_beside_other_values():
    returned = deque([None, 1.5, UUID(int=0), ByName.SMALL, DAY])
    wanted = [None, 1.5, str(UUID(int=0)), 0, "2031-04-09"]
    assert json.loads(call(lambda it: returned, TEXT, JSON, ""))["value"] == wanted


@pytest.mark.parametrize("cls", [ByName, Enum("Plain", {"SMALL": 7})])
def test_a_text_reaches_an_enum_by_member_name(cls):
    assert received(TEXT, cls, "SMALL")[0] is cls.SMALL


def test_a_decimal_reaches_an_int_only_if_it_is_whole():
    def work(it: int):
        return repr(it)

    assert json.loads(call(work, "builtin:Decimal", TEXT, "2.00"))["value"] == "2"
    assert call(work, "builtin:Decimal", TEXT, "2.50").started is False


def test_a_result_that_holds_itself_is_a_named_error():
    tree = Tree([])
    tree.children.append(tree)
    assert call(lambda it: tree, TEXT, TREE, "").code == "ToolHandlerInvalidResponse"


def test_the_library_is_imported_only_for_a_class():
    script = "import sys, touba.handlers.functions.serving; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"cattrs", "pydantic", "asyncio", "touba.guard"} & {*loaded}
