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
    Heard,
    Said,
    as_message,
    parse,
    text_of,
    token_count,
)
from touba.providers.settings import ServerSettings
from touba.providers.tool_catalogue import Tool

sdk = openai

_ENDINGS: dict[str, Ending] = {"length": "truncated", "content_filter": "refused"}


def connect(key: str, **options: Any) -> openai.AsyncOpenAI:
    return openai.AsyncOpenAI(api_key=key, **options)


def key_headers(key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"}


def send(
    client: openai.AsyncOpenAI, settings: ServerSettings, conversation: Conversation
) -> AbstractAsyncContextManager[Any]:
    messages: list[Any] = [
        {"role": "system", "content": conversation.system},
        {"role": "user", "content": conversation.opening},
        *(message for it in conversation.exchanges for message in _messages(it)),
    ]
    options: dict[str, Any] = {}
    if conversation.reply_schema:
        schema = {"name": "decision", "strict": True, "schema": conversation.reply_schema}
        options["response_format"] = {"type": "json_schema", "json_schema": schema}
    elif conversation.tools:
        options["tools"] = [_tool(it) for it in conversation.tools]
    if settings.max_tokens:
        # OpenAI's newer models refuse the old name, and some other servers ignore the new one.
        name = "max_tokens" if settings.base_url else "max_completion_tokens"
        options[name] = settings.max_tokens
    if settings.temperature is not None:
        options["temperature"] = settings.temperature
    create = client.chat.completions.with_streaming_response.create
    return create(model=settings.model, messages=messages, **options)


def _tool(tool: Tool) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
    return {"type": "function", "function": function | {"strict": True}}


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


def hear(body: Any) -> Heard | None:
    match body:
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            calls = message.get("tool_calls") or []
        case _:
            return None
    if type(calls) is not list:
        return None
    said = Said(
        text=_text(message.get("content")),
        calls=[_call(it if type(it) is dict else {}) for it in calls],
        kept=_kept(message, "reasoning_content"),
    )
    ending = _ENDINGS.get(text_of(choice.get("finish_reason")), "complete")
    usage = body.get("usage")
    return Heard(
        said,
        "refused" if message.get("refusal") else ending,
        token_count(usage, "prompt_tokens"),
        token_count(usage, "completion_tokens"),
    )


def _text(content: Any) -> str:
    if type(content) is list:
        return "".join(text_of(it.get("text")) for it in content if type(it) is dict)
    return text_of(content)


def _call(written: dict[str, Any]) -> Call:
    function = written.get("function")
    function = function if type(function) is dict else {}
    # Some servers send an object in place of its JSON, and nothing for a tool without parameters.
    arguments = function.get("arguments", {})
    if type(arguments) is str:
        arguments = parse(arguments) if arguments.strip() else {}
    return Call(
        id=text_of(written.get("id")),
        name=text_of(function.get("name")),
        arguments={} if arguments is None else arguments,
        kept=_kept(written, "extra_content"),
    )


def _kept(written: dict[str, Any], key: str) -> dict[str, Any]:
    """Servers of reasoning models refuse a history from which their own field was dropped."""
    return {"openai": {key: written[key]}} if written.get(key) else {}
