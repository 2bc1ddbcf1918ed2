"""A connection to an MCP server. The official SDK speaks the protocol; a subclass carries it."""

import asyncio
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from mcp import Client, MCPError, types

from touba.diagnostics import did_you_mean
from touba.dispatch.ports import HandlerFault, KeepLocksUntil
from touba.documents.files import MIB
from touba.handlers.faults import cannot_start
from touba.handlers.mcp_values import McpResult
from touba.sdk import ToubaHandlerError

MAX_MESSAGE_BYTES = 128 * MIB
MAX_TOOL_PAGES = 1000

_PLAIN_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)

# The SDK logs what it cannot parse, which Python prints to stderr if no handler is set.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class McpServer(ABC):
    refused_unrun: tuple[int, ...] = (types.METHOD_NOT_FOUND, types.INVALID_PARAMS)
    """The JSON-RPC errors after which the tool has surely not run."""

    def __init__(self) -> None:
        self.name = ""
        self.tools: dict[str, types.Tool] = {}
        self._client: Client | None = None
        self._fault: HandlerFault | None = None
        self._settled = asyncio.Event()
        self._calls = 0
        self._retired = False
        # The SDK's client must be entered and left by one task, which no single call can be.
        self.session = asyncio.create_task(self._keep_session())

    @property
    def is_connected(self) -> bool:
        return self._client is not None

    def takes_calls(self) -> bool:
        return not self._retired

    def retire(self) -> None:
        """End the connection once its calls have ended."""
        self._retired = True
        if not self._calls:
            self._end()

    async def connected(self) -> Client:
        await self._settled.wait()
        if self._client:
            return self._client
        fault = self._fault or cannot_start("the MCP server was closed", None)
        raise HandlerFault(fault.code, fault.message, help=fault.help, started=False)

    async def call(
        self, tool: str, arguments: dict[str, Any], meta: Any, keep_locks_until: KeepLocksUntil
    ) -> McpResult:
        self._calls += 1
        try:
            client = await self.connected()
            if tool not in self.tools:
                guess = did_you_mean(tool, filter(_PLAIN_NAME.fullmatch, self.tools))
                help = guess or "Correct `tool` in the manifest; `touba mcp import` lists them."
                raise cannot_start(f"the MCP server has no tool `{tool}`", help)
            return await self._call_tool(client, self.tools[tool], arguments, meta)
        except asyncio.CancelledError:
            self._abandon(keep_locks_until)
            raise
        finally:
            self._calls -= 1
            if self._retired:
                self.retire()

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def _connect(self) -> None:
        """Call `_use` with a transport, and set `_fault` if no connection came of it."""

    @abstractmethod
    def _abandon(self, keep_locks_until: KeepLocksUntil) -> None:
        """Nobody waits for a call any longer, and it may still be running."""

    @abstractmethod
    def _end(self) -> None:
        """Start to end a connection that takes no more calls, and has none left."""

    @abstractmethod
    def _transport_fault(self, error: Exception) -> HandlerFault | None:
        """What went wrong with the connection, if that is what `error` comes from."""

    async def _keep_session(self) -> None:
        try:
            await self._connect()
        finally:
            self._retired = True
            self._settled.set()

    async def _use(self, transport: Any, mode: str, until: asyncio.Future[Any]) -> None:
        # The guard checks results, and the SDK's own check would quote them in its errors.
        async with Client(transport, mode=mode, validate_tool_results=False, cache=None) as client:
            await self._list_tools(client)
            self.name = client.server_info.name if client.server_info else ""
            self._client = client
            self._settled.set()
            await asyncio.shield(until)

    async def _list_tools(self, client: Client) -> None:
        cursor = None
        for _ in range(MAX_TOOL_PAGES):
            page = await client.list_tools(cursor=cursor)
            self.tools |= {tool.name: tool for tool in page.tools}
            if (cursor := page.next_cursor) is None:
                return
        raise ValueError("the list of tools never ends")

    async def _call_tool(
        self, client: Client, tool: types.Tool, arguments: dict[str, Any], meta: Any
    ) -> McpResult:
        try:
            result = await client.call_tool(tool.name, arguments, meta=meta)
        except Exception as error:
            if fault := self._transport_fault(error):
                raise fault from None
            if not isinstance(error, MCPError) or error.code == types.PARSE_ERROR:
                message = "the MCP server's reply cannot be read as a tool's result"
                raise HandlerFault("ToolHandlerInvalidResponse", message) from None
            if error.code in self.refused_unrun:  # Its text tells a model which argument to mend.
                raise ToubaHandlerError("McpRequestRefused", error.message or "refused") from None
            raise ToubaHandlerError("UnhandledHandlerError", "the MCP server failed") from None
        texts = list(_texts(result.content))
        text = "\n".join(texts)
        if result.is_error:
            raise ToubaHandlerError("McpToolError", text or "the MCP tool reported an error")
        only_text = len(texts) == len(result.content)
        return McpResult(result.structured_content, text if only_text else None, tool.output_schema)


def message_too_large() -> HandlerFault:
    message = f"the MCP server sent a message of over {MAX_MESSAGE_BYTES // MIB} MiB"
    return HandlerFault("ToolHandlerOutputTooLarge", message)


def _texts(content: list[types.ContentBlock]) -> Iterator[str]:
    for block in content:
        match block:
            case (
                types.TextContent(text=text)
                | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
                | types.ResourceLink(uri=text)
            ):
                yield text
