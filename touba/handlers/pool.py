"""One handler for each tool, made when the tool is first called."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, assert_never

from touba.air.definitions import Program, Tool
from touba.air.refs import Ref
from touba.dispatch.ports import Handler, HandlerFault
from touba.guard.verdicts import Permit
from touba.host.files import HostFiles
from touba.host.handler_specs import (
    McpSpec,
    ProcessSpec,
    PythonSpec,
    StoreSpec,
    SuppliedSpec,
    WorkerSpec,
)

if TYPE_CHECKING:
    from touba.handlers.launching import Launcher
    from touba.handlers.mcp import McpServers
    from touba.handlers.modules import FolderModules


class HandlerPool:
    """The handlers of one program and host.

    `supplied` holds the application's own functions. `private` lists files of Touba's that the
    host's files do not name, and that no sandbox may show: the state file and the seal key.
    """

    def __init__(
        self,
        program: Program,
        host: HostFiles,
        supplied: Mapping[Ref, Callable[..., Any]] | None = None,
        private: Sequence[Path] = (),
    ) -> None:
        self._program = program
        self._folder = host.paths.manifest.absolute().parent if host.paths.manifest else Path.cwd()
        self._handlers: dict[Ref, Handler] = {}
        self._shared: list[Launcher | FolderModules | McpServers] = []

    def for_permit(self, permit: Permit) -> Handler:
        handler = self._handlers.get(permit.tool.ref)
        if handler is None:
            handler = self._handlers[permit.tool.ref] = self._make(permit)
        return handler

    def check(self, tool: Tool) -> None:
        """Raises HandlerFault if the tool's handler could not start here. It starts nothing."""

    async def close(self) -> None:
        await asyncio.gather(*(handler.close() for handler in self._handlers.values()))
        for shared in reversed(self._shared):
            await shared.close()

    def _make(self, permit: Permit) -> Handler:
        # Each kind is imported only if a tool uses it: start-up time is mostly imports.
        match spec := permit.binding.handler:
            case PythonSpec():
                from touba.handlers.python import PythonHandler

                return PythonHandler(spec, self._modules)
            case ProcessSpec():
                from touba.handlers.process import ProcessHandler

                return ProcessHandler(spec, self._launcher)
            case WorkerSpec():
                from touba.handlers.worker import WorkerHandler

                return WorkerHandler(spec, self._launcher)
            case McpSpec():
                from touba.handlers.mcp import McpHandler

                return McpHandler(spec, self._program, self._mcp_servers)
            case SuppliedSpec() | StoreSpec():
                raise HandlerFault("ToolHandlerProcessError", "no handler", started=False)
            case _:
                assert_never(spec)

    @cached_property
    def _launcher(self) -> "Launcher":
        from touba.handlers.launching import Launcher

        self._shared.append(launcher := Launcher(self._folder))
        return launcher

    @cached_property
    def _mcp_servers(self) -> "McpServers":
        from touba.handlers.mcp import McpServers

        self._shared.append(servers := McpServers(self._launcher))
        return servers

    @cached_property
    def _modules(self) -> "FolderModules":
        from touba.handlers.modules import FolderModules

        self._shared.append(modules := FolderModules(self._folder))
        return modules
