"""Says in words why the parser stopped."""

import unicodedata

from touba.diagnostics import Diagnostic, Label, Span
from touba.diagnostics.phrases import either, quoted
from touba.syntax.advice import advice
from touba.syntax.grammar import terminals
from touba.syntax.items import END
from touba.syntax.limits import (
    MAX_BLOCK_DEPTH,
    MAX_EXPRESSION_DEPTH,
    MAX_NAME_LENGTH,
    too_deep,
    too_long,
)
from touba.syntax.scanner import ITEM_WORDS, open_brackets
from touba.syntax.tree import INDENT, LAYOUT, NEWLINE, Token

MIXED_INDENTATION = "the indentation mixes tabs and spaces"

# Token type -> message and help, for the tokens that are wrong wherever they stand.
_MALFORMED = {
    "OPEN_STRING": (
        "this string has no closing quote",
        'Close it with `"` on the same line. Write a line break as `\\n`.',
    ),
    "OPEN_TEMPLATE": (
        "this f-string is not closed on its line",
        'Close each `{` with `}`, and the string with `"`. Write `{{` for a brace.',
    ),
    "LONE_BRACE": ("this `}` closes nothing", "Write `}}` for a brace in an f-string."),
    "BAD_NUMBER": (
        "this is not a number",
        "Write numbers like `12` or `0.5`, with no leading zero, separator or exponent.",
    ),
    "BAD_WORD": (
        "a name can hold only ASCII letters, digits and `_`",
        "Accents and other scripts are welcome in strings and comments.",
    ),
    "ODD_DEDENT": (
        "this indentation matches no enclosing block",
        "Line it up with the other lines of its block.",
    ),
}
_DESCRIPTIONS = {
    "NAME": "a lower-case name",
    "UPPER": "a capitalised name",
    "INT": "a whole number",
    "STRING": "a string in double quotes",
    NEWLINE: "the end of the line",
}
_OPERATORS = frozenset("or and == != < <= > >= + - ++ * / // % . (".split())  # noqa: SIM905


def syntax_error(
    tokens: list[Token], index: int, accepted: set[str], first_indentation: Span | None
) -> Diagnostic:
    """The error for `tokens[index]`, where the parser could have taken any of `accepted`."""
    token = tokens[index]
    if token.type == "BAD_WORD" and len(token.value) > MAX_NAME_LENGTH:
        return too_long(token.span).diagnostic
    if token.type in _MALFORMED:
        message, help = _MALFORMED[token.type]
        return _error(message, token.span, help)
    if token.type == "TOO_DEEP":
        return too_deep("brackets", MAX_EXPRESSION_DEPTH, token.span).diagnostic
    if token.type == "DEEP_INDENT":
        return too_deep("blocks", MAX_BLOCK_DEPTH, token.span).diagnostic
    if token.type == "MIXED_INDENT":
        return _mixed(token, first_indentation)
    if token.type == INDENT:
        help = "Line it up with the lines of its block. Declarations start in the first column."
        return _error("this line is indented, but no block starts here", token.span, help)

    previous = next((it for it in reversed(tokens[:index]) if it.type not in LAYOUT), None)
    starts_line = previous is None or previous.line < token.line
    if previous and INDENT in accepted:
        help = "Indent the lines that belong to it. A block is never empty."
        return _error("expected an indented block after this line", _after(previous), help)
    if starts_line and (opened := open_brackets(tokens[:index])) and token.value != ",":
        return _unclosed(opened[-1], token, accepted)
    if starts_line and token.value == "from" and END in accepted:
        help = "Write `import KIND Name from MODULE`, as in `import tool Save from shop`."
        return _error("an import starts with `import`, not `from`", token.span, help)
    if previous and END in accepted:
        help = "Indent this line if it belongs to the declaration above."
        return _error(f"expected a declaration, found {_found(token)}", token.span, help)
    span = _after(previous) if previous and token.type in LAYOUT else token.span
    message = f"expected {_expected(accepted)}, found {_found(token)}"
    return _error(message, span, advice(tokens, index, accepted, _spellings(accepted)))


def _error(message: str, span: Span, help: str | None, *related: Label) -> Diagnostic:
    return Diagnostic("ParseError", message, Label(span), related, help)


def _after(token: Token) -> Span:
    span = token.span
    return span._replace(column=span.end_column)


def _mixed(token: Token, first: Span | None) -> Diagnostic:
    elsewhere = first is not None and first.line != token.line
    related = [Label(first, "the file is first indented here")] if first and elsewhere else []
    help = "Indent the whole file with spaces, or the whole file with tabs."
    return _error(MIXED_INDENTATION, token.span, help, *related)


def _unclosed(bracket: Token, token: Token, accepted: set[str]) -> Diagnostic:
    stopped = Label(token.span, f"expected {_expected(accepted)} here")
    related = [] if token.type in LAYOUT else [stopped]
    help = "Close it, or look for a missing comma."
    return _error(f"this `{bracket.value}` is not closed", bracket.span, help, *related)


def _spellings(accepted: set[str]) -> list[str]:
    return sorted(text for text, name in terminals().items() if name in accepted)


def _expected(accepted: set[str]) -> str:
    if "TEMPLATE_START" in accepted:
        return "a value"
    words = _spellings(accepted)
    if "module" in words:
        return f"a declaration ({either(map(quoted, ITEM_WORDS))})"
    if "bind" in words:
        return "a statement (such as `bind`, `give`, `if`, or the name of something to call)"
    after_value = "or" in words
    phrases = [quoted(word) for word in words if not (after_value and word in _OPERATORS)]
    phrases += ["an operator"] if after_value else []
    return either(phrases + [text for name, text in _DESCRIPTIONS.items() if name in accepted])


def _found(token: Token) -> str:
    if token.type in LAYOUT:
        return "the end of the line"
    if token.type == "STRAY" and not (token.value.isascii() and token.value.isprintable()):
        name = unicodedata.name(token.value, "a control character").lower()
        return f"U+{ord(token.value):04X} ({name})"
    # A string may be long, or hold something private.
    return {"STRING": "a string", "TEMPLATE_START": "an f-string"}.get(
        token.type, quoted(token.value)
    )
