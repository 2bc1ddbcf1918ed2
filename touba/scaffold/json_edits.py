"""Adding to a JSON file without moving a byte of what its author wrote."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

_GAP = re.compile(r"[\s,:]*")
_BLANK = re.compile(r"\s*")
_INDENT = re.compile(r"[ \t]*")
_ENTRY_DEPTH = 2
"""Down to a binding or a resource, each key gets a line of its own."""

_read = json.JSONDecoder().raw_decode


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def fresh(value: dict[str, Any]) -> str:
    return _written(value, 0, "\n", "  ") + "\n"


def extended(text: str, value: dict[str, Any]) -> str:
    """`value` is what `text` holds, with more at the end of any of its objects and lists."""
    root = _past(_BLANK, text, 0)
    unit = _gap_after(text, root).rpartition("\n")[2] or "  "
    pieces: list[str] = []
    copied = 0
    for edit in _edits(text, root, value, 0, unit):
        pieces += (text[copied : edit.start], edit.text)
        copied = edit.end
    return "".join(pieces) + text[copied:]


def _edits(text: str, start: int, value: Any, depth: int, unit: str) -> Iterator[_Edit]:
    at, count, end = _past(_BLANK, text, start + 1), 0, start
    while text[at] not in "]}":
        step = count
        if isinstance(value, dict):
            step, at = _read(text, at)
            at = _past(_GAP, text, at)
        old, end = _read(text, at)
        if old != value[step]:
            yield from _edits(text, at, value[step], depth + 1, unit)
        at, count = _past(_GAP, text, end), count + 1
    if count == 0:
        yield _Edit(start, at + 1, _written(value, depth, _line_break_at(text, start), unit))
    else:
        gap = _gap_after(text, start)
        gap = gap[gap.rfind("\n") - ("\r\n" in gap) :] if "\n" in gap else ""
        added = islice(_members(value, depth, gap, unit), count, None)
        yield _Edit(end, end, "".join(f",{gap or ' '}{member}" for member in added))


def _written(value: Any, depth: int, line_break: str, unit: str) -> str:
    """`line_break` includes the current indentation. Without one, all goes on one line."""
    is_entry = isinstance(value, dict) and value and depth <= _ENTRY_DEPTH
    is_table = isinstance(value, list) and len(value) > 1 and isinstance(value[0], dict)
    if not (line_break and (is_entry or is_table)):
        # A person reviews this file, so characters that they could not see are escaped.
        text = json.dumps(value, ensure_ascii=False)
        return text if text.isprintable() else json.dumps(value)
    inner = line_break + unit
    members = ",".join(inner + member for member in _members(value, depth, inner, unit))
    return f"{{{members}{line_break}}}" if is_entry else f"[{members}{line_break}]"


def _members(value: Any, depth: int, line_break: str, unit: str) -> Iterator[str]:
    if isinstance(value, list):
        return (_written(item, depth + 1, line_break, unit) for item in value)
    return (
        f"{json.dumps(key)}: {_written(item, depth + 1, line_break, unit)}"
        for key, item in value.items()
    )


def _line_break_at(text: str, offset: int) -> str:
    newline = text.rfind("\n", 0, offset)
    if newline < 0:
        return ""
    ending = "\r\n" if text[newline - 1] == "\r" else "\n"
    return ending + text[newline + 1 : _past(_INDENT, text, newline + 1)]


def _gap_after(text: str, opener: int) -> str:
    return text[opener + 1 : _past(_BLANK, text, opener + 1)]


def _past(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at
