"""Translates between the compiler's spans and the editor's positions.

pygls has a codec, but it also ends lines at form feeds and U+2028, which editors do not.
"""

import re
from functools import cached_property

from lsprotocol import types

from touba.diagnostics import Span

Place = tuple[int, int]
"""A line and a column, as in a span."""

_LINE_BREAK = re.compile(r"\r\n|\r|\n")
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
_BOM = "\ufeff"


class Text:
    def __init__(self, source: str, encoding: str) -> None:
        self.source = source
        self._codec, self._unit_size = _CODECS[encoding]
        # The compiler's first column comes after a BOM.
        self._mark = self._units(_BOM) if source.startswith(_BOM) else 0

    @cached_property
    def lines(self) -> list[str]:
        return _LINE_BREAK.split(self.source.removeprefix(_BOM))

    @property
    def line_break(self) -> str:
        return "\r\n" if "\r\n" in self.source else "\n"

    @property
    def end(self) -> types.Position:
        return self.position(len(self.lines), len(self.lines[-1]) + 1)

    def position(self, line: int, column: int) -> types.Position:
        if line > len(self.lines):
            return self.end
        before = self._units(self.lines[line - 1][: column - 1])
        return types.Position(line - 1, before + self._mark * (line == 1))

    def range(self, span: Span) -> types.Range:
        start = self.position(span.line, span.column)
        return types.Range(start, self.position(span.end_line, span.end_column))

    def place(self, position: types.Position) -> Place:
        if position.line >= len(self.lines):
            return len(self.lines), len(self.lines[-1]) + 1
        line = self.lines[position.line]
        left = position.character - self._mark * (position.line == 0)
        for column, character in enumerate(line, 1):
            left -= self._units(character)
            if left < 0:
                return position.line + 1, column
        return position.line + 1, len(line) + 1

    def _units(self, text: str) -> int:
        if text.isascii():
            return len(text)
        return len(text.encode(self._codec, "surrogatepass")) // self._unit_size
