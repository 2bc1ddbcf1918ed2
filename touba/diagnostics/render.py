"""Diagnostics as a person reads them: the source lines, underlined, and the way out."""

import unicodedata
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from touba.diagnostics.model import Diagnostic, Label
from touba.diagnostics.wording import printable

_COLOURS = {"error": "1;31", "warning": "1;33", "frame": "1;34", "help": "1;36", "strong": "1"}
_WIDEST_LINE = 160
_CONTEXT_BEFORE = 40
_LONGEST_MESSAGE = 2_000
_LARGEST_SOURCE = 16 * 2**20


def render(diagnostics: Iterable[Diagnostic], *, colour: bool) -> str:
    """Each diagnostic as a paragraph. Only `.tb` files are quoted: others may hold secrets."""
    page = _Page(colour)
    return "".join("\n".join(page.paragraph(it)) + "\n\n" for it in diagnostics)


class _Page:
    def __init__(self, colour: bool) -> None:
        self._colour = colour
        self._sources: dict[str, list[str]] = {}

    def paragraph(self, diagnostic: Diagnostic) -> Iterator[str]:
        severity, primary = diagnostic.severity, diagnostic.primary
        title = self._paint(severity, f"{severity}[{diagnostic.code}]")
        yield title + self._paint("strong", f": {_shown(diagnostic.message)}")
        labels = [primary, *diagnostic.related]
        margin = " " * max(len(str(label.span.line)) for label in labels)
        for file in dict.fromkeys(label.span.file for label in labels):
            here = [label for label in labels if label.span.file == file]
            quoted = [label for label in here if self._line(label) is not None]
            if quoted:
                yield self._place(margin, quoted[0], quoted[0] is primary)
                yield from self._excerpt(margin, quoted, diagnostic)
            for label in here:
                if file and label not in quoted:
                    place = self._place(margin, label, label is primary)
                    yield f"{place}: {_shown(label.message)}" if label.message else place
        if diagnostic.help:
            first, *rest = _shown(diagnostic.help, keep="\n").split("\n")
            yield f"{margin} {self._paint('frame', '=')} {self._paint('help', 'help')}: {first}"
            yield from (f"{margin}         {line}" for line in rest)

    def _place(self, margin: str, label: Label, is_primary: bool) -> str:
        span = label.span
        arrow = self._paint("frame", "-->" if is_primary else ":::")
        return f"{margin}{arrow} {printable(span.file)}:{span.line}:{span.column}"

    def _excerpt(self, margin: str, labels: list[Label], diagnostic: Diagnostic) -> Iterator[str]:
        gutter = self._paint("frame", f"{margin} |")
        yield gutter
        previous = None
        ordered = sorted(labels, key=lambda label: label.span)
        for number, on_line in groupby(ordered, lambda label: label.span.line):
            if previous is not None and number > previous + 1:
                yield self._paint("frame", "...")
            previous, shown = number, None
            for label in on_line:
                text, offset, width = _window(self._line(label) or "", label)
                if text != shown:
                    shown = text
                    yield f"{self._paint('frame', f'{number:>{len(margin)}} |')} {text}".rstrip()
                is_primary = label is diagnostic.primary
                marks = f"{('^' if is_primary else '-') * width} {_shown(label.message)}".rstrip()
                style = diagnostic.severity if is_primary else "frame"
                yield f"{gutter} {' ' * offset}{self._paint(style, marks)}"

    def _line(self, label: Label) -> str | None:
        file, number = label.span.file, label.span.line
        if file not in self._sources:
            self._sources[file] = _source_lines(file)
        lines = self._sources[file]
        return lines[number - 1] if 1 <= number <= len(lines) else None

    def _paint(self, style: str, text: str) -> str:
        return f"\x1b[{_COLOURS[style]}m{text}\x1b[0m" if self._colour else text


def _source_lines(file: str) -> list[str]:
    path = Path(file)
    try:
        if path.suffix == ".tb" and path.is_file() and path.stat().st_size <= _LARGEST_SOURCE:
            return path.read_text("utf-8-sig").split("\n")
    except (OSError, ValueError):
        pass
    return []


def _window(line: str, label: Label) -> tuple[str, int, int]:
    """The part of a line to show, and the cell and width of the label's underline."""
    span = label.span
    start = max(0, min(span.column - 1, len(line)))
    end = max(start, span.end_column - 1 if span.end_line == span.line else len(line))
    left = max(0, start - _CONTEXT_BEFORE) if len(line) > _WIDEST_LINE else 0
    right = left + _WIDEST_LINE
    end = min(end, right)
    before = ("..." if left else "") + _visible(line[left:start])
    marked = _visible(line[start:end])
    after = _visible(line[end:right]) + ("..." if len(line) > right else "")
    return before + marked + after, _cells(before), max(1, _cells(marked))


def _visible(text: str) -> str:
    return printable(text.replace("\t", "    "))


def _cells(text: str) -> int:
    if text.isascii():
        return len(text)
    spacing = [c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf")]
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spacing)


def _shown(text: str, *, keep: str = "") -> str:
    clipped = text if len(text) <= _LONGEST_MESSAGE else text[:_LONGEST_MESSAGE] + "..."
    return printable(clipped, keep=keep)
