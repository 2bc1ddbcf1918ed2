"""From one request envelope to one reply envelope."""

from __future__ import annotations

import json
import os
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence

from touba.sdk._context import context_of
from touba.sdk._replies import ToubaHandlerError, failure_reply, success_reply

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

TOOL_HANDLER_PROTOCOL_VERSION = "touba-tool-handler-v1"

_ENVELOPE_TYPES: dict[str, type] = {
    "protocol": object,
    "operation": object,
    "tool_ref": object,
    "arguments": object,
    "call_id": str,
    "grants": list,
    "memory_accesses": list,
    "resource_bindings": list,
    "secret_handles": list,
    "limits": dict,
    "configuration": dict,
    "execution_context": dict,
    "effect": dict,
    "compensation": dict,
}


def touba_sdk_metadata() -> dict[str, str]:
    """Which SDK this is, and the protocol that it speaks."""
    return {"name": "touba.sdk", "protocol": TOOL_HANDLER_PROTOCOL_VERSION}


async def handle_tool_request(
    raw_input: str | bytes,
    tool_ref: str,
    handler: Callable[..., Any],
    *,
    input_signature: Sequence[Mapping[str, str]] | None = None,
    output_type: str | None = None,
    required_grants: Sequence[str] = (),
    required_secret_handles: Sequence[str] = (),
    env: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Answer one request by calling `handler(request=, context=)`, sync or async."""
    try:
        text, envelope = _parse(raw_input)
        _check(envelope, tool_ref)
        _require("MissingGrant", required_grants, envelope.get("grants", ()))
        _require("MissingSecretHandle", required_secret_handles, envelope.get("secret_handles", ()))
        request = _request_of(envelope["arguments"], input_signature)
        env = os.environ if env is None else env
        context = context_of(envelope, text, env, input_signature, output_type)
        returned = handler(request=request, context=context)
        if isinstance(returned, Awaitable):
            returned = await returned
        return success_reply(returned, "effect" in envelope)
    except ToubaHandlerError as error:
        return failure_reply(error)
    except (Exception, SystemExit):
        return crash_reply()


def create_tool_handler(
    *, tool_ref: str, run: Callable[..., Any], **options: Any
) -> Callable[[str | bytes], Coroutine[Any, Any, dict[str, Any]]]:
    """`handle_tool_request` with everything but the request filled in."""
    return lambda raw_input: handle_tool_request(raw_input, tool_ref, run, **options)


def crash_reply() -> dict[str, Any]:
    """Report the exception being handled. Its text may hold data, so only stderr gets it."""
    import traceback

    traceback.print_exc()
    return failure_reply(ToubaHandlerError("UnhandledHandlerError", "the handler crashed"))


def _parse(raw_input: str | bytes) -> tuple[str, Any]:
    try:
        text = raw_input if isinstance(raw_input, str) else raw_input.decode()
        return text, json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        raise ToubaHandlerError("InvalidHandlerJson", "the request is not JSON") from None


def _check(envelope: Any, tool_ref: str) -> None:
    if not isinstance(envelope, dict) or not all(
        isinstance(value, _ENVELOPE_TYPES.get(key, ())) for key, value in envelope.items()
    ):
        message = "the request must be an object with only the protocol's keys and types"
        raise ToubaHandlerError("InvalidHandlerRequest", message)
    for code, key, expected in (
        ("InvalidProtocol", "protocol", TOOL_HANDLER_PROTOCOL_VERSION),
        ("InvalidHandlerOperation", "operation", "invoke"),
        ("InvalidToolRef", "tool_ref", tool_ref),
    ):
        if envelope.get(key) != expected:
            raise ToubaHandlerError(code, f"{key} must be {expected}")
    if not isinstance(envelope.get("arguments"), dict):
        raise ToubaHandlerError("InvalidArguments", "arguments must be an object")


def _require(code: str, required: Sequence[str], given: Sequence[str]) -> None:
    for name in required:
        if name not in given:
            raise ToubaHandlerError(code, f"the request lacks {name}")


def _request_of(arguments: dict[str, Any], signature: Sequence[Mapping[str, str]] | None) -> Any:
    names = [parameter["name"] for parameter in signature or ()]
    _require("InvalidArguments", names, list(arguments))
    return arguments[names[0]] if len(names) == 1 else arguments
