"""OpenAI's Responses API. Each request holds the whole conversation, and the server keeps none."""

from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager
from typing import Any

import openai
import orjson

from touba.providers import openai_chat
from touba.providers.dialect import (
    Call,
    Conversation,
    Ending,
    Exchange,
    Generation,
    Message,
    arguments_of,
    as_message,
    in_order,
    text_of,
    token_counts,
)
from touba.providers.openai_chat import function, given, reply_format
from touba.providers.settings import ServerSettings

sdk, connect, key_headers = openai, openai_chat.connect, openai_chat.key_headers
KEEPS_PREFIX = True

_CALL = "function_call"
_ENDINGS: dict[str, Ending] = {"": "complete", "completed": "complete", "incomplete": "truncated"}


def send(
    client: openai.AsyncOpenAI,
    settings: ServerSettings,
    conversation: Conversation,
    old_limit_name: bool,
) -> AbstractAsyncContextManager[Any]:
    items: list[Any] = [
        _message("user", conversation.opening),
        *(item for it in conversation.exchanges for item in _items(it)),
        *([_message("user", conversation.closing)] if conversation.closing else []),
    ]
    tools = [{"type": "function", **function(it)} for it in conversation.tools]
    decision = conversation.decision
    options = given(
        tools=tools or None,
        tool_choice="none" if tools and conversation.closing else None,
        text=decision and {"format": {"type": "json_schema", **reply_format(decision)}},
        max_output_tokens=settings.max_tokens,
        temperature=settings.temperature,
        reasoning=settings.reasoning_effort and {"effort": settings.reasoning_effort},
    )
    return client.responses.with_streaming_response.create(
        model=settings.model,
        instructions=conversation.system,
        input=items,
        store=False,  # Or the vendor keeps every prompt and reply for 30 days.
        include=["reasoning.encrypted_content"],
        **options,
    )


def _message(role: str, text: str) -> dict[str, Any]:
    return {"type": "message", "role": role, "content": text}


def _items(exchange: Exchange) -> Iterator[dict[str, Any]]:
    said, results = exchange
    text = [_message("assistant", said["text"])] if said["text"].strip() else []
    calls = [_written(it) for it in said["calls"]]
    yield from in_order(said["kept"].get("responses", []), text + calls)
    if not said["calls"]:
        yield _message("user", as_message(results))
        return
    for call, result in zip(said["calls"], results, strict=True):
        yield {"type": "function_call_output", "call_id": call["id"], "output": result.text}


def _written(call: Call) -> dict[str, Any]:
    arguments = orjson.dumps(call["arguments"]).decode()
    return {"type": _CALL, "call_id": call["id"], "name": call["name"], "arguments": arguments}


def read_reply(body: Any) -> Generation | None:
    if type(body) is not dict or type(items := body.get("output")) is not list:
        return None
    if any(type(it) is not dict for it in items):
        return None
    messages = [it for it in items if it.get("type") == "message"]
    parts = [part for it in messages if it.get("phase") != "commentary" for part in _parts(it)]
    said = Message(
        text="".join(text_of(it.get("text")) for it in parts if it.get("type") == "output_text"),
        calls=[_call(it) for it in items if it.get("type") == _CALL],
        kept={"responses": list(_kept(items))},
    )
    ending = _ENDINGS.get(text_of(body.get("status")), "failed")
    if ending == "complete" and any(it.get("status") == "incomplete" for it in items):
        ending = "truncated"
    match body:
        case {"incomplete_details": {"reason": "content_filter"}}:
            ending = "refused"
        case _ if any(it.get("type") == "refusal" for it in parts):
            ending = "refused"
    counts = token_counts(body.get("usage"), "input_tokens", "output_tokens")
    return Generation(said, ending, *counts)


def _parts(message: dict[str, Any]) -> list[dict[str, Any]]:
    content = message.get("content")
    return [it for it in content if type(it) is dict] if type(content) is list else []


def _call(item: dict[str, Any]) -> Call:
    id, name = text_of(item.get("call_id")), text_of(item.get("name"))
    return Call(id=id, name=name, arguments=arguments_of(item), kept={})


def _kept(items: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for item in items:
        if item.get("type") == _CALL:
            yield given(type=_CALL, id=item.get("id"))
        elif item.get("type") in ("reasoning", "message"):
            yield item
