"""A conversation in no vendor's terms, and what each vendor's module does with one."""

from collections import deque
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, NamedTuple, Protocol, TypedDict

from touba.providers.replies import parse
from touba.providers.settings import ServerSettings
from touba.providers.tool_catalogue import Tool


class Call(TypedDict):
    id: str
    name: str
    arguments: Any
    kept: dict[str, Any]
    """By vendor: what its server wants to see again, such as a signature."""


class Message(TypedDict):
    """One reply. Journals store it, so that any process can carry the conversation on."""

    text: str
    calls: list[Call]
    kept: dict[str, Any]


class Result(NamedTuple):
    text: str
    is_error: bool


class Exchange(NamedTuple):
    said: Message
    results: list[Result]
    """One for each call, in order. If there was no call, they follow as a user's message."""


class Conversation(NamedTuple):
    system: str
    opening: str
    exchanges: list[Exchange]
    tools: list[Tool]
    decision: Tool | None
    """In place of `tools`: the one form that the reply must have."""
    closing: str | None
    """A last message, after which the model may call no tool."""


Ending = Literal["complete", "truncated", "refused", "discarded", "failed"]


class Generation(NamedTuple):
    said: Message
    ending: Ending
    input_tokens: int
    output_tokens: int


class Dialect(Protocol):
    """The module for one vendor. Importing it imports that vendor's SDK."""

    @property
    def sdk(self) -> Any: ...

    @property
    def KEEPS_PREFIX(self) -> bool:
        """Whether a request must begin exactly as the one before it did."""

    def connect(self, key: str, **options: Any) -> Any: ...

    def key_headers(self, key: str) -> dict[str, str]: ...

    def send(
        self,
        client: Any,
        settings: ServerSettings,
        conversation: Conversation,
        old_limit_name: bool,
    ) -> AbstractAsyncContextManager[Any]: ...

    def read_reply(self, body: Any) -> Generation | None:
        """None if the body is not a reply in this vendor's format."""


def arguments_of(call: dict[str, Any]) -> Any:
    """Some servers send an object in place of its JSON, and nothing if there is no parameter."""
    arguments = call.get("arguments")
    if type(arguments) is str:
        arguments = parse(arguments) if arguments.strip() else None
    return {} if arguments is None else arguments


def in_order(kept: list[dict[str, Any]], parts: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A reply's parts as the server sent them, among its reasoning.

    `parts` are the text and the checked calls. Each call fills the next place that `kept` holds
    for one. The text is added only if `kept` has none, as in the state of earlier releases.
    """
    kinds = {it.get("type") for it in kept}
    calls = deque(it for it in parts if "name" in it)
    text = [it for it in parts if "name" not in it and it["type"] not in kinds]
    placed = [
        it | calls.popleft() if calls and it["type"] == calls[0]["type"] else it for it in kept
    ]
    return [*placed, *text, *calls]


def text_of(value: Any) -> str:
    return value if type(value) is str else ""


def token_count(usage: Any, *keys: str) -> int:
    counts = (usage.get(key) for key in keys) if isinstance(usage, Mapping) else ()
    return sum(it for it in counts if type(it) is int and 0 <= it < 2**40)


def token_counts(usage: Any, input_key: str, output_key: str) -> tuple[int, int]:
    """Some servers count a model's thinking only in the total."""
    read, written = token_count(usage, input_key), token_count(usage, output_key)
    return read, max(written, token_count(usage, "total_tokens") - read)


def as_message(results: list[Result]) -> str:
    return "\n".join(it.text for it in results)
