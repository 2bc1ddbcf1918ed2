"""Splits text into tokens, and the tokens into top-level items.

Text that is no token gets a type that the grammar lacks, so the parser stops on it and
`errors` says what is wrong.
"""

import re
from collections.abc import Iterator
from sys import intern
from typing import Any

from touba.diagnostics import Span
from touba.syntax.grammar import terminals
from touba.syntax.limits import MAX_EXPRESSION_DEPTH, MAX_NAME_LENGTH, MAX_TOKENS, too_large
from touba.syntax.tree import INDENT, NEWLINE, Token

ITEM_WORDS = (
    *("module", "import", "limits", "memory", "enum", "type", "define"),
    *("function", "tool", "skill", "agent", "strategy", "trigger"),
)
OPENERS = frozenset(("LPAR", "LSQB", "LBRACE", "TEMPLATE_START"))
CLOSERS = frozenset(("RPAR", "RSQB", "RBRACE", "TEMPLATE_END"))

# The repeats are possessive, or a long string would cost a backtracking entry for each escape.
_CODE = re.compile(
    r"""[ \t]*(?:
      (?P<TEMPLATE_START> f" )
    | (?P<NAME> [a-z_] WORD_REST )
    | (?P<UPPER> [A-Z] WORD_REST )
    | (?P<SYMBOL> [=!<>]= | \+\+ | // | \.\. | [-+*/%<>=.,()\[\]{}] )
    | (?P<STRING> "[^"\\]*+(?:\\.[^"\\]*+)*+" )
    | (?P<FLOAT> (?:0|[1-9][0-9]*)\.[0-9]+\b )
    | (?P<INT> (?:0|[1-9][0-9]*)\b(?!\.[0-9]) )
    | (?P<COMMENT> \#.* )
    | (?P<OPEN_STRING> ".* )
    | (?P<BAD_NUMBER> [0-9][\w.]* )
    | (?P<BAD_WORD> \w+ )
    | (?P<STRAY> . )
    )""".replace("WORD_REST", rf"[A-Za-z0-9_]{{0,{MAX_NAME_LENGTH - 1}}}+\b"),
    re.VERBOSE,
)
_TEMPLATE = re.compile(
    r"""
      (?P<TEMPLATE_TEXT> (?: [^"\\{}]++ | \\.? | \{\{ | \}\} )++ )
    | (?P<TEMPLATE_END> " )
    | (?P<SYMBOL> \{ )
    | (?P<LONE_BRACE> \} )
    """,
    re.VERBOSE,
)
_HEADER = re.compile(r"(\w+)(?:[ \t]+([A-Z]))?")
_PLAIN = frozenset(("NAME", "UPPER"))


def open_brackets(tokens: list[Token]) -> list[Token]:
    """Those that are not closed by the end of the tokens, outermost first."""
    opened: list[Token] = []
    for token in tokens:
        if token.type in OPENERS:
            opened.append(token)
        elif token.type in CLOSERS:
            del opened[-1:]
    return opened


class Scanner:
    def __init__(self, file: str) -> None:
        self.comments: list[Token] = []
        self._file = file
        self._terminals = terminals()
        self._tokens: list[Token] = []
        self._open: list[Token] = []
        """The brackets and f-strings that are not closed yet."""
        self._tokens_left = MAX_TOKENS

    def items(self, text: str) -> Iterator[list[Token]]:
        """The tokens of each item. Those of a valid one end with a line break."""
        number, file = 0, self._file
        for number, raw in enumerate(text.split("\n"), 1):
            line = raw.rstrip(" \t")
            if not line:
                continue
            code = line.lstrip(" \t")
            margin = len(line) - len(code)
            if code[0] != "#":
                if self._tokens and not margin and self._starts_item(code):
                    yield self._end_item(number)
                if not self._open and (self._tokens or margin):
                    kind = NEWLINE if self._tokens else INDENT
                    self._tokens.append(Token(kind, intern(line[:margin]), file, number, 1))
            self._scan(line, margin, number)
        if self._tokens:
            yield self._end_item(number + 1)

    def _starts_item(self, code: str) -> bool:
        header = _HEADER.match(code)
        if header is None:
            return False
        word, names_something = header[1], header[2] is not None
        if word in ITEM_WORDS:
            return names_something or not self._open
        # An unknown word before a name is likely a misspelt keyword. Anything else in the
        # margin, such as a clause that lost its indentation, is a fault of the item above.
        return names_something and word not in self._terminals

    def _end_item(self, line: int) -> list[Token]:
        tokens, self._tokens = self._tokens, []
        self._tokens_left -= len(tokens)
        self._open.clear()
        tokens.append(Token(NEWLINE, "", self._file, line, 1))
        return tokens

    def _scan(self, line: str, position: int, number: int) -> None:
        tokens, file, room = self._tokens, self._file, self._tokens_left
        pattern, end = _CODE, len(line)
        has_template = False
        while position < end:
            found: Any = pattern.match(line, position)  # Some alternative always matches.
            kind = found.lastgroup
            start, position = found.span(found.lastindex)
            token = Token(kind, intern(line[start:position]), file, number, start + 1)
            tokens.append(token)
            if len(tokens) > room:
                raise too_large(f"{MAX_TOKENS:,} tokens", Span(file, number, 1, number, 1))
            if kind in _PLAIN:
                continue
            if kind == "COMMENT":
                self.comments.append(tokens.pop())
                self._tokens_left -= 1
            elif not self._track(token):
                return
            has_template = has_template or kind == "TEMPLATE_START"
            in_text = self._open and self._open[-1].type == "TEMPLATE_START"
            pattern = _TEMPLATE if in_text else _CODE
        if has_template:
            self._refuse_open_template()

    def _track(self, token: Token) -> bool:
        """Follow brackets. False if they nest too deeply for the rest of the line to matter."""
        if token.type == "SYMBOL":
            token.type = self._terminals[token.value]
        if token.type in OPENERS:
            self._open.append(token)
            if len(self._open) > MAX_EXPRESSION_DEPTH:
                token.type = "TOO_DEEP"
                self._open.clear()
                return False
        elif token.type in CLOSERS and self._open:
            self._open.pop()
        return True

    def _refuse_open_template(self) -> None:
        for token in self._open:
            if token.type == "TEMPLATE_START":
                token.type = "OPEN_TEMPLATE"
                self._open.clear()
                return
