"""One handler for each tool, made when the tool is first called."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, assert_never

from touba.air.definitions import Program, Tool
from touba.air.refs import Ref, name_of
from touba.dispatch.ports import Handler
from touba.guard.verdicts import Permit
from touba.handlers.faults import cannot_start, handler_fault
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
    from touba.handlers.functions.calling import Fault, ToolFunction
    from touba.handlers.functions.modules import FolderModules
    from touba.handlers.launching import Launcher
    from touba.handlers.mcp import McpServers
    from touba.handlers.sandbox.confinement import Confinement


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
        self._host = host
        self._supplied = {} if supplied is None else supplied
        self._private = private
        self._folder = host.paths.manifest.absolute().parent if host.paths.manifest else Path.cwd()
        self._handlers: dict[Ref, Handler] = {}
        self._confinements: dict[Ref, Confinement | None] = {}
        self._shared: list[Launcher | FolderModules | McpServers] = []

    def for_permit(self, permit: Permit) -> Handler:
        handler = self._handlers.get(permit.tool.ref)
        if handler is None:
            handler = self._handlers[permit.tool.ref] = self._make(permit)
        return handler

    def check(self, tool: Tool) -> None:
        """Raises HandlerFault if the tool's handler could not start. None of its code runs."""
        binding = self._host.binding(tool.ref)
        if binding and isinstance(binding.handler, SuppliedSpec):
            if isinstance(fitted := self._fit_supplied(tool)(), tuple):
                raise handler_fault(fitted)
        elif confinement := self._confinement(tool):
            confinement.view()

    async def close(self) -> None:
        await asyncio.gather(*(handler.close() for handler in self._handlers.values()))
        for shared in reversed(self._shared):
            await shared.close()

    def _make(self, permit: Permit) -> Handler:
        # Each kind is imported only if a tool uses it: start-up time is mostly imports.
        tool = permit.tool
        match spec := permit.binding.handler:
            case PythonSpec():
                from touba.handlers.functions.loading import load_function
                from touba.handlers.python import PythonHandler

                load = partial(load_function, spec.function, tool, self._program, self._modules)
                return PythonHandler(spec.function, load)
            case SuppliedSpec():
                from touba.handlers.python import PythonHandler

                return PythonHandler(_supplied_name(tool), self._fit_supplied(tool))
            case ProcessSpec():
                from touba.handlers.process import ProcessHandler

                return ProcessHandler(spec, self._launcher)
            case WorkerSpec(function=str()):
                from touba.handlers.function_worker import FunctionWorkerHandler

                return FunctionWorkerHandler(spec, self._launcher, self._program, self._folder)
            case WorkerSpec():
                from touba.handlers.worker import WorkerHandler

                return WorkerHandler(spec, self._launcher)
            case McpSpec():
                from touba.handlers.mcp import McpHandler

                return McpHandler(spec, self._program, self._mcp_servers)
            case StoreSpec():
                raise AssertionError("the engine gives these to the bundled store")
            case _:
                assert_never(spec)

    def _fit_supplied(self, tool: Tool) -> Callable[[], "ToolFunction | Fault"]:
        from touba.handlers.functions.loading import fit_function

        if tool.ref not in self._supplied:
            name = name_of(tool.ref)
            help = (
                f'Pass one with `touba.Runtime(..., tools={{"{name}": function}})`, or bind '
                "another kind of handler in the manifest."
            )
            raise cannot_start(f"the application supplied no function for tool {name}", help)
        run, name = self._supplied[tool.ref], _supplied_name(tool)
        return partial(fit_function, run, name, tool, self._program, self._folder)

    def _confinement(self, tool: Tool) -> "Confinement | None":
        binding = self._host.binding(tool.ref)
        if binding is None or not binding.sandbox.required:
            return None
        if tool.ref not in self._confinements:
            from touba.handlers.sandbox.policy import confinement_of

            found = confinement_of(tool, binding, self._host, self._folder, self._private)
            self._confinements[tool.ref] = found
        return self._confinements[tool.ref]

    @cached_property
    def _launcher(self) -> "Launcher":
        from touba.handlers.launching import Launcher

        self._shared.append(launcher := Launcher(self._folder, self._confinement))
        return launcher

    @cached_property
    def _mcp_servers(self) -> "McpServers":
        from touba.handlers.mcp import McpServers

        self._shared.append(servers := McpServers(self._launcher))
        return servers

    @cached_property
    def _modules(self) -> "FolderModules":
        from touba.handlers.functions.modules import FolderModules

        self._shared.append(modules := FolderModules(self._folder))
        return modules


def _supplied_name(tool: Tool) -> str:
    """The function's own `repr` could show the values that it closes over."""
    return f'tools["{name_of(tool.ref)}"]'
