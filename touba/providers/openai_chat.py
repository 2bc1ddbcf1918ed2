"""OpenAI's chat completions, which Ollama, vLLM and llama.cpp also speak."""

from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager
from typing import Any

import openai
import orjson

from touba.providers.dialect import (
    Call,
    Conversation,
    Ending,
    Exchange,
    Generation,
    Message,
    arguments_of,
    as_message,
    text_of,
    token_counts,
)
from touba.providers.settings import ServerSettings
from touba.providers.tool_catalogue import Tool

sdk = openai
KEEPS_PREFIX = False
"""Local servers may ignore `tool_choice`, so the last step offers them only the answer."""

_COMPLETE = ("", "stop", "tool_calls", "function_call", "eos", "eos_token", "end_turn")
_ENDINGS: dict[str, Ending] = {
    **dict.fromkeys((*_COMPLETE, "stop_sequence", "tool_use"), "complete"),
    **dict.fromkeys(("length", "model_length", "max_tokens"), "truncated"),
    "content_filter": "refused",
}
_REASONING = ("reasoning_content", "reasoning", "reasoning_details")


def connect(key: str, **options: Any) -> openai.AsyncOpenAI:
    return openai.AsyncOpenAI(api_key=key, **options)


def key_headers(key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"}


def send(
    client: openai.AsyncOpenAI,
    settings: ServerSettings,
    conversation: Conversation,
    old_limit_name: bool,
) -> AbstractAsyncContextManager[Any]:
    messages: list[Any] = [
        {"role": "system", "content": conversation.system},
        {"role": "user", "content": conversation.opening},
        *(message for it in conversation.exchanges for message in _messages(it)),
    ]
    decision = conversation.decision
    options = given(
        tools=[{"type": "function", "function": function(it)} for it in conversation.tools] or None,
        response_format=decision and {"type": "json_schema", "json_schema": reply_format(decision)},
        temperature=settings.temperature,
        reasoning_effort=settings.reasoning_effort,
        **{"max_tokens" if old_limit_name else "max_completion_tokens": settings.max_tokens},
    )
    create = client.chat.completions.with_streaming_response.create
    return create(model=settings.model, messages=messages, **options)


def given(**options: Any) -> dict[str, Any]:
    return {name: it for name, it in options.items() if it is not None}


def function(tool: Tool) -> dict[str, Any]:
    about = {"name": tool.name, "description": tool.description}
    return about | {"parameters": tool.schema, "strict": tool.is_strict}


def reply_format(decision: Tool) -> dict[str, Any]:
    return {"name": decision.name, "strict": decision.is_strict, "schema": decision.schema}


def _messages(exchange: Exchange) -> Iterator[dict[str, Any]]:
    said, results = exchange
    message = {"role": "assistant", "content": said["text"], **said["kept"].get("openai", {})}
    if not said["calls"]:
        yield message
        yield {"role": "user", "content": as_message(results)}
        return
    yield message | {"tool_calls": [_written(it) for it in said["calls"]]}
    for call, result in zip(said["calls"], results, strict=True):
        yield {"role": "tool", "tool_call_id": call["id"], "content": result.text}


def _written(call: Call) -> dict[str, Any]:
    function = {"name": call["name"], "arguments": orjson.dumps(call["arguments"]).decode()}
    kept = call["kept"].get("openai", {})
    return {"id": call["id"], "type": "function", "function": function, **kept}


def read_reply(body: Any) -> Generation | None:
    match body:
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            calls = message.get("tool_calls") or []
        case _:
            return None
    if type(calls) is not list:
        return None
    said = Message(
        text=_text(message.get("content")),
        calls=[_call(it if type(it) is dict else {}) for it in calls],
        kept=_kept(message, *_REASONING),
    )
    ending = _ENDINGS.get(text_of(choice.get("finish_reason")).lower(), "failed")
    counts = token_counts(body.get("usage"), "prompt_tokens", "completion_tokens")
    return Generation(said, "refused" if message.get("refusal") else ending, *counts)


def _text(content: Any) -> str:
    if type(content) is not list:
        return text_of(content)
    # A part of another type holds the model's thoughts.
    parts = (it for it in content if type(it) is dict and it.get("type", "text") == "text")
    return "".join(text_of(it.get("text")) for it in parts)


def _call(written: dict[str, Any]) -> Call:
    function = written.get("function")
    function = function if type(function) is dict else {}
    return Call(
        id=text_of(written.get("id")),
        name=text_of(function.get("name")),
        arguments=arguments_of(function),
        kept=_kept(written, "extra_content"),
    )


def _kept(written: dict[str, Any], *keys: str) -> dict[str, Any]:
    """Servers of reasoning models refuse a history from which their own fields were dropped."""
    kept = {key: written[key] for key in keys if written.get(key) is not None}
    return {"openai": kept} if kept else {}
