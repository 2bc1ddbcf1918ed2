"""Says in words why the parser stopped."""

import re
import unicodedata

from touba.diagnostics import Diagnostic, Label, Span, did_you_mean
from touba.diagnostics.phrases import either, quoted
from touba.syntax.automaton import END
from touba.syntax.grammar import terminals
from touba.syntax.limits import (
    MAX_BLOCK_DEPTH,
    MAX_EXPRESSION_DEPTH,
    MAX_NAME_LENGTH,
    too_deep,
    too_long,
)
from touba.syntax.scanner import CLOSERS, ITEM_WORDS, OPENERS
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
_COMPARISONS = frozenset(("==", "!=", "<", "<=", ">", ">="))
_QUOTES = 'Strings take straight double quotes: `"..."`.'
_COMMENTS = "Comments start with `#`."
_ELSE_IF = "Write `else if`."
_NO_JUMPS = "Touba has no `break` or `continue`. Leave with `give`, or filter the list first."

# What people write from habit of another language, and what Touba has in its place.
_HABITS = {
    ":": "A block needs no colon, and a name gets its type with `as` (or `is`, for a field).",
    ";": "Put each statement on its own line, with no semicolon.",
    "&": "Write `and`.",
    "|": "Write `or`.",
    "!": "Write `not`.",
    "=": "Compare with `==`, pass an argument with `as`, and name a value with `bind`.",
    "[": "There is no indexing, and a list type is written `List of Text`.",
    "(": "Call a declaration on a line of its own, with `with NAME as VALUE` lines under it.",
    "\0": "The file may be UTF-16. Save it with the UTF-8 encoding.",
    "\u00a0": "Replace it with an ordinary space.",
    "return": "Write `give`.",
    "returns": "Write `gives`.",
    **dict.fromkeys(("let", "var", "const"), "Name a value with `bind NAME as TYPE = VALUE`."),
    **dict.fromkeys(("elif", "elsif", "elseif"), _ELSE_IF),
    **dict.fromkeys(("break", "continue"), _NO_JUMPS),
    **dict.fromkeys(("//", "/"), _COMMENTS),
    **dict.fromkeys("'`\u2018\u2019\u201c\u201d\u00ab\u00bb", _QUOTES),
}


def complain(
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
    if starts_line and (bracket := _open_bracket(tokens[:index])) and token.value != ",":
        return _unclosed(bracket, token, accepted)
    if starts_line and token.value == "from" and END in accepted:
        help = "Write `import KIND Name from MODULE`, as in `import tool Save from shop`."
        return _error("an import starts with `import`, not `from`", token.span, help)
    if previous and END in accepted:
        help = "Indent this line if it belongs to the declaration above."
        return _error(f"expected a declaration, found {_found(token)}", token.span, help)
    span = _after(previous) if previous and token.type in LAYOUT else token.span
    message = f"expected {_expected(accepted)}, found {_found(token)}"
    return _error(message, span, _advice(tokens, index, accepted))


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


def _open_bracket(tokens: list[Token]) -> Token | None:
    brackets: list[Token] = []
    for token in tokens:
        if token.type in OPENERS:
            brackets.append(token)
        elif token.type in CLOSERS and brackets:
            brackets.pop()
    return brackets[-1] if brackets else None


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


def _advice(tokens: list[Token], index: int, accepted: set[str]) -> str | None:
    token = tokens[index]
    word, keywords = token.value, _spellings(accepted)
    if word == "=" and keywords == ["as"] and tokens[index - 2].value in ("bind", "define"):
        start = " ".join(it.value for it in tokens[index - 2 : index])
        return f"The type is needed: write `{start} as TYPE = VALUE`."
    if word == "," and NEWLINE in accepted:
        start = next(it.value for it in tokens if it.line == token.line and it.type not in LAYOUT)
        if start in ("uses", "memory", "callable_by"):
            return f"Write a separate `{start}` line for each."
    if word in _HABITS:
        return _HABITS[word]
    if word in _COMPARISONS and "and" in keywords:
        return "Comparisons do not chain. Join two of them with `and`."
    if token.type not in ("NAME", "UPPER"):
        return None
    following = tokens[index + 1].value
    if following == "\0":
        return _HABITS[following]
    if "bind" in keywords and following == "=":
        return "Values never change. Name a new one with `bind NAME as TYPE = VALUE`."
    if word == "memory" and "requires" in keywords:
        return "A tool declares its access with `uses memory NAME MODE`."
    if word == "memory" and index and tokens[index - 1].value == "uses":
        return "Only a tool has `uses memory`. Here, write the scope as `memory NAME MODE`."
    if word == "do" and "responsibility" in keywords:
        return "An agent has no body: a model picks from its `uses` lines."
    if word == "do" and "requires" in keywords:
        return "A tool has no body: the host's manifest names its handler."
    if word in ("with", "into") and "bind" in keywords:
        return "Indent it under the call that it belongs to."
    if word not in terminals() and (suggestion := did_you_mean(word, keywords)):
        return suggestion
    if accepted == {"UPPER"} and word[0].isalpha():
        return f"Did you mean {quoted(word[0].upper() + word[1:])}?"
    if "NAME" in accepted and token.type == "UPPER":
        return f"Did you mean {quoted(re.sub(r'(?<=[a-z0-9])(?=[A-Z])', '_', word).lower())}?"
    return None
