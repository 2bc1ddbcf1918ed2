"""The files that hold secret values: dotenv files and local stores. No fault quotes one."""

import io
import re
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

from attrs import frozen

from touba.diagnostics import Diagnostic, Label, Span, ToubaError
from touba.documents.files import MIB, read_text
from touba.documents.json_text import read_document
from touba.documents.shapes import MAX_FAULTS, Shapes
from touba.host.scalars import NO_NUL

INVALID = "InvalidSecretsFile"

_QUOTED = re.compile(r"""[^=]*=[^\S\n]*(?:'((?:\\.|[^'\\])*)'|"((?:\\.|[^"\\])*)")""", re.DOTALL)
_ESCAPE = re.compile(r'\\([nrt"\\])')
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}
# No environment can hold a NUL, and python-dotenv takes quadratic time over a run of blanks.
_UNREADABLE = re.compile(r"\0|[^\S\n]{200}")


@frozen
class _Store:
    store_version: Literal["touba-secret-store-local-v1"]
    secrets: dict[str, Annotated[str, NO_NUL]]


def read_dotenv(path: Path) -> Mapping[str, str]:
    from dotenv.parser import parse_stream

    text = io.StringIO(read_text(path, code=INVALID, max_bytes=MIB), newline=None).read()
    if found := _UNREADABLE.search(text):
        problem = "this line holds a NUL character, or 200 blanks in a row"
        number = text.count("\n", 0, found.start()) + 1
        raise _bad_lines(path, [number], problem, "Remove them, and save the file as UTF-8.")
    lines = list(parse_stream(io.StringIO(text)))
    bad = (it.original for it in lines if it.error or (it.key and it.value is None))
    if numbers := [_line_number(*it) for it in islice(bad, MAX_FAULTS)]:
        help = "Write `NAME=value`, close any quote, and start a comment with `#`."
        raise _bad_lines(path, numbers, "this line is not a setting", help)
    return {it.key: _value(it.original.string, it.value or "") for it in lines if it.key}


def _value(written: str, parsed: str) -> str:
    """python-dotenv decodes more escapes than this format has, which would change a password."""
    quoted = _QUOTED.match(written)
    if quoted is None:
        return parsed
    literal, escaped = quoted.groups("")
    return literal or _ESCAPE.sub(lambda match: _CONTROLS.get(match[1], match[1]), escaped)


def _line_number(written: str, first_line: int) -> int:
    """The parser counts the blank lines before a setting as part of it."""
    return first_line + written.count("\n", 0, -len(written.lstrip()))


def _bad_lines(path: Path, numbers: list[int], problem: str, help: str) -> ToubaError:
    places = (Label(Span(str(path), number, 1, number, 2)) for number in numbers)
    found = [Diagnostic(INVALID, problem, place, help=help) for place in places]
    return ToubaError(INVALID, f"{path} is not a dotenv file", diagnostics=found)


def read_store(path: Path) -> Mapping[str, str]:
    document = read_document(path, code=INVALID)
    store, faults = Shapes().decode(_Store, document.value)
    if store is None:
        found = [document.diagnostic(INVALID, it.path, it.message, it.help) for it in faults]
        raise ToubaError(INVALID, f"{path} is not a secret store", diagnostics=found)
    return store.secrets
