"""Anthropic's messages."""

from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager
from typing import Any

import anthropic

from touba.providers.dialect import (
    Call,
    Conversation,
    Ending,
    Exchange,
    Heard,
    Said,
    as_message,
    text_of,
    token_count,
)
from touba.providers.settings import ServerSettings

sdk = anthropic

_DEFAULT_MAX_TOKENS = 8192
_INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_ENDINGS: dict[str, Ending] = {
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "pause_turn": "truncated",
    "refusal": "refused",
    "schema_enforcement_failed": "discarded",
}


def connect(key: str, **options: Any) -> anthropic.AsyncAnthropic:
    return anthropic.AsyncAnthropic(api_key=key, **options)


def key_headers(key: str) -> dict[str, str]:
    """The SDK sends the first; some compatible servers know only the second."""
    return {"authorization": f"Bearer {key}", "x-api-key": key}


def send(
    client: anthropic.AsyncAnthropic, settings: ServerSettings, conversation: Conversation
) -> AbstractAsyncContextManager[Any]:
    messages: list[Any] = [
        {"role": "user", "content": conversation.opening},
        *(message for it in conversation.exchanges for message in _messages(it)),
    ]
    options: dict[str, Any] = {}
    if conversation.reply_schema:
        schema = anthropic.transform_schema(conversation.reply_schema)
        options["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
    elif conversation.tools:
        # Not `strict`, under which this server takes no bounds on numbers or lengths.
        options["tools"] = [
            {"name": it.name, "description": it.description, "input_schema": it.schema}
            for it in conversation.tools
        ]
    return client.messages.with_streaming_response.create(
        model=settings.model,
        max_tokens=settings.max_tokens or _DEFAULT_MAX_TOKENS,
        system=conversation.system,
        messages=messages,
        **options,
    )


def _messages(exchange: Exchange) -> Iterator[dict[str, Any]]:
    said, results = exchange
    blocks = list(said["kept"].get("anthropic", []))
    if said["text"].strip():
        blocks.append({"type": "text", "text": said["text"]})
    for call in said["calls"]:
        use = {"id": call["id"], "name": call["name"], "input": call["arguments"]}
        blocks.append({"type": "tool_use", **use})
    yield {"role": "assistant", "content": blocks}
    if not said["calls"]:
        yield {"role": "user", "content": as_message(results)}
        return
    answers = [
        {"type": "tool_result", "tool_use_id": call["id"], "content": text, "is_error": is_error}
        for call, (text, is_error) in zip(said["calls"], results, strict=True)
    ]
    yield {"role": "user", "content": answers}


def hear(body: Any) -> Heard | None:
    if type(body) is not dict or type(body.get("content")) is not list:
        return None
    if any(type(it) is not dict for it in body["content"]):
        return None

    def blocks(*kinds: str) -> list[dict[str, Any]]:
        return [it for it in body["content"] if it.get("type") in kinds]

    thinking = blocks("thinking", "redacted_thinking")
    said = Said(
        text="".join(text_of(it.get("text")) for it in blocks("text")),
        calls=[_call(it) for it in blocks("tool_use")],
        kept={"anthropic": thinking} if thinking else {},
    )
    usage = body.get("usage")
    return Heard(
        said,
        _ENDINGS.get(text_of(body.get("stop_reason")), "complete"),
        token_count(usage, *_INPUT_COUNTS),
        token_count(usage, "output_tokens"),
    )


def _call(block: dict[str, Any]) -> Call:
    name, arguments = text_of(block.get("name")), block.get("input", {})
    return Call(id=text_of(block.get("id")), name=name, arguments=arguments, kept={})
