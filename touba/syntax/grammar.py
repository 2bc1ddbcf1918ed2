"""Makes a Lark parser of the grammar, which builds the classes of `nodes`."""

from contextlib import suppress
from functools import cache
from importlib.util import cache_from_source
from pathlib import Path
from sys import intern
from types import SimpleNamespace

from lark import Lark

from touba.syntax.nodes import CLASSES


def grammar_text() -> str:
    return Path(__file__).with_name("touba.lark").read_text("utf-8")


@cache
def lalr() -> Lark:
    # Lark's cache is a pickle, by default in the shared temporary folder. Beside our bytecode,
    # whoever can write it could already change this code. Lark goes on if it cannot write there.
    tables = Path(cache_from_source(__file__)).with_suffix(".tables")
    with suppress(OSError):
        tables.parent.mkdir(parents=True, exist_ok=True)
    return Lark(
        grammar_text(),
        parser="lalr",
        lexer="basic",
        keep_all_tokens=True,
        transformer=SimpleNamespace(**CLASSES),
        cache=str(tables),
    )


@cache
def terminals() -> dict[str, str]:
    """Each keyword and symbol, with the name of its terminal."""
    return {it.pattern.value: intern(str(it.name)) for it in lalr().terminals}
