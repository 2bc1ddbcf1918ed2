"""An MCP server that Touba starts. It is a `Child`, so that it gets only what it is granted, and
dies with the runtime."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp import types
from mcp.shared.message import SessionMessage

from touba.dispatch.ports import HandlerFault, KeepLocksUntil
from touba.handlers.faults import cannot_start
from touba.handlers.launching import Launched, Launcher
from touba.handlers.mcp_server import MAX_MESSAGE_BYTES, McpServer, message_too_large
from touba.host.handler_specs import McpSpec

# The SDK would try `server/discover` first, on which some older servers exit and others stay
# silent. So a server gets `initialize`, and only one that refuses it is started again.
_MODES = ("legacy", "auto")

_VERSION = rb'(?:"jsonrpc"\s*:\s*"2\.0"\s*,\s*)?'
_ID = rb'"id"\s*:\s*(\d{1,18})\s*'
_OUTCOME = rb'"(?:result|error)"'
_ID_FIRST = re.compile(rb"\s*\{\s*" + _VERSION + _ID + rb",\s*" + _VERSION + _OUTCOME)
_OUTCOME_FIRST = re.compile(rb"\s*\{\s*" + _VERSION + _OUTCOME)
_ID_LAST = re.compile(_ID + rb'(?:,\s*"jsonrpc"\s*:\s*"2\.0"\s*)?\}\s*$')
_TAIL_BYTES = 100


class StdioServer(McpServer):
    refused_unrun = (*McpServer.refused_unrun, types.INVALID_REQUEST)

    def __init__(self, launcher: Launcher, spec: McpSpec, start: Callable[[], Launched]) -> None:
        self._launcher = launcher
        self._spec = spec
        self._start = start
        self._child = start()
        super().__init__()

    def takes_calls(self) -> bool:
        if self._child.view and not self._child.view.still_confines():
            return False
        return super().takes_calls() and not (self._client and self._child.ended.done())

    async def close(self) -> None:
        self._retired = True
        await self._child.dismiss()
        await self.session

    async def _connect(self) -> None:
        for mode in _MODES:
            with suppress(Exception):
                await self._use(self._transport(), mode, self._child.ended)
            has_ended = self._child.ended.done()
            await self._child.stop()
            if self._client or has_ended or self._retired:
                self._fault = self._end_fault()
                return
            try:
                self._child = self._child if mode == _MODES[-1] else self._start()
            except HandlerFault as fault:
                self._fault = fault
                return
        help = "The command must serve MCP on its stdin and stdout, and offer tools."
        self._fault = cannot_start(f"`{self._spec.command}` did not list its tools", help)

    def _abandon(self, keep_locks_until: KeepLocksUntil) -> None:
        # A server may ignore a cancellation, so only its end shows that the tool has stopped.
        # It first finishes the other calls that it has.
        self._retired = True
        keep_locks_until(asyncio.shield(self._child.ended))

    def _end(self) -> None:
        self._child.kill()

    def _transport_fault(self, error: Exception) -> HandlerFault | None:
        return self._end_fault() if self._child.ended.done() else None

    def _end_fault(self) -> HandlerFault:
        if len(self._child.output) > MAX_MESSAGE_BYTES:
            return message_too_large()
        return self._launcher.exit_fault(self._spec, self._child)

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        self._child.max_output_bytes = MAX_MESSAGE_BYTES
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
                        await deliver.send(SessionMessage(message))
                elif child.ended.done():
                    return
                else:
                    searched = len(output)
                    await child.changes_before(None)
            await child.stop()


def _message_of(line: bytes) -> types.JSONRPCMessage | None:
    """Drops stray lines and notifications: no call needs them, and the SDK may log their text."""
    try:
        message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
    except ValueError:
        return _unreadable_reply(line)
    return None if isinstance(message, types.JSONRPCNotification) else message


def _unreadable_reply(line: bytes) -> types.JSONRPCError | None:
    """An error for the request that this line answers, which would otherwise wait in vain."""
    found = _ID_FIRST.match(line)
    if not found and _OUTCOME_FIRST.match(line):
        found = _ID_LAST.search(line[-_TAIL_BYTES:])
    if not found:
        return None
    error = types.ErrorData(code=types.PARSE_ERROR, message="unreadable")
    return types.JSONRPCError(jsonrpc="2.0", id=int(found[1]), error=error)
