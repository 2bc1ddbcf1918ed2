"""`touba python import`."""

import json

import pytest
from typer.testing import CliRunner

import touba
from touba.cli import application

SHOP = '''
from __future__ import annotations

import enum, functools, sqlite3
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from os.path import join
from typing import Annotated, Literal, NotRequired, TypedDict

from pydantic import AwareDatetime, HttpUrl
from touba.sdk import Context

class Speed(enum.Enum):
    SLOW = 1
    NEXT_DAY = 2

class Extras(TypedDict):
    note: NotRequired[str]

@dataclass
class Order:
    total: Decimal
    speed: Speed
    due: date | None
    parts: list[Order] = field(default_factory=list)

def place(order: Order, context: Context, state: Literal["in-progress", "done"] = "done") -> Order:
    """Place an "order".

    Args:
        order: What to buy.
    """
    assert state == "done" and context.tool_ref
    return Order(order.total * 2, order.speed, order.due, [order])

@functools.lru_cache
def count(sku: Annotated[str, "The stock code."], db: sqlite3.Connection = None) -> None: ...

async def tag(anything, either: int | str, extras: Extras, by: dict[str, float] = {}) -> set[str]:
    return {repr(extras), "b"}

def visit(page: HttpUrl, at: AwareDatetime) -> int: ...
def query(db: sqlite3.Connection) -> int: ...
def rows() -> list[int]: yield 1
def shout(Text: str) -> str: ...
def photo() -> bytes: ...
def _private() -> int: ...

class Lazy:
    def __call__(self): ...
    def __getattr__(self, name): raise RuntimeError("not configured")

client = Lazy()
'''
GENERIC = """
import enum
from dataclasses import dataclass
from datetime import date
from typing import Generic, TypeVar

T = TypeVar("T")
Rights = enum.Flag("Rights", "READ WRITE")

@dataclass
class Page(Generic[T]):
    items: list[T]

@dataclass
class Endless(Generic[T]):
    inner: "Endless[list[T]]"

def days(rights: Rights) -> Page[date]: ...
def tally() -> dict[tuple[Rights], int]: ...
def deepen() -> Endless[int]: ...
"""
MAIN = """
module desk
import type Order from shop
import tool Place from shop
import type State from shop

strategy Main
    takes order as Order
    gives Order
    uses Place
    do
        Place
            with order as order
            with state as none(State)
            into placed
        give placed
"""


def run_import(*arguments):
    words = ["python", "import", *arguments]
    return CliRunner().invoke(application("touba", "python"), words, catch_exceptions=False)


def test_signatures_and_docstrings_become_tools_that_run_once_reviewed(project):
    project.write("shop.py", b"\xef\xbb\xbf" + SHOP.replace("\n", "\r\n").encode())
    warnings = run_import("shop").stderr
    source = (project.root / "shop.tb").read_text()
    for line in [
        'description "Place an \\"order\\"."',
        'takes order as Order described "What to buy."',
        'takes sku as Text described "The stock code."',
        "takes state as Optional of State",
        'in_progress as "in-progress"',
        'next_day as "NEXT_DAY"',
        "note is Optional of Text",
        "takes anything as Json",
        "takes either as Json",
        "takes by as Map of Float",
        "gives List of Text",
        "takes page as Text",
        "takes at as DateTime",
    ]:
        assert f"    {line}\n" in source
    for told in [
        "`Connection` has no",
        "a generator",
        "`Text`",
        "`bytes`",
        "`db` keeps",
        "`by` is",
    ]:
        assert told in " ".join(warnings.split())

    manifest = json.loads((project.root / "touba.manifest.json").read_text())
    assert list(manifest["bindings"]) == [
        f"tool:shop/{it}" for it in ("Place", "Count", "Tag", "Visit")
    ]
    project.source(MAIN)
    due = {"present": True, "value": "2031-04-09"}
    order = {"total": "1.25", "speed": "NEXT_DAY", "due": due, "parts": []}

    def run():
        with touba.Runtime(project.program(), touba.Host(project.root)) as runtime:
            return runtime.run(inputs={"order": order})

    assert run().reason == "ToolBindingReviewRequired"
    manifest["bindings"]["tool:shop/Place"]["effect_contract"] = {"kind": "none"}
    project.write("touba.manifest.json", manifest)
    assert run().value == {**order, "total": "2.50", "parts": [order]}


def test_a_generic_record_keeps_its_items_type_and_flags_are_a_number(project):
    project.write("shop.py", GENERIC)
    warnings = " ".join(run_import("shop").stderr.split())
    source = (project.root / "shop.tb").read_text()
    assert "type DatePage\n    items is List of Date\n" in source
    assert "    takes rights as Int\n    gives DatePage\n" in source
    assert "`dict[tuple[Rights], int]` has no" in warnings and "nest too deeply" in warnings


@pytest.mark.parametrize(
    "arguments, told",
    [
        (["shop.py"], "MODULE:FUNCTION"),
        (["shap"], "Did you mean `shop`?"),
        (["shop:plase"], "Did you mean `place`?"),
        (["shop:photo"], "`bytes` has no Touba type"),
        (["shop:Order"], "it is a class"),
        (["shop:client"], "looking at it raised RuntimeError"),
        (["broken"], "ZeroDivisionError at"),
        (["shop", "--module", "Shop"], "lower-case"),
        (["shop", "--module", "mine"], "already exists"),
    ],
)
def test_an_import_that_fails_says_why_and_writes_nothing(project, arguments, told):
    for name, text in {"shop.py": SHOP, "broken.py": "1 / 0", "mine.tb": "module mine"}.items():
        project.write(name, text)
    before = set(project.root.iterdir())
    with pytest.raises(touba.ToubaError) as caught:
        run_import(*arguments)
    assert caught.value.code == "PythonImportFailed"
    assert told in f"{caught.value.message} {caught.value.help}"
    assert set(project.root.iterdir()) == before
