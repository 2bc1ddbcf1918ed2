"""A conversation in no vendor's terms, and what each vendor's module does with one."""

import json
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, NamedTuple, Protocol, TypedDict

from touba.providers.schemas import Schema
from touba.providers.settings import ServerSettings
from touba.providers.tool_catalogue import Tool

UNREADABLE = object()
"""Stands for JSON that has no one meaning. Nothing that holds it can be stored or dispatched."""

_LONGEST_WHOLE_NUMBER = 20


class Call(TypedDict):
    id: str
    name: str
    arguments: Any
    kept: dict[str, Any]
    """By vendor: what its server wants to see again, such as a signature."""


class Said(TypedDict):
    """One reply. Journals store it, so that any process can carry the conversation on."""

    text: str
    calls: list[Call]
    kept: dict[str, Any]


class Result(NamedTuple):
    text: str
    is_error: bool


class Exchange(NamedTuple):
    said: Said
    results: list[Result]
    """One for each call, in order. If there was no call, they follow as a user's message."""


class Conversation(NamedTuple):
    system: str
    opening: str
    exchanges: list[Exchange]
    tools: list[Tool]
    reply_schema: Schema | None


Ending = Literal["complete", "truncated", "refused", "discarded"]


class Heard(NamedTuple):
    said: Said
    ending: Ending
    input_tokens: int
    output_tokens: int


class Dialect(Protocol):
    """The module for one vendor. Importing it imports that vendor's SDK."""

    @property
    def sdk(self) -> Any: ...

    def connect(self, key: str, **options: Any) -> Any: ...

    def key_headers(self, key: str) -> dict[str, str]: ...

    def send(
        self, client: Any, settings: ServerSettings, conversation: Conversation
    ) -> AbstractAsyncContextManager[Any]: ...

    def hear(self, body: Any) -> Heard | None:
        """None if the body is not a reply in this vendor's format."""


def parse(text: str | bytes) -> Any:
    """An object that repeats a key is UNREADABLE, and so is the whole if it is not JSON."""
    try:
        return json.loads(text, object_pairs_hook=_object, parse_int=_number)
    except (ValueError, RecursionError):
        return UNREADABLE


def _object(pairs: list[tuple[str, Any]]) -> Any:
    mapping = dict(pairs)
    return mapping if len(mapping) == len(pairs) else UNREADABLE


def _number(digits: str) -> int | float:
    return int(digits) if len(digits) <= _LONGEST_WHOLE_NUMBER else float(digits)


def text_of(value: Any) -> str:
    return value if type(value) is str else ""


def token_count(usage: Any, *keys: str) -> int:
    counts = (usage.get(key) for key in keys) if isinstance(usage, Mapping) else ()
    return sum(it for it in counts if type(it) is int and 0 <= it < 2**40)


def as_message(results: list[Result]) -> str:
    return "\n".join(it.text for it in results)
