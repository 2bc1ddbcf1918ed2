"""Lines for a terminal, in which other people's text stays text."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Literal

from touba.air.refs import kind_of, name_of
from touba.diagnostics import printable

Style = Literal["plain", "strong", "faint", "good", "warn", "bad", "memory", "untrusted"]
Line = list[tuple[Style, str]]

LONGEST_TEXT = 1500
_DEEPEST_INDENT = 20
_ANSI = {"strong": 1, "faint": 2, "bad": 31, "good": 32, "warn": 33, "untrusted": 35, "memory": 36}


def plain(text: str) -> Line:
    return [("plain", text)]


def heading(text: str) -> Line:
    return [("strong", text)]


def warnings(notes: Iterable[str]) -> list[Line]:
    return [[("warn", f"- warning: {note}")] for note in notes]


def render(lines: Iterable[Line], *, colour: bool = False) -> str:
    def paint(style: Style, text: str) -> str:
        text = shown(text)
        return f"\x1b[{_ANSI[style]}m{text}\x1b[0m" if colour and text and style in _ANSI else text

    return "".join("".join(paint(*piece) for piece in line).rstrip() + "\n" for line in lines)


def shown(text: str) -> str:
    """A text of bounded length, with nothing in it that a screen would act on or hide."""
    return printable(text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + "…")


def branch(indent: str, *, last: bool) -> tuple[str, str]:
    """What starts a child's line in a tree, and the indent of the lines below that child."""
    own, below = ("└─ ", "   ") if last else ("├─ ", "│  ")
    return indent + own, indent + below if len(indent) < 3 * _DEEPEST_INDENT else indent


def duration(milliseconds: float) -> str:
    if milliseconds < 1000:
        return f"{milliseconds:.{1 if milliseconds < 100 else 0}f} ms"
    for limit, size, unit in ((120e3, 1e3, "s"), (7200e3, 60e3, "min")):
        if milliseconds < limit:
            return f"{milliseconds / size:.1f} {unit}"
    return f"{milliseconds / 3600e3:.1f} h"


def iso_time(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def clock_time(seconds: float | None) -> str:
    return (
        ""
        if seconds is None
        else f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d at %H:%M:%S} UTC"
    )


def named(ref: str) -> str:
    """Such as "memory Notes"."""
    return joined(kind_of(ref) if "/" in ref else "", name_of(ref))


def listed(items: Iterable[str]) -> str:
    *others, last = [*items] or [""]
    return joined(", ".join(others), last, by=" and ")


def from_sources(refs: Iterable[str]) -> str:
    return labelled("from", listed(map(named, refs)))


def by_source(parts: Mapping[str, list[str]]) -> list[tuple[str, str]]:
    """Such as ("account and amount", "from memory Inbox"), once for each set of sources."""
    groups: dict[str, list[str]] = {}
    for name, refs in parts.items():
        groups.setdefault(from_sources(refs), []).append(name)
    return [(listed(names), sources) for sources, names in groups.items()]


def pairs(principal: Mapping[str, str], between: str = "=") -> str:
    return ", ".join(f"{key}{between}{value}" for key, value in principal.items())


def labelled(label: str, value: str) -> str:
    return value and f"{label} {value}"


def joined(*parts: str, by: str = " ") -> str:
    return by.join(filter(None, parts))
