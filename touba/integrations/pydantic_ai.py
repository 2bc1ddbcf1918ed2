"""A session's tools for a pydantic-ai agent."""

from typing import Any

from touba.api.session import Session
from touba.integrations._results import (
    missing_extra,
    model_text,
    offered,
    pause_details,
    succeeded,
)

try:
    from pydantic_ai import ApprovalRequired, RunContext, ToolDefinition
    from pydantic_ai.exceptions import ToolFailed
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool
    from pydantic_core import SchemaValidator, core_schema
except ImportError:
    raise missing_extra("pydantic-ai") from None

__all__ = ["toolset"]

_ANY_OBJECT = SchemaValidator(core_schema.dict_schema())
"""The session checks the arguments, so that its trace shows a refusal."""
_RETRIES_AFTER_BROKEN_JSON = 3


def toolset(session: Session) -> AbstractToolset[Any]:
    """A call that needs a person is deferred, so list `DeferredToolRequests` in `output_type`."""
    return _SessionToolset(session)


class _SessionToolset(AbstractToolset[Any]):
    def __init__(self, session: Session) -> None:
        self._session = session
        self._tools: dict[str, ToolsetTool[Any]] = {
            it["name"]: ToolsetTool(
                toolset=self,
                tool_def=ToolDefinition(
                    name=it["name"],
                    description=it["description"],
                    parameters_json_schema=it["parameters"],
                ),
                max_retries=_RETRIES_AFTER_BROKEN_JSON,
                args_validator=_ANY_OBJECT,
            )
            for it in offered(session)
        }

    @property
    def id(self) -> None:
        return None

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        return self._tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        result = await self._session.call_async(name, tool_args, call_id=ctx.tool_call_id or None)
        if result.pending:
            raise ApprovalRequired(pause_details(result))
        if not succeeded(result):
            raise ToolFailed(model_text(result))
        return result.value
