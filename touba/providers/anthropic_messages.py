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
    Generation,
    Message,
    as_message,
    in_order,
    text_of,
    token_count,
)
from touba.providers.settings import ServerSettings

sdk = anthropic
KEEPS_PREFIX = True
"""A change voids the prompt cache, and the signature of every thinking block after it."""

_DEFAULT_MAX_TOKENS = 8192
_CACHE: Any = {"type": "ephemeral"}
_INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_THINKING = ("thinking", "redacted_thinking")
_ENDINGS: dict[str, Ending] = {
    **dict.fromkeys(("", "end_turn", "stop_sequence", "tool_use"), "complete"),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded", "pause_turn"), "truncated"),
    "refusal": "refused",
    "schema_enforcement_failed": "discarded",
}


def connect(key: str, **options: Any) -> anthropic.AsyncAnthropic:
    return anthropic.AsyncAnthropic(api_key=key, **options)


def key_headers(key: str) -> dict[str, str]:
    """The SDK sends the first; some compatible servers know only the second."""
    return {"authorization": f"Bearer {key}", "x-api-key": key}


def send(
    client: anthropic.AsyncAnthropic,
    settings: ServerSettings,
    conversation: Conversation,
    old_limit_name: bool,
) -> AbstractAsyncContextManager[Any]:
    messages: list[Any] = [
        {"role": "user", "content": conversation.opening},
        *(message for it in conversation.exchanges for message in _messages(it)),
    ]
    if conversation.closing:
        last = messages[-1]["content"]
        blocks = [_text_block(last)] if isinstance(last, str) else last
        messages[-1] = {"role": "user", "content": [*blocks, _text_block(conversation.closing)]}
    options: dict[str, Any] = {}
    if output := _output_config(settings, conversation):
        options["output_config"] = output
    if conversation.tools:
        # Not `strict`, under which this server takes no bounds on numbers or lengths.
        options["tools"] = [
            {"name": it.name, "description": it.description, "input_schema": it.schema}
            for it in conversation.tools
        ]
        # The marker of the whole request serves this conversation, and this one all the others.
        options["tools"][-1]["cache_control"] = _CACHE
        if conversation.closing:  # The newest models refuse to be forced to one tool.
            options["tool_choice"] = {"type": "none"}
    return client.messages.with_streaming_response.create(
        model=settings.model,
        max_tokens=settings.max_tokens or _DEFAULT_MAX_TOKENS,
        system=conversation.system,
        messages=messages,
        cache_control=_CACHE,
        **options,
    )


def _output_config(settings: ServerSettings, conversation: Conversation) -> dict[str, Any]:
    config: dict[str, Any] = {"effort": it} if (it := settings.reasoning_effort) else {}
    # This server would close a Map's object, so then only the prompt gives the form.
    if (decision := conversation.decision) and decision.is_strict:
        schema = anthropic.transform_schema(decision.schema)
        config["format"] = {"type": "json_schema", "schema": schema}
    return config


def _text_block(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def _messages(exchange: Exchange) -> Iterator[dict[str, Any]]:
    said, results = exchange
    uses = [
        {"type": "tool_use", "id": it["id"], "name": it["name"], "input": it["arguments"]}
        for it in said["calls"]
    ]
    text = [_text_block(said["text"])] if said["text"].strip() else []
    yield {"role": "assistant", "content": in_order(said["kept"].get("anthropic", []), text + uses)}
    if not said["calls"]:
        yield {"role": "user", "content": as_message(results)}
        return
    answers = [
        {"type": "tool_result", "tool_use_id": call["id"], "content": text, "is_error": is_error}
        for call, (text, is_error) in zip(said["calls"], results, strict=True)
    ]
    yield {"role": "user", "content": answers}


def read_reply(body: Any) -> Generation | None:
    if type(body) is not dict or type(blocks := body.get("content")) is not list:
        return None
    if any(type(it) is not dict for it in blocks):
        return None
    has_thinking = any(it.get("type") in _THINKING for it in blocks)
    said = Message(
        text="".join(text_of(it.get("text")) for it in blocks if it.get("type") == "text"),
        calls=[_call(it) for it in blocks if it.get("type") == "tool_use"],
        kept={"anthropic": list(_kept(blocks))} if has_thinking else {},
    )
    usage = body.get("usage")
    return Generation(
        said,
        _ENDINGS.get(text_of(body.get("stop_reason")), "failed"),
        token_count(usage, *_INPUT_COUNTS),
        token_count(usage, "output_tokens"),
    )


def _kept(blocks: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for block in blocks:
        kind = block.get("type")
        if kind == "tool_use":
            yield {"type": kind}
        elif kind in _THINKING or (kind == "text" and text_of(block.get("text")).strip()):
            yield block


def _call(block: dict[str, Any]) -> Call:
    name, arguments = text_of(block.get("name")), block.get("input", {})
    return Call(id=text_of(block.get("id")), name=name, arguments=arguments, kept={})
