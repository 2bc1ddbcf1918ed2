"""What the author of a Python handler imports. It needs only the standard library."""

from touba.sdk._context import Context
from touba.sdk._replies import (
    ToolResult,
    ToubaHandlerError,
    create_compensation_receipt,
    create_effect_receipt,
    create_tool_result,
)
from touba.sdk._requests import (
    TOOL_HANDLER_PROTOCOL_VERSION,
    create_tool_handler,
    handle_tool_request,
    touba_sdk_metadata,
)
from touba.sdk._serving import define_tool

__all__ = [
    "TOOL_HANDLER_PROTOCOL_VERSION",
    "Context",
    "ToolResult",
    "ToubaHandlerError",
    "create_compensation_receipt",
    "create_effect_receipt",
    "create_tool_handler",
    "create_tool_result",
    "define_tool",
    "handle_tool_request",
    "touba_sdk_metadata",
]
