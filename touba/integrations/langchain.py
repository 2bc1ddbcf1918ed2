"""A session's tools for a LangChain agent or a LangGraph graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from touba.api.result import Result
from touba.api.session import Session
from touba.integrations._results import (
    missing_extra,
    model_text,
    offered,
    pause_details,
    succeeded,
)

try:
    from langchain_core.tools import BaseTool, ToolException
    from langgraph.runtime import get_runtime
    from langgraph.types import interrupt
    from pydantic import Field
except ImportError:
    raise missing_extra("langchain") from None

__all__ = ["tools"]

_call_id: ContextVar[str | None] = ContextVar("call_id", default=None)
"""LangChain passes a call's id on only to a tool whose schema is a pydantic class."""


def tools(session: Session) -> list[BaseTool]:
    """In a graph, a call that needs a person interrupts it, so give the graph a checkpointer."""
    return [
        _SessionTool(
            name=it["name"],
            description=it["description"],
            args_schema=it["parameters"],
            handle_tool_error=True,
            session=session,
        )
        for it in offered(session)
    ]


class _SessionTool(BaseTool):
    session: Session = Field(exclude=True)

    def run(self, *args: Any, tool_call_id: str | None = None, **options: Any) -> Any:
        with _as_call(tool_call_id):
            return super().run(*args, tool_call_id=tool_call_id, **options)

    async def arun(self, *args: Any, tool_call_id: str | None = None, **options: Any) -> Any:
        with _as_call(tool_call_id):
            return await super().arun(*args, tool_call_id=tool_call_id, **options)

    def _run(self, /, **arguments: Any) -> str:
        return _content(self.session.call(self.name, arguments, call_id=_call_id.get()))

    async def _arun(self, /, **arguments: Any) -> str:
        result = await self.session.call_async(self.name, arguments, call_id=_call_id.get())
        return _content(result)


@contextmanager
def _as_call(call_id: str | None) -> Iterator[None]:
    token = _call_id.set(call_id or None)
    try:
        yield
    finally:
        _call_id.reset(token)


def _content(result: Result) -> str:
    # A resumed graph makes the call again, and `interrupt` returns once for each earlier resume.
    while result.pending and get_runtime() is not None:
        interrupt(pause_details(result))
    if not succeeded(result):
        raise ToolException(model_text(result))
    return model_text(result)
