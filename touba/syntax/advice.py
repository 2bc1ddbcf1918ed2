"""Guesses what the author of a syntax error meant to write."""

import re

from touba.diagnostics import did_you_mean
from touba.diagnostics.phrases import quoted
from touba.syntax.grammar import terminals
from touba.syntax.tree import LAYOUT, NEWLINE, Token

_COMPARISONS = frozenset(("==", "!=", "<", "<=", ">", ">="))
_QUOTES = 'Strings take straight double quotes: `"..."`.'
_COMMENTS = "Comments start with `#`."
_ELSE_IF = "Write `else if`."
_NO_JUMPS = "A loop has no `break` or `continue`. Leave with `give`, or filter the list first."

# What people write from habit of another language, and what Touba has in its place.
_HABITS = {
    ":": "A block needs no colon, and a name gets its type with `as` (or `is`, for a field).",
    ";": "Put each statement on its own line, with no semicolon.",
    "&": "Write `and`.",
    "|": "Write `or`.",
    "!": "Write `not`.",
    "=": "Compare with `==`, pass an argument with `as`, and name a value with `bind`.",
    "[": "There is no indexing: use `first` or `get`. A list's type is written `List of Text`.",
    "(": "Call a declaration on a line of its own, with `with NAME as VALUE` lines under it.",
    "\0": "The file may be UTF-16. Save it with the UTF-8 encoding.",
    "\u00a0": "Replace it with an ordinary space.",
    "return": "Write `give`.",
    "returns": "Write `gives`.",
    **dict.fromkeys(("let", "var", "const"), "Name a value with `bind NAME as TYPE = VALUE`."),
    **dict.fromkeys(("elif", "elsif", "elseif"), _ELSE_IF),
    **dict.fromkeys(("break", "continue"), _NO_JUMPS),
    **dict.fromkeys(("raise", "throw"), 'Write `fail "What went wrong."`.'),
    **dict.fromkeys(("//", "/"), _COMMENTS),
    **dict.fromkeys("'`\u2018\u2019\u201c\u201d\u00ab\u00bb", _QUOTES),
}
# Where each word belongs, for one that stands elsewhere.
_HOMES = {
    "per": "A memory's declaration has it, as in `memory Notes per customer untrusted`.",
    "untrusted": (
        "Write it once: at the end of a memory's declaration, on a line of its own in a tool, or "
        "after a parameter's type and before `described`."
    ),
    "described": 'Write `described "..."` once, last on a field or a parameter.',
    "pins": "Only a tool has `pins`, on a line of its own.",
    "protects": "Only a tool has `protects`, on a line of its own.",
    "known": "It ends a `protects` line, as in `protects account, bank known`.",
    "endorses": "A function, a skill or a tool may have `endorses`, on a line of its own.",
    "when": "Indent it under a tool's `human.approve`. Among statements, write `if`.",
    "fail": "`fail` is a statement, so it stands under `do`.",
}
# By a word that the parser would have taken, and the word that it found.
_MIX_UPS = {
    ("requires", "memory"): "A tool declares its access with `uses memory NAME MODE`.",
    ("responsibility", "do"): "An agent has no body: a model picks from its `uses` lines.",
    ("requires", "do"): "A tool has no body: the host's manifest names its handler.",
    ("bind", "with"): "Indent it under the call that it belongs to.",
    ("bind", "into"): "Indent it under the call that it belongs to.",
    ("bind", "else"): "`else` follows the block of an `if`, or the last `case` inside a `match`.",
    ("case", "default"): "Write `else` for the members that no `case` names.",
    ("case", "_"): "Write `else` for the members that no `case` names.",
    (
        "fallback",
        "continue",
    ): "Only an agent can `continue`. A skill has `fallback` or `stop`.",
    ("continue", "fallback"): "Only a skill has a fallback. An agent's model can `continue`.",
    ("continue", "stop"): "Leave the whole clause out: without it, the agent does not go on.",
    ("handler", "provider"): (
        "An agent cannot go on without its model. After an outage, use `touba resume --retry`."
    ),
    ("failure", "rejected"): "Put it under `human.approve`, or on an agent with `continue`.",
    ("failure", "expired"): "Put it under `human.approve`, or on an agent with `continue`.",
    ("uses", "on"): "Only a skill or an agent has `on failure`.",
    ("endorses", "on"): "Only a skill or an agent has `on failure`.",
    ("described", "description"): 'On a field or a parameter, write `described "..."`.',
}


def advice(tokens: list[Token], index: int, accepted: set[str], keywords: list[str]) -> str | None:
    """For `tokens[index]`, where the parser wanted one of `accepted`, which spell `keywords`."""
    token = tokens[index]
    word = token.value
    if mix_up := next((_MIX_UPS[it, word] for it in keywords if (it, word) in _MIX_UPS), None):
        return mix_up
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
    if word == "memory" and index and tokens[index - 1].value == "uses":
        return "Only a tool has `uses memory`. Here, write the scope as `memory NAME MODE`."
    if word in _HOMES and accepted != {"UPPER"}:
        return _HOMES[word]
    if word not in terminals() and (suggestion := did_you_mean(word, keywords)):
        return suggestion
    if accepted == {"UPPER"} and word[0].isalpha():
        return f"Did you mean {quoted(word[0].upper() + word[1:])}?"
    if "NAME" in accepted and token.type == "UPPER":
        return f"Did you mean {quoted(re.sub(r'(?<=[a-z0-9])(?=[A-Z])', '_', word).lower())}?"
    return None
