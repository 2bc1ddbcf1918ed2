"""Pieces of the sentences in messages."""

from collections.abc import Iterable, Sequence

_LONGEST_QUOTED = 80
_STEPS_AT_EACH_END = 6


def quoted(text: str) -> str:
    return f"`{text}`" if len(text) <= _LONGEST_QUOTED else f"`{text[:_LONGEST_QUOTED]}...`"


def either(choices: Iterable[str]) -> str:
    *others, last = choices
    return f"{', '.join(others)} or {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def article(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"


def route(steps: Sequence[str]) -> str:
    """`A -> B -> C`, without the middle of a very long one."""
    hidden = len(steps) - 2 * _STEPS_AT_EACH_END
    if hidden > _STEPS_AT_EACH_END:
        steps = [*steps[:_STEPS_AT_EACH_END], f"({hidden:,} more)", *steps[-_STEPS_AT_EACH_END:]]
    return " -> ".join(steps)
