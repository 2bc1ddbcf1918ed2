"""Makes sense of the unfinished item under the cursor, with the real parser."""

import re
from collections.abc import Iterator
from itertools import product

from attrs import frozen

from touba.lsp.navigation import item_at, start_of
from touba.lsp.text import Place, Text
from touba.syntax import SyntaxTree, Token, parse
from touba.syntax import nodes as n
from touba.syntax.items import Stuck, parse_item
from touba.syntax.layout import Layout
from touba.syntax.scanner import Scanner, open_brackets
from touba.syntax.tree import NEWLINE, SyntaxFault

HOLE = "the_name_being_typed"
_MOST_LINES_DROPPED = 8
_CLOSING = {"(": ")", "[": "]", "{": "}", 'f"': '"'}
_WORD = re.compile(r"[A-Za-z0-9_]*")


@frozen
class Draft:
    before: list[str]
    """The item's lines up to the word being typed, less any others that do not parse."""
    after: list[str]
    """The item's lines from the end of that word."""
    tokens: list[Token]
    """Those of `before`."""
    accepted: set[str]
    """The terminals that can come next."""

    @property
    def words(self) -> list[str]:
        """What the statement or clause being typed holds so far."""
        starts = [index for index, it in enumerate(self.tokens) if it.type == NEWLINE]
        line = self.tokens[starts[-1] if starts else 0 :]
        return [it.value for it in line if it.value.strip()]

    @property
    def parent(self) -> str:
        """The first word of the line that this one is indented under."""
        width = _indentation(self.before[-1])
        outer = (it for it in reversed(self.before) if _is_code(it) and _indentation(it) < width)
        return next(outer, "_").split()[0]

    def finished(self) -> n.Item | None:
        """The item with HOLE at the cursor, if some way of ending it parses."""
        head = "\n".join(self.before) + HOLE
        closers = "".join(_CLOSING[it.value] for it in reversed(open_brackets(self.tokens)))
        line = self.before[-1]
        inner = "\n" + line[: _indentation(line)] + (line[:1] if line[:1].isspace() else " ")
        blocks = ("", f"{inner}stop", f"{inner}case A.a{inner}{inner[-1]}stop")
        endings = (self.after[0], closers, f" as 0{closers}")
        for rest, ending, block in product((self.after[1:], []), endings, blocks):
            tree = parse("\n".join([head + ending + block, *rest]), "")
            if not tree.diagnostics:
                return tree.items[0]
        return None


def draft_at(tree: SyntaxTree, text: Text, place: Place) -> Draft | None:
    """None in a comment or a string, and after a fault on the same line."""
    number, column = place
    line = text.lines[number - 1]
    start = len(line[: column - 1]) - len(_word(line[: column - 1][::-1]))
    item = item_at(tree, place)
    first = start_of(item)[0] if item and start else number
    starts = (start_of(it)[0] for it in tree.items)
    following = next((it for it in starts if it > number), len(text.lines) + 1)
    before = [*text.lines[first - 1 : number - 1], line[:start]]
    after = [line[start + len(_word(line[start:])) :], *text.lines[number : following - 1]]
    for _ in range(_MOST_LINES_DROPPED):
        stop = _read(before)
        if stop is None:
            return None
        tokens, accepted = stop
        if tokens[-1].value == "?" and start_of(tokens[-1]) == (len(before), start + 1):
            return Draft(before, after, tokens[:-1], accepted)
        # A line break or a block's end is the fault of the line before it.
        culprit = next(it for it in reversed(tokens) if it.value.strip() or it is tokens[0]).line
        if culprit in (1, len(before)):
            return None
        before = list(_without_block(before, culprit - 1))
    return None


def _read(lines: list[str]) -> tuple[list[Token], set[str]] | None:
    """The tokens up to the first that the parser refuses, which at best is a `?` at the end."""
    source = "\n".join(lines)
    # An f-string that is still open would be refused from its start.
    for ending in ("?", '?}"', '?)}"'):
        try:
            *_, tokens = Scanner("").items(source + ending)
            tokens = Layout().mark_blocks(tokens)
            if any(it.type == "OPEN_TEMPLATE" and it.line == len(lines) for it in tokens):
                continue
            stuck = parse_item(tokens)
        except (SyntaxFault, ValueError):
            return None
        if isinstance(stuck, Stuck):
            return tokens[: stuck.position + 1], stuck.accepted
    return None


def _without_block(lines: list[str], index: int) -> Iterator[str]:
    """All but one line and those indented under it. The last line always stays."""
    yield from lines[:index]
    end = index + 1
    while end < len(lines) - 1 and _indentation(lines[end]) > _indentation(lines[index]):
        end += 1
    yield from lines[end:]


def _word(text: str) -> str:
    return text[: found.end()] if (found := _WORD.match(text)) else ""


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


def _is_code(line: str) -> bool:
    return line.strip()[:1] not in ("", "#")
