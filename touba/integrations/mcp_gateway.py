"""A session's tools for any MCP client, served on stdin and stdout."""

import asyncio
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from importlib.metadata import version
from typing import Any

from touba.api.result import Result
from touba.api.session import Session
from touba.diagnostics import ToubaError
from touba.integrations._results import missing_extra, model_text, succeeded

try:
    from mcp import types
    from mcp.server.lowlevel import Server
    from mcp.server.stdio import stdio_server
except ImportError:
    raise missing_extra("mcp") from None

__all__: list[str] = []


def serve(session: Session, on_pending: Callable[[Result], None]) -> None:
    """Until the client hangs up, or an exception such as KeyboardInterrupt ends the wait."""
    ended: Future[None] = Future()

    def run() -> None:
        try:
            ended.set_result(asyncio.run(_serve(_server(session, on_pending))))
        except BaseException as error:
            ended.set_exception(error)

    # The SDK reads stdin in a way that nothing can cancel, so a signal leaves this thread behind.
    threading.Thread(target=run, name="touba-mcp", daemon=True).start()
    ended.result()


async def _serve(server: Server[Any]) -> None:
    async with stdio_server() as (incoming, outgoing):
        try:
            await server.run(incoming, outgoing, server.create_initialization_options())
        finally:
            sys.stdout.flush()  # What handlers printed goes to stderr only until this block ends.


def _server(session: Session, on_pending: Callable[[Result], None]) -> Server[Any]:
    tools = [
        types.Tool(name=it["name"], description=it["description"], input_schema=it["parameters"])
        for it in session.tools
    ]

    async def list_tools(_: object, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        # No `call_id`: a request's id is used again after a reconnection, for another call.
        try:
            result = await session.call_async(call.name, call.arguments or {})
        except ToubaError as error:
            return _reply(f"{error.code}: {error.message}", is_error=True)
        if result.pending:
            on_pending(result)
        return _reply(model_text(result), is_error=not succeeded(result))

    return Server(
        "touba", version=version("touba"), on_list_tools=list_tools, on_call_tool=call_tool
    )


def _reply(text: str, *, is_error: bool) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error)
