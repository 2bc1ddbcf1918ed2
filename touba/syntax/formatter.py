"""The one layout of source text.

Only spaces, blank lines and trailing commas change. Lines are never joined, which is why a
comment always has a place to stay.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from touba.diagnostics import ToubaError
from touba.documents.files import MIB
from touba.syntax import nodes as n
from touba.syntax.limits import MAX_SOURCE_BYTES
from touba.syntax.parser import SyntaxTree
from touba.syntax.scanner import CLOSERS, OPENERS
from touba.syntax.tree import LAYOUT, Block, Node, Token

_STEP = "    "
_ONE_LINERS = (n.Import, n.Memory, n.Define)
_COMMA_LISTS = (n.List, n.Builtin, n.Record, n.Copy)


class _Word(NamedTuple):
    token: Token
    parent: Node


def format_tree(tree: SyntaxTree) -> str:
    """The text of a tree that has no diagnostics. Raises ToubaError if it would be too large."""
    page = _Page(tree.comments)
    previous = None
    for item in tree.items:
        in_a_run = type(item) is previous and isinstance(item, _ONE_LINERS)
        for depth, words in _logical_lines(item, 0):
            page.write_line(depth, words, set_apart=depth == 0 and not in_a_run)
        previous = type(item)
    return page.finish()


def format_excerpt(declaration: Node, lines: Sequence[Node]) -> str:
    """A declaration with only some of its lines, and no comments."""
    page = _Page(())
    page.write_line(0, list(_words(declaration)), set_apart=False)
    for line in lines:
        for depth, words in _logical_lines(line, 1):
            page.write_line(depth, words, set_apart=False)
    return page.finish()


def _logical_lines(node: Node, depth: int) -> Iterator[tuple[int, list[_Word]]]:
    if isinstance(node, n.If):
        for arm in node.nodes:
            yield from _logical_lines(arm, depth)
        return
    yield depth, list(_words(node))
    for line in node.lines:
        yield from _logical_lines(line, depth + 1)


def _words(node: Node) -> Iterator[_Word]:
    """The tokens of a node's own line."""
    pending: list[tuple[Node | Token, Node]] = [(node, node)]
    while pending:
        child, parent = pending.pop()
        if isinstance(child, Token):
            if child.type not in LAYOUT:
                yield _Word(child, parent)
        elif not isinstance(child, Block):
            pending += [(inner, child) for inner in reversed(child.children)]


def _broken_brackets(words: list[_Word]) -> set[Token]:
    """The opening brackets that hold a line break of their own, not one in an inner bracket."""
    broken, opened = set(), []
    for (token, _), (following, _) in pairwise(words):
        if token.type in OPENERS:
            opened.append(token)
        elif token.type in CLOSERS:
            opened.pop()
        if following.line > token.line:
            broken.add(opened[-1])
    return broken


def _touch(left: _Word, right: _Word) -> bool:
    before, after = left.token.type, right.token.type
    return (
        before in ("LPAR", "LSQB", "DOT", "TEMPLATE_START")
        or after in ("RPAR", "RSQB", "DOT")
        or (isinstance(right.parent, n.Template) and after != "TEMPLATE_START")
        or (isinstance(left.parent, n.Template) and before == "LBRACE")
        or (isinstance(left.parent, n.Prefix) and before == "MINUS")
        or (isinstance(right.parent, n.Builtin | n.Absent) and after == "LPAR")
        or (before, after) == ("LBRACE", "RBRACE")
        or ".." in (left.token.value, right.token.value)
    )


class _Page:
    def __init__(self, comments: tuple[Token, ...]) -> None:
        self._comments = deque(comments)
        self._parts: list[str] = []
        self._size = 0
        self._depth = 0
        self._source_line = 0
        """Where the latest token or comment came from."""
        self._columns = [1]
        """The source column of each open block."""

    def write_line(self, depth: int, words: list[_Word], *, set_apart: bool) -> None:
        first = words[0].token
        self._write_gap(depth, first.line, set_apart)
        self._columns[depth:] = [first.column]
        self._write(first.value)
        broken = _broken_brackets(words)
        spread = [False]  # For each open bracket: whether it has one item a line.
        left, after_comma = words[0], False
        for word in words[1:]:
            token = word.token
            if token.type == "COMMA":
                after_comma = True
                continue
            if token.type in CLOSERS:
                self._before_closer(left, word, spread.pop())
            else:
                self._write("," * after_comma)
                starts_item = after_comma or left.token.type in OPENERS
                if token.line > left.token.line or (starts_item and spread[-1]):
                    self._break(token, self._depth)
                elif not _touch(left, word):
                    self._write(" ")
            self._write(token.value)
            if token.type in OPENERS:
                spread.append(token in broken)
                self._depth += token in broken
            left, after_comma, self._source_line = word, False, token.line

    def finish(self) -> str:
        self._write_gap(0, None, set_apart=False)
        return "".join([*self._parts, "\n"]) if self._parts else ""

    def _before_closer(self, left: _Word, closer: _Word, is_spread: bool) -> None:
        if is_spread:
            if isinstance(closer.parent, _COMMA_LISTS) and left.token.type not in OPENERS:
                self._write(",")
            self._break(closer.token, self._depth - 1)
        elif not _touch(left, closer):
            self._write(" ")

    def _break(self, following: Token, depth: int) -> None:
        for comment in self._comments_before(following.line):
            self._start_line(self._depth)
            self._write(comment.value)
        self._start_line(depth)

    def _write_gap(self, depth: int, line: int | None, set_apart: bool) -> None:
        """The comments and blank lines up to a source line, or else to the end of the file."""
        rows: list[tuple[int, int, str]] = []
        level = max(depth, self._depth)
        for comment in self._comments_before(line):
            # A comment after a block belongs to it, unless it stands further left.
            while level > depth and comment.column < self._columns[level]:
                level -= 1
            rows.append((level, comment.line, comment.value))
        if line is not None:
            rows.append((depth, line, ""))
        numbers = [self._source_line, *(number for _, number, _ in rows)]
        blanks = [number > before + 1 for before, number in pairwise(numbers)]
        if set_apart:
            margin = next(index for index, row in enumerate(rows) if row[0] == 0)
            blanks[margin] |= not any(blanks[margin:])
        if depth > self._depth:
            blanks[0] = False
        for (level, _, text), blank in zip(rows, blanks, strict=True):
            self._start_line(level, blank)
            self._write(text)
        self._source_line = numbers[-1]

    def _comments_before(self, line: int | None) -> Iterator[Token]:
        """Those that have a line to themselves. One that ends the current line is written."""
        while self._comments and (line is None or self._comments[0].line < line):
            comment = self._comments.popleft()
            if comment.line == self._source_line:
                self._write(f"  {comment.value}")
            else:
                yield comment

    def _start_line(self, depth: int, after_blank: bool = False) -> None:
        if self._parts:
            self._write("\n" * (1 + after_blank) + _STEP * depth)
        self._depth = depth

    def _write(self, text: str) -> None:
        self._size += len(text.encode(errors="replace"))
        if self._size >= MAX_SOURCE_BYTES:
            message = f"once formatted, this file would be over {MAX_SOURCE_BYTES // MIB} MiB"
            raise ToubaError("SourceComplexityExceeded", message, help="Split it into modules.")
        if text:
            self._parts.append(text)
