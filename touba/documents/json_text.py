"""Strict JSON: no repeated keys, no NaN, bounded depth, and faults placed at their line."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import field, frozen

from touba.diagnostics import Diagnostic, Label, Severity, Span, ToubaError
from touba.documents.files import MIB, read_text
from touba.documents.leaks import may_be_part_of_a_secret

JsonPath = tuple[str | int, ...]
MAX_DOCUMENT_BYTES = 64 * MIB

_SEPARATORS = re.compile(r"[\s,:]*")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_STRING_OR_BAD_NUMBER = r'"(?:\\.|[^"\\])*+"|(NaN|-?Infinity|(?<!\d)\d{4300})'
_PLAIN_KEY = re.compile(r"[A-Za-z_$][A-Za-z0-9_]*")


@frozen
class Document:
    name: str
    text: str
    value: Any
    _members: dict[int, dict[str | int, tuple[int, int]]] = field(
        factory=dict, init=False, eq=False
    )
    """By where a container starts. Many faults share one, and scanning it is slow."""

    def diagnostic(
        self,
        code: str,
        path: JsonPath,
        message: str,
        help: str | None = None,
        severity: Severity = "error",
    ) -> Diagnostic:
        label = Label(_span(self.name, self.text, self._offset(path)))
        return Diagnostic(code, f"{path_text(path)}: {message}", label, (), help, severity)

    def _offset(self, path: JsonPath) -> int:
        """Where the deepest existing step of a path starts."""
        found = at = _skip(self.text, 0)
        with suppress(RecursionError):  # The first reading may have had more of the stack left.
            for step in path:
                if at not in self._members:
                    self._members[at] = dict(_members(self.text, at))
                if step not in self._members[at]:
                    break
                found, at = self._members[at][step]
        return found


def path_text(path: JsonPath) -> str:
    """`$.bindings["tool:a/B"].grants[0]`."""
    return "$" + "".join(map(_step_text, path))


def _step_text(step: str | int) -> str:
    if isinstance(step, int):
        return f"[{step}]"
    if may_be_part_of_a_secret(step):
        return '["…"]'
    return f".{step}" if _PLAIN_KEY.fullmatch(step) else f"[{json.dumps(step, ensure_ascii=False)}]"


def read_document(path: Path, *, code: str, max_bytes: int = MAX_DOCUMENT_BYTES) -> Document:
    return parse_document(read_text(path, code=code, max_bytes=max_bytes), str(path), code=code)


def parse_document(text: str, name: str, *, code: str) -> Document:
    repeats: list[tuple[dict[str, Any], str]] = []

    def keep_unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        if len(mapping) < len(pairs):
            seen: set[str] = set()
            for key, _ in pairs:
                if key in seen:
                    repeats.append((mapping, key))
                seen.add(key)
        return mapping

    def refuse(message: str, help: str, offset: int = 0) -> ToubaError:
        found = Diagnostic(code, message, Label(_span(name, text, offset)), help=help)
        return ToubaError(code, f"{name} is not valid JSON", diagnostics=[found])

    try:
        value = json.loads(text, object_pairs_hook=keep_unique, parse_constant=_no_constant)
        if _SURROGATE_ESCAPE.search(text):
            json.dumps(value, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        if not text.strip():
            raise refuse("not valid JSON: it is empty", "Write a JSON object.") from None
        help = "JSON takes straight double quotes, and has no comments or trailing commas."
        raise refuse(f"not valid JSON: {error.msg.lower()}", help, error.pos) from None
    except RecursionError:
        raise refuse("the JSON is nested too deeply", "Flatten it.") from None
    except UnicodeEncodeError:
        raise refuse("a string holds half a surrogate pair", "Write the whole pair.") from None
    except ValueError:
        at = next((it.start() for it in re.finditer(_STRING_OR_BAD_NUMBER, text) if it[1]), 0)
        message = "a number is NaN, infinite or too long"
        raise refuse(message, "Write a finite number.", at) from None
    document = Document(name, text, value)
    if repeats:
        mapping, key = repeats[-1]  # The last one found cannot be inside a discarded value.
        path = (*_path_to(mapping, value), key)
        found = document.diagnostic(code, path, "this key is repeated", "Keep only one of them.")
        raise ToubaError(code, f"{name} repeats a key", diagnostics=[found])
    return document


def _no_constant(name: str) -> None:
    raise ValueError(name)


def _path_to(wanted: object, root: Any) -> JsonPath:
    pending: list[tuple[Any, JsonPath]] = [(root, ())]
    while True:
        value, path = pending.pop()
        if value is wanted:
            return path
        children = value.items() if isinstance(value, dict) else enumerate(value)
        pending += [(it, (*path, step)) for step, it in children if isinstance(it, dict | list)]


def _members(text: str, opener: int) -> Iterator[tuple[str | int, tuple[int, int]]]:
    """Each key or index of a container, with where it starts and where its value does."""
    if text[opener] not in "{[":
        return
    read = json.JSONDecoder().raw_decode
    at, index = _skip(text, opener + 1), 0
    while text[at] not in "}]":
        start, key = at, index
        if text[opener] == "{":
            key, at = read(text, at)
            at = _skip(text, at)
        yield key, (start, at)
        at, index = _skip(text, read(text, at)[1]), index + 1


def _skip(text: str, at: int) -> int:
    match = _SEPARATORS.match(text, at)
    return match.end() if match else at


def _span(name: str, text: str, offset: int) -> Span:
    line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
    return Span(name, line, column, line, column + 1)
