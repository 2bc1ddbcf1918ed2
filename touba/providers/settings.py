"""The `config` of each provider."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from attrs import frozen

from touba.documents.shapes import Rule
from touba.host.scalars import Count, Text, between

DEFAULT_TIMEOUT_MS = 120_000
KEY_VARIABLES = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY"}
"""By vendor. Its name is also that of its provider, its SDK and its extra."""


def _is_server(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_address = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    is_plain = url.isprintable() and not set(url) & set(" @?#")
    return parts.scheme in ("http", "https") and has_address and is_plain


SERVER_URL = Rule(
    "a URL such as `http://127.0.0.1:8080/v1`, with no user name, password or query", _is_server
)
_TEMPERATURE = Rule("a number from 0 to 2", lambda it: 0 <= it <= 2, {"minimum": 0, "maximum": 2})


@frozen
class ScriptSettings:
    file: Text


@frozen
class ServerSettings:
    model: Text
    base_url: Annotated[str, SERVER_URL] | None = None
    api: Literal["chat", "responses"] = "chat"
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = (
        None
    )
    output: Literal["tools", "json_schema"] = "tools"
    max_tokens: Count | None = None
    temperature: Annotated[float, _TEMPERATURE] | None = None
    timeout_ms: Annotated[int, between(1, 3_600_000)] = DEFAULT_TIMEOUT_MS
    max_retries: Annotated[int, between(0, 10)] = 3


SETTINGS: dict[str, type[ScriptSettings | ServerSettings]] = {
    **dict.fromkeys(KEY_VARIABLES, ServerSettings),
    "scripted": ScriptSettings,
}
