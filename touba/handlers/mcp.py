"""The `mcp` kind: one tool of an MCP server."""

import asyncio
import os
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

import orjson

from touba.air.definitions import Program, Tool
from touba.dispatch.ports import HandlerFault, KeepLocksUntil
from touba.guard.verdicts import Permit
from touba.handlers.faults import cannot_start, timed_out, too_large
from touba.handlers.launching import Launched, Launcher
from touba.handlers.mcp_values import McpResult, Translator
from touba.host.handler_specs import McpSpec
from touba.sdk import ToolResult, ToubaHandlerError, create_effect_receipt
from touba.sdk._replies import failure_reply, success_reply

if TYPE_CHECKING:
    from touba.handlers.mcp_server import McpServer

MAX_CALLS_AT_ONCE = 64

_USUAL_VARIABLES = ("HOME", "LOGNAME", "SHELL", "TERM", "USER")
"""Servers expect these, since the official clients pass them."""


class McpServers:
    """Tools share a server, and so its state, only if it would be started or reached alike."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._has_sdk = False
        self._current: dict[object, McpServer] = {}
        self._alive: set[McpServer] = set()

    async def serving(
        self, spec: McpSpec, secrets: Mapping[str, str], tool: Tool | None = None
    ) -> "McpServer":
        if not self._has_sdk:
            await asyncio.to_thread(_import_sdk)  # It takes most of a second.
            self._has_sdk = True
        key, connect = _reached(spec, secrets) if spec.url else self._started(spec, secrets, tool)

        def is_serving() -> bool:
            return key in self._current and self._current[key].takes_calls()

        if not is_serving():
            await self._launcher.room.wait(unless=is_serving)
        if not is_serving():
            if key in self._current:
                self._current[key].retire()
            self._alive = {it for it in self._alive if not it.session.done()}
            self._current[key] = connect()
            self._alive.add(self._current[key])
        return self._current[key]

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self._alive))

    def _started(
        self, spec: McpSpec, secrets: Mapping[str, str], tool: Tool | None
    ) -> tuple[object, Callable[[], "McpServer"]]:
        from touba.handlers.mcp_stdio import StdioServer

        confinement = self._launcher.confinement(tool) if tool else None
        granted = {**spec.env, **secrets}

        def start() -> Launched:
            usual = {} if confinement else _usual_variables()
            return self._launcher.start(spec, usual | granted, confinement)

        key = (spec.command, spec.args, spec.cwd, frozenset(granted.items()), confinement)
        return key, partial(StdioServer, self._launcher, spec, start)


def _usual_variables() -> dict[str, str]:
    return {name: os.environ[name] for name in _USUAL_VARIABLES if name in os.environ}


def _reached(spec: McpSpec, secrets: Mapping[str, str]) -> tuple[object, Callable[[], "McpServer"]]:
    from touba.handlers.mcp_http import HttpServer

    token = None
    if spec.bearer:
        # A token that was pasted or read from a file often ends in a line break.
        token = secrets.get(spec.bearer, "").strip()
        if not (token and token.isascii() and token.isprintable()):
            help = f'List {spec.bearer} in the binding\'s "secrets", and check its value.'
            raise cannot_start(f"its `bearer`, {spec.bearer}, holds no token", help)
    return (spec.url, token), partial(HttpServer, str(spec.url), token)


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
            return _error_reply(error, permit.max_reply_bytes)
        except (RecursionError, orjson.JSONEncodeError):
            message = "the MCP tool's result is nested too deeply, or holds too large a number"
            raise HandlerFault("ToolHandlerInvalidResponse", message) from None
        if len(reply) > permit.max_reply_bytes:
            raise too_large(permit)
        return reply

    async def close(self) -> None:
        """Servers are shared, and closed with their `McpServers`."""

    async def _ask(self, permit: Permit, keep_locks_until: KeepLocksUntil) -> dict[str, Any]:
        server = await self._serving(permit)
        was_connected = server.is_connected
        try:
            async with asyncio.timeout(permit.binding.timeout_ms / 1000):
                try:
                    result = await self._call(server, permit, keep_locks_until)
                except HandlerFault as fault:
                    if fault.started or server.takes_calls() or not was_connected:
                        raise
                    # A server forgets its connections when it restarts.
                    result = await self._call(await self._serving(permit), permit, keep_locks_until)
        except TimeoutError:
            raise timed_out(permit, "A first call includes the server's start.") from None
        effect = permit.request.get("effect")
        receipt = effect and create_effect_receipt(effect, outcome="applied")
        value = self._translator.result(permit.tool, result)
        return success_reply(ToolResult(value, effect_receipt=receipt), bool(effect))

    async def _serving(self, permit: Permit) -> "McpServer":
        return await self._servers.serving(self._spec, permit.secrets, permit.tool)

    async def _call(
        self, server: "McpServer", permit: Permit, keep_locks_until: KeepLocksUntil
    ) -> McpResult:
        arguments = self._translator.arguments(permit.tool, permit.request["arguments"])
        effect = permit.request.get("effect")
        meta = effect and {"touba/effect_id": effect["effect_id"]}
        return await server.call(self._spec.tool, arguments, meta, keep_locks_until)


def _error_reply(error: ToubaHandlerError, max_bytes: int) -> bytes:
    reply = orjson.dumps(failure_reply(error))
    if len(reply) <= max_bytes:
        return reply
    # Cutting the text could leave half a secret, which the guard would not recognise.
    return orjson.dumps(
        failure_reply(ToubaHandlerError(error.code, "its text is too long to show"))
    )
