"""Turns indentation into the tokens that open and close blocks."""

from collections.abc import Iterator
from typing import Any

from lark.indenter import Indenter

from touba.diagnostics import Span
from touba.syntax.limits import MAX_BLOCK_DEPTH
from touba.syntax.tree import DEDENT, INDENT, NEWLINE, Token


class Layout(Indenter):
    """The blocks of one file. Bad indentation becomes a token that the grammar lacks."""

    NL_type, INDENT_type, DEDENT_type = NEWLINE, INDENT, DEDENT
    # The scanner has already dropped the line breaks inside brackets.
    OPEN_PAREN_types = CLOSE_PAREN_types = ()  # type: ignore[assignment]
    tab_len = 1

    def __init__(self) -> None:
        super().__init__()
        self.first_indentation: Span | None = None
        self._character = ""

    def mark_blocks(self, tokens: list[Token]) -> list[Token]:
        return list(self.process(tokens))  # type: ignore[no-untyped-call]

    def handle_NL(self, token: Any) -> Iterator[Any]:
        yield token
        indentation, levels = token.value, self.indent_level
        if indentation and not self._character:
            self._character, self.first_indentation = indentation[0], token.span
        if indentation.strip(self._character):
            yield _like(token, "MIXED_INDENT")
        elif len(indentation) > levels[-1]:
            levels.append(len(indentation))
            yield _like(token, INDENT if len(levels) <= MAX_BLOCK_DEPTH + 1 else "DEEP_INDENT")
        elif len(indentation) < levels[-1]:
            if len(indentation) not in levels:
                yield _like(token, "ODD_DEDENT")
            while len(indentation) < levels[-1]:
                levels.pop()
                yield _like(token, DEDENT)


def _like(token: Token, kind: str) -> Token:
    return Token(kind, token.value, token.file, token.line, token.column)
