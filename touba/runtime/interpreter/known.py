"""What a run already had from clean inputs and known results, for `protects ... known`."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from touba.air.builtins import as_text
from touba.air.definitions import Program
from touba.air.refs import DECIMAL, ListType, MapType, OptionalType, TypeRef
from touba.air.types import record_of

MAX_KNOWN_CHARACTERS = 2**21
"""For one run. What comes later is not indexed, and so stays unknown."""

_OPENERS = "\"'`([{<\u201c\u2018\u00ab"
_CLOSERS = "\"'`)]}>\u201d\u2019\u00bb.,;:!?"
_CHARGE_PER_TEXT = 8
_PADDED_FRACTION = re.compile(r"-?[0-9]+\.[0-9]*0")


class _Number(str):
    """Unlike a text, 12.5 is also known from 12.50."""


def leaves(program: Program, value: Any, type_ref: TypeRef | None) -> Iterator[str | None]:
    """Each text and number of a value, as text. A Boolean is None, and an absent value nothing.

    The keys of a Map or a Json are texts too, since whoever made the value chose them.
    """
    pending: list[tuple[Any, TypeRef | None]] = [(value, type_ref)]
    while pending:
        value, type_ref = pending.pop()
        item = type_ref.item if isinstance(type_ref, ListType | MapType | OptionalType) else None
        if value is None:
            continue
        if type(value) is list:
            pending += [(it, item) for it in value]
        elif type(value) in (int, float) or type_ref == DECIMAL:
            yield _Number(as_text(value))
        elif type(value) is not dict:
            yield None if type(value) is bool else value
        elif isinstance(type_ref, OptionalType):
            pending.append((value.get("value"), item))
        elif record := type_ref and record_of(program, type_ref):
            pending += [(value.get(it.name), it.type) for it in record.fields]
        else:
            yield from value
            pending += [(it, item) for it in value.values()]


class KnownValues:
    """Those of one branch. It sees those of `outer`, and none of a sibling's."""

    def __init__(self, outer: "KnownValues | None" = None, room: int | None = None) -> None:
        self._outer = outer
        self.room = MAX_KNOWN_CHARACTERS if room is None else room
        self.texts: dict[str, None] = {}
        self._by_word: dict[str, list[str]] = {}

    def add(self, texts: Iterable[str | None]) -> None:
        for text in texts:
            if text is None or text in self.texts or len(text) + _CHARGE_PER_TEXT > self.room:
                continue
            self.room -= len(text) + _CHARGE_PER_TEXT
            self.texts[text] = None
            words = set(_words(text))
            for word in words.union(map(_unpadded, words)):
                self._by_word.setdefault(word, []).append(text)

    def knows(self, text: str | None) -> bool:
        if text is None:
            return False
        return self._holds(text) or (self._outer is not None and self._outer.knows(text))

    def _holds(self, text: str) -> bool:
        if isinstance(text, _Number):
            return _unpadded(text) in self._by_word
        if text in self.texts:
            return True
        holders = min((self._by_word.get(it, []) for it in _words(text)), key=len, default=[])
        return any(_stands_in(text, it) for it in holders)


def _words(text: str) -> list[str]:
    return [it.lstrip(_OPENERS).rstrip(_CLOSERS) for it in text.split()]


def _unpadded(word: str) -> str:
    return word.rstrip("0").removesuffix(".") if _PADDED_FRACTION.fullmatch(word) else word


def _stands_in(part: str, text: str) -> bool:
    """Whether only quotes, brackets and closing punctuation lie between it and white space."""
    start = text.find(part)
    while start >= 0:
        before, after = start, start + len(part)
        while before and text[before - 1] in _OPENERS:
            before -= 1
        while after < len(text) and text[after] in _CLOSERS:
            after += 1
        if not text[before - 1 : before].strip() and not text[after : after + 1].strip():
            return True
        start = text.find(part, start + 1)
    return False
