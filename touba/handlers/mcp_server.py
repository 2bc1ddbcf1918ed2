"""A running MCP server. The official SDK speaks the protocol; the process is a `Child`, so that
it gets no more of the environment than any handler, and dies with the runtime."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp import Client, MCPError, types
from mcp.shared.message import SessionMessage

from touba.diagnostics import did_you_mean
from touba.dispatch.ports import HandlerFault, KeepLocksUntil
from touba.documents.files import MIB
from touba.handlers.faults import cannot_start
from touba.handlers.launching import Launcher
from touba.host.handler_specs import McpSpec
from touba.sdk import ToubaHandlerError

MAX_MESSAGE_BYTES = 128 * MIB
MAX_TOOL_PAGES = 1000

_PLAIN_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)
_REFUSED_UNRUN = (types.INVALID_REQUEST, types.METHOD_NOT_FOUND, types.INVALID_PARAMS)


class McpResult(NamedTuple):
    structured: Any
    text: str | None
    """None when some of the content is not text."""


class McpServer:
    def __init__(self, launcher: Launcher, spec: McpSpec, variables: Mapping[str, str]) -> None:
        self._launcher = launcher
        self._spec = spec
        self._child = launcher.start(spec, variables)
        self._child.max_output_bytes = MAX_MESSAGE_BYTES
        self._client: Client | None = None
        self._settled = asyncio.Event()
        self._spoke_badly = False
        self._calls = 0
        self._retired = False
        self.name = ""
        self.tools: dict[str, types.Tool] = {}
        # The SDK's client must be entered and left by one task, which no single call can be.
        self.session = asyncio.create_task(self._keep_session())

    def takes_calls(self) -> bool:
        return not (self._retired or self._child.ended.done())

    async def connected(self) -> Client:
        await self._settled.wait()
        if self._client:
            return self._client
        if self._spoke_badly:
            help = "The command must serve MCP on its stdin and stdout, and offer tools."
            raise cannot_start(f"`{self._spec.command}` did not list its tools", help)
        fault = self._end_fault()
        fault.started = False
        raise fault

    async def call(
        self, tool: str, arguments: dict[str, Any], meta: Any, keep_locks_until: KeepLocksUntil
    ) -> McpResult:
        self._calls += 1
        abandoned = False
        try:
            client = await self.connected()
            if tool not in self.tools:
                guess = did_you_mean(tool, filter(_PLAIN_NAME.fullmatch, self.tools))
                help = guess or "Correct `tool` in the manifest; `touba mcp import` lists them."
                raise cannot_start(f"the MCP server has no tool `{tool}`", help)
            return await self._call_tool(client, tool, arguments, meta)
        except asyncio.CancelledError:
            # A server may ignore a cancellation, so only its end shows that the tool has stopped.
            # It first finishes the other calls that it has.
            abandoned = self._retired = True
            raise
        finally:
            self._calls -= 1
            if self._retired and not self._calls:
                self._child.kill()
            if abandoned:
                keep_locks_until(asyncio.shield(self._child.ended))

    async def close(self) -> None:
        await self._child.dismiss()
        await self.session

    async def _call_tool(
        self, client: Client, tool: str, arguments: dict[str, Any], meta: Any
    ) -> McpResult:
        try:
            result = await client.call_tool(tool, arguments, meta=meta)
        except Exception as error:
            if self._child.ended.done():
                raise self._end_fault() from None
            if not isinstance(error, MCPError):
                message = "the MCP server's reply is not a tool's result"
                raise HandlerFault("ToolHandlerInvalidResponse", message) from None
            code = "McpRequestRefused" if error.code in _REFUSED_UNRUN else "UnhandledHandlerError"
            raise ToubaHandlerError(code, "the MCP server answered with an error") from None
        if result.is_error:
            raise ToubaHandlerError("McpToolError", "the MCP tool reported an error")
        texts = [it.text for it in result.content if isinstance(it, types.TextContent)]
        only_text = len(texts) == len(result.content)
        return McpResult(result.structured_content, "\n".join(texts) if only_text else None)

    def _end_fault(self) -> HandlerFault:
        if len(self._child.output) > MAX_MESSAGE_BYTES:
            message = f"the MCP server sent a message of over {MAX_MESSAGE_BYTES // MIB} MiB"
            return HandlerFault("ToolHandlerOutputTooLarge", message)
        return self._launcher.exit_fault(self._spec, self._child)

    async def _keep_session(self) -> None:
        try:
            # The guard checks results, and the SDK's own check would quote them in its errors.
            async with Client(self._transport(), validate_tool_results=False, cache=None) as client:
                await self._list_tools(client)
                self.name = client.server_info.name if client.server_info else ""
                self._client = client
                self._settled.set()
                await asyncio.shield(self._child.ended)
        except Exception:
            self._spoke_badly = not self._child.ended.done()
        finally:
            self._retired = True
            await self._child.stop()
            self._settled.set()

    async def _list_tools(self, client: Client) -> None:
        cursor = None
        for _ in range(MAX_TOOL_PAGES):
            page = await client.list_tools(cursor=cursor)
            self.tools |= {tool.name: tool for tool in page.tools}
            if (cursor := page.next_cursor) is None:
                return
        raise ValueError("the list of tools never ends")

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        deliver, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
        pumps = [asyncio.create_task(it) for it in (self._receive(deliver), self._send(to_send))]
        with deliver, incoming, outgoing, to_send:
            try:
                yield incoming, outgoing
            finally:
                for pump in pumps:
                    pump.cancel()
                await asyncio.gather(*pumps, return_exceptions=True)

    async def _send(self, messages: ObjectReceiveStream[SessionMessage]) -> None:
        async for it in messages:
            line = it.message.model_dump_json(by_alias=True, exclude_unset=True)
            self._child.send(line.encode() + b"\n")

    async def _receive(self, deliver: ObjectSendStream[SessionMessage]) -> None:
        child, output, searched = self._child, self._child.output, 0
        async with deliver:
            while len(output) <= MAX_MESSAGE_BYTES:
                if size := output.find(b"\n", searched) + 1:
                    line, searched = bytes(output[:size]), 0
                    del output[:size]
                    if message := _message_of(line):
                        await deliver.send(message)
                elif child.ended.done():
                    return
                else:
                    searched = len(output)
                    await child.changes_before(None)
            await child.stop()


def _message_of(line: bytes) -> SessionMessage | None:
    """Drops stray lines and notifications: no call needs them, and the SDK may log their text."""
    with suppress(ValueError):
        message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
        if not isinstance(message, types.JSONRPCNotification):
            return SessionMessage(message)
    return None
