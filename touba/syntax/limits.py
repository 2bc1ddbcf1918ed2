"""How large a source file may be. The depths keep every later pass within Python's stack."""

from touba.diagnostics import Span
from touba.syntax.tree import SyntaxFault

MAX_SOURCE_BYTES = 16 * 2**20
MAX_TOKENS = 2_000_000
MAX_SYNTAX_ERRORS = 1_000
MAX_NAME_LENGTH = 500
"""A name is copied into each ref and message that mentions it."""
MAX_BLOCK_DEPTH = 63
MAX_EXPRESSION_DEPTH = 100


def too_deep(what: str, limit: int, span: Span) -> SyntaxFault:
    return SyntaxFault(
        "SourceComplexityExceeded",
        f"{what} nest more than {limit} deep",
        span,
        help="Name an inner part with `bind`, or move it to a declaration of its own.",
    )


def too_long(span: Span) -> SyntaxFault:
    message = f"this name is longer than {MAX_NAME_LENGTH} characters"
    return SyntaxFault("SourceComplexityExceeded", message, span, help="Shorten it.")


def too_large(what: str, span: Span) -> SyntaxFault:
    return SyntaxFault(
        "SourceComplexityExceeded",
        f"this file has more than {what}, so the rest was not read",
        span,
        help="Check that it is Touba source. Split a large module into several.",
    )
