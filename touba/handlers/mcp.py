"""The `mcp` kind: one tool of an MCP server."""

import asyncio
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

import orjson

from touba.air.definitions import Program
from touba.dispatch.ports import HandlerFault, KeepLocksUntil
from touba.guard.verdicts import Permit
from touba.handlers.faults import timed_out, too_large
from touba.handlers.launching import Launcher
from touba.handlers.mcp_values import Translator
from touba.host.handler_specs import McpSpec
from touba.sdk import ToolResult, ToubaHandlerError, create_effect_receipt
from touba.sdk._replies import failure_reply, success_reply

if TYPE_CHECKING:
    from touba.handlers.mcp_server import McpServer

MAX_CALLS_AT_ONCE = 64


class McpServers:
    """Tools share a server, and so its state, only if their command and secrets are the same."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._has_sdk = False
        self._current: dict[object, McpServer] = {}
        self._alive: set[McpServer] = set()

    async def serving(self, spec: McpSpec, secrets: Mapping[str, str]) -> "McpServer":
        if not self._has_sdk:
            await asyncio.to_thread(_import_sdk)  # It takes most of a second.
            self._has_sdk = True
        from touba.handlers.mcp_server import McpServer

        variables = {**spec.env, **secrets}
        key = (spec.command, spec.args, spec.cwd, frozenset(variables.items()))
        server = self._current.get(key)
        if server is None or not server.takes_calls():
            self._alive = {it for it in self._alive if not it.session.done()}
            server = self._current[key] = McpServer(self._launcher, spec, variables)
            self._alive.add(server)
        return server

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self._alive))


def _import_sdk() -> None:
    try:
        import_module("touba.handlers.mcp_server")
    except ImportError:
        raise HandlerFault(
            "ToolHandlerSdkMissing",
            "the MCP SDK is not installed",
            help='Install Touba with its `mcp` extra: pip install "touba[mcp]".',
            started=False,
        ) from None


class McpHandler:
    def __init__(self, spec: McpSpec, program: Program, servers: McpServers) -> None:
        self._spec = spec
        self._translator = Translator(program, spec.names)
        self._servers = servers
        self.slots = asyncio.Semaphore(MAX_CALLS_AT_ONCE)

    async def call(self, permit: Permit, keep_locks_until: KeepLocksUntil) -> bytes:
        try:
            reply = orjson.dumps(await self._ask(permit, keep_locks_until))
        except ToubaHandlerError as error:
            return orjson.dumps(failure_reply(error))
        except (RecursionError, orjson.JSONEncodeError):
            message = "the MCP tool's result is nested too deeply, or holds too large a number"
            raise HandlerFault("ToolHandlerInvalidResponse", message) from None
        if len(reply) > permit.max_reply_bytes:
            raise too_large(permit)
        return reply

    async def close(self) -> None:
        """Servers are shared, and closed with their `McpServers`."""

    async def _ask(self, permit: Permit, keep_locks_until: KeepLocksUntil) -> dict[str, Any]:
        arguments = self._translator.arguments(permit.tool, permit.request["arguments"])
        effect = permit.request.get("effect")
        meta = effect and {"touba/effect_id": effect["effect_id"]}
        server = await self._servers.serving(self._spec, permit.secrets)
        try:
            async with asyncio.timeout(permit.binding.timeout_ms / 1000):
                result = await server.call(self._spec.tool, arguments, meta, keep_locks_until)
        except TimeoutError:
            raise timed_out(permit, "A first call includes the server's start.") from None
        value = self._translator.result(permit.tool, result.structured, result.text)
        receipt = effect and create_effect_receipt(effect, outcome="applied")
        return success_reply(ToolResult(value, effect_receipt=receipt), bool(effect))
