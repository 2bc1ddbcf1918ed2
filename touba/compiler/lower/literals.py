"""The values of literal tokens."""

import json
import math
import re

from touba.air.refs import MAX_INT
from touba.compiler.report import Report
from touba.diagnostics import Span
from touba.syntax import Token
from touba.syntax import nodes as n

_MAX_DIGITS = len(str(MAX_INT))
_SURROGATE = re.compile("[\ud800-\udfff]")


def is_number(node: n.Expression) -> bool:
    """Whether this is a number, with or without a minus sign."""
    return isinstance(_unsigned(node), n.Number)


def _unsigned(node: n.Expression) -> n.Expression:
    return node.operand if isinstance(node, n.Prefix) and node.operator.value == "-" else node


def is_scalar(node: n.Expression) -> bool:
    return isinstance(node, n.String | n.Boolean) or is_number(node)


def is_converted_text(node: n.Expression) -> bool:
    """Whether this is `date("...")` or `decimal("...")`."""
    return (
        isinstance(node, n.Builtin)
        and node.name.value in ("date", "decimal")
        and [type(argument) for argument in node.arguments] == [n.String]
    )


def magnitude(token: Token) -> int | float | None:
    """None if the number is out of range."""
    if token.type == "FLOAT":
        return value if math.isfinite(value := float(token.value)) else None
    # Python refuses to convert thousands of digits.
    fits = len(token.value) <= _MAX_DIGITS and int(token.value) <= MAX_INT
    return int(token.value) if fits else None


def whole_number(node: n.Expression) -> int | None:
    """The value of an unsigned Int literal in range. None for any other expression."""
    value = magnitude(node.token) if isinstance(node, n.Number) else None
    return value if isinstance(value, int) else None


def number(node: n.Expression) -> int | float | None:
    """The value of a number in range, with its sign. None for any other expression."""
    digits = _unsigned(node)
    value = magnitude(digits.token) if isinstance(digits, n.Number) else None
    return value if value is None or digits is node else -value


def report_too_large(node: n.Expression, report: Report) -> None:
    help = f"An Int is at most {MAX_INT:,}, and a Float must be finite."
    report.error("InvalidNumericLiteral", "this number is too large", node.span, help=help)


def description(node: n.Description | n.Described | None, report: Report) -> str | None:
    """A blank one is none."""
    text = string(node.text, report) if node else None
    return (text or "").strip() or None


def string(token: Token, report: Report) -> str | None:
    """The text of a string, or of a fixed part of an f-string. None if that is invalid."""
    in_quotes = token.type == "STRING"
    body = token.value[1:-1] if in_quotes else token.value
    if "\\" in body or not body.isprintable():
        try:
            # Checked before `{{` is halved, so that the column is exact.
            json.loads(f'"{body}"')
        except json.JSONDecodeError as error:
            _bad_character(token, token.column + error.pos - (not in_quotes), error.msg, report)
            return None
    if not in_quotes:
        body = body.replace("{{", "{").replace("}}", "}")
    text: str = json.loads(f'"{body}"') if "\\" in body else body
    if not text.isascii() and _SURROGATE.search(text):
        message = "this string holds half of a surrogate pair"
        help = "Write both `\\u` escapes of the pair, or the character itself."
        report.error("InvalidTextLiteral", message, token.span, help=help)
        return None
    return text


def _bad_character(token: Token, column: int, reason: str, report: Report) -> None:
    if "control" in reason:
        message = "a string cannot hold a raw control character"
        help = "Write an escape, such as `\\t` for a tab."
    else:
        message = "this is not an escape"
        help = 'The escapes are `\\\\ \\" \\/ \\b \\f \\n \\r \\t`, and `\\u` with four hex digits.'
    span = Span(token.file, token.line, column, token.line, column + 1)
    report.error("InvalidTextLiteral", message, span, help=help)
