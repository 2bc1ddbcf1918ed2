"""Parses a file item by item, and keeps going after a syntax error."""

import re

from attrs import frozen

from touba.diagnostics import Diagnostic, Label, Span
from touba.syntax.errors import MIXED_INDENTATION, syntax_error
from touba.syntax.items import Stuck, parse_item
from touba.syntax.layout import Layout
from touba.syntax.limits import MAX_SYNTAX_ERRORS, too_large
from touba.syntax.nodes import Broken, Item
from touba.syntax.scanner import Scanner
from touba.syntax.tree import SyntaxFault, Token

_DIRECTION_CONTROL = re.compile("[\u202a-\u202e\u2066-\u2069]")


@frozen
class SyntaxTree:
    items: tuple[Item, ...]
    comments: tuple[Token, ...]
    diagnostics: tuple[Diagnostic, ...]
    complete: bool = True
    """False when part of the file was not read."""


def parse(text: str, file: str) -> SyntaxTree:
    """The tree of a source text. Faults are in its diagnostics; nothing is raised."""
    diagnostics: list[Diagnostic] = []
    text = _plain_text(text, file, diagnostics)
    scanner, layout = Scanner(file), Layout()
    items: list[Item] = []
    errors: list[Diagnostic] = []
    complete = True
    try:
        for tokens in scanner.items(text):
            if len(errors) == MAX_SYNTAX_ERRORS:
                raise too_large(f"{MAX_SYNTAX_ERRORS:,} syntax errors", tokens[0].span)
            item = _item_or_error(layout.mark_blocks(tokens), layout)
            if isinstance(item, Diagnostic):
                errors.append(item)
                item = Broken([*tokens])
            items.append(item)
    except SyntaxFault as fault:
        errors.append(fault.diagnostic)
        complete = False
    # One setting of an editor is one fault, however many declarations it touched.
    mixed = [error for error in errors if error.message == MIXED_INDENTATION]
    diagnostics += [error for error in errors if error.message != MIXED_INDENTATION] + mixed[:1]
    return SyntaxTree(tuple(items), tuple(scanner.comments), tuple(diagnostics), complete)


def _plain_text(text: str, file: str, diagnostics: list[Diagnostic]) -> str:
    """Unify line endings, and refuse characters that make a file look like another program."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")

    def report(code: str, offset: int, message: str, help: str) -> None:
        line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
        place = Label(Span(file, line, column, line, column + 1))
        diagnostics.append(Diagnostic(code, message, place, help=help))

    if "\r" in text:
        message = "a carriage return (CR) stands without a line feed"
        report("ParseError", text.index("\r"), message, "Save the file with LF or CRLF endings.")
        text = text.replace("\r", "\n")
    if control := _DIRECTION_CONTROL.search(text):
        number = f"{ord(control[0]):04X}"
        message = f"U+{number} changes the direction of text, so readers may see other code"
        help = f"Remove every such character. In a string, write it as `\\u{number}`."
        report("SourceTextDirectionInvalid", control.start(), message, help)
        text = _DIRECTION_CONTROL.sub(" ", text)
    return text


def _item_or_error(tokens: list[Token], layout: Layout) -> Item | Diagnostic:
    try:
        item = parse_item(tokens)
    except SyntaxFault as fault:
        return fault.diagnostic
    if isinstance(item, Stuck):
        return syntax_error(tokens, *item, layout.first_indentation)
    return item
