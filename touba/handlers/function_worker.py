"""The `worker` kind with a `function`: Touba's own worker program, around the user's function."""

import os
import pickle
import sys
from pathlib import Path
from time import monotonic

import orjson
from attrs import evolve

from touba.air.definitions import Program, Tool
from touba.air.refs import DeclaredType
from touba.diagnostics import printable
from touba.dispatch.ports import HandlerFault
from touba.documents.leaks import holds_any
from touba.guard.verdicts import Permit
from touba.handlers.faults import handler_fault
from touba.handlers.functions.loading import MIN_IMPORT_SECONDS, slow_import
from touba.handlers.functions.results import types_within
from touba.handlers.functions.serving import FAULT_BEGINS, READY, Setup
from touba.handlers.launching import Launched, Launcher
from touba.handlers.worker import WorkerHandler
from touba.host.handler_specs import WorkerSpec
from touba.sdk._serving import REPLIES_BEGIN

# With this process's `sys.path`, the function finds the modules that it would find in here.
_BOOT = (
    "import sys; sys.path[:] = sys.argv[1:]; del sys.argv[1:]; "
    "from touba.handlers.functions.serving import main; main()"
)
_MAX_FAULT_BYTES = 8192
_FAULT_CODES = (
    "ToolHandlerProcessError",
    "ToolHandlerReportedError",
    "ToolHandlerInvalidResponse",
)


class FunctionWorkerHandler(WorkerHandler):
    def __init__(
        self, spec: WorkerSpec, launcher: Launcher, program: Program, folder: Path
    ) -> None:
        arguments = ("-c", _BOOT, *(os.path.abspath(it) for it in sys.path))
        super().__init__(evolve(spec, command="python", args=arguments), launcher)
        self._function = str(spec.function)
        self._program = program
        self._folder = folder

    async def _start(self, permit: Permit) -> Launched:
        child = await super()._start(permit)
        try:
            await self._import_in(child, permit)
        except BaseException:
            await child.stop()
            raise
        return child

    async def _import_in(self, child: Launched, permit: Permit) -> None:
        seconds = max(MIN_IMPORT_SECONDS, permit.binding.timeout_ms / 1000)
        deadline = monotonic() + seconds
        child.max_output_bytes = _MAX_FAULT_BYTES
        child.send(pickle.dumps(self._setup(permit.tool)))
        while b"\n" not in (line := bytes(child.output.rpartition(REPLIES_BEGIN)[2])):
            if child.ended.done():
                fault = self._launcher.exit_fault(self._spec, child)
                fault.started = False
                raise fault
            if not await child.changes_before(deadline):
                raise handler_fault(slow_import(self._function, seconds))
        if not line.startswith(READY):
            fault = self._fault_in(line, child, permit)
            fault.started = False
            raise fault
        child.output[:] = REPLIES_BEGIN

    def _setup(self, tool: Tool) -> Setup:
        """A confined worker is told nothing of the program but its own tool's types."""
        types = types_within(self._program, tool.gives, *(it.type for it in tool.takes))
        refs = (it.ref for it in types if isinstance(it, DeclaredType))
        program = evolve(
            self._program, definitions={it: self._program.definitions[it] for it in refs}
        )
        bare = evolve(tool, approval=None, approval_when=None)
        return Setup(self._function, bare, program, self._folder)

    def _reply(self, line: bytes, child: Launched, permit: Permit) -> bytes:
        if line.startswith(FAULT_BEGINS):
            raise self._fault_in(line, child, permit)
        return line

    def _fault_in(self, line: bytes, child: Launched, permit: Permit) -> HandlerFault:
        """The function shares the worker's process and could forge a fault, so it is screened."""
        try:
            code, message, help, started = orjson.loads(line[:_MAX_FAULT_BYTES])["fault"]
        except (ValueError, TypeError, KeyError):
            code = message = help = started = None
        if code not in _FAULT_CODES or holds_any([message, help], tuple(permit.secrets.values())):
            return HandlerFault("ToolHandlerInvalidResponse", f"`{self._function}` failed")
        message, help = printable(str(message)), printable(str(help))
        if denial := child.denial():
            code, help = denial.code, str(denial.help)
        elif code != "ToolHandlerInvalidResponse":
            help = child.with_advice(help)
        return HandlerFault(code, message, help=help, started=started is not False)
