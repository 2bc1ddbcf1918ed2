"""A session's tools for an agent of the OpenAI Agents SDK."""

from typing import Any

from touba.api.session import Session
from touba.integrations._results import missing_extra, model_text, offered, succeeded
from touba.providers.replies import MALFORMED, NOT_JSON, parse

try:
    from agents import FunctionTool, RunContextWrapper, Tool
    from agents.tool_context import ToolContext
except ImportError:
    raise missing_extra("openai-agents") from None

__all__ = ["tools"]


def tools(session: Session) -> list[Tool]:
    """A call that needs a person ends the run, and stands in its `interruptions`."""
    return [_tool(session, **it) for it in offered(session)]


def _tool(session: Session, name: str, description: str, parameters: dict[str, Any]) -> Tool:
    async def needs_approval(_: RunContextWrapper[Any], arguments: dict[str, Any], __: str) -> bool:
        return await session._needs_person(name, arguments)

    async def invoke(context: ToolContext[Any], written: str) -> str:
        arguments = parse(written) if written.strip() else {}
        if type(arguments) is not dict:
            return f"Error: {MALFORMED}: the arguments are no object: {NOT_JSON}"
        result = await session.call_async(name, arguments, call_id=context.tool_call_id or None)
        # This SDK has no mark for a tool's error, other than its text.
        return model_text(result) if succeeded(result) else f"Error: {model_text(result)}"

    return FunctionTool(
        name,
        description,
        parameters,
        invoke,
        # A strict schema cannot hold a Map or a Json, and the session checks every argument.
        strict_json_schema=False,
        needs_approval=needs_approval,
    )
