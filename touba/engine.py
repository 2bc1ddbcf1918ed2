"""One program wired to one host in this process: interpreter, guard, handlers and models."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attrs import Factory, evolve, frozen

from touba.air.check import Checked
from touba.air.definitions import Program, Tool
from touba.air.refs import Ref, name_of
from touba.diagnostics import Diagnostic, Label, ToubaError, did_you_mean
from touba.dispatch.journal import Journal
from touba.dispatch.limits import with_manifest
from touba.dispatch.local_effects import LocalEffects
from touba.dispatch.locks import MemoryLocks
from touba.dispatch.ports import Effects, Handler, HandlerFault, Models, Store
from touba.documents.leaks import holds_any
from touba.guard.admission import Guard
from touba.guard.verdicts import Permit
from touba.handlers.pool import HandlerPool
from touba.host.files import HostFiles, raise_errors
from touba.host.handler_specs import StoreSpec, SuppliedSpec
from touba.host.matching import mismatches
from touba.runtime.entry import Interpreter
from touba.runtime.outcome import RunOutcome
from touba.runtime.requests import Requests, RunRequest
from touba.trace.sink import EventSink

if TYPE_CHECKING:
    from touba.memory import StorePool

Functions = Mapping[str, Callable[..., Any]]


@frozen
class ModelOptions:
    """Models that come from the caller and not from the resources file."""

    default: str | None = None
    """`PROVIDER:NAME`, for every agent that has no binding."""
    base_url: str | None = None
    callables: Functions = Factory(dict)


class AllHandlers:
    """Sends each tool to the bundled store, or else to its own handler."""

    def __init__(
        self, program: Program, host: HostFiles, supplied: Functions, private: Sequence[Path]
    ) -> None:
        self._program = program
        self._host = host
        self._own = HandlerPool(program, host, supplied, private)
        self._store: StorePool | None = None

    def for_permit(self, permit: Permit) -> Handler:
        return self._pool(permit.binding.handler).for_permit(permit)

    def check(self, tool: Tool) -> None:
        if binding := self._host.binding(tool.ref):
            self._pool(binding.handler).check(tool)

    async def close(self) -> None:
        await self._own.close()
        if self._store:
            await self._store.close()

    def _pool(self, handler: object) -> "HandlerPool | StorePool":
        if not isinstance(handler, StoreSpec):
            return self._own
        if self._store is None:
            from touba.memory import StorePool

            self._store = StorePool(self._program, self._host)
        return self._store


class Engine:
    """Use it on one event loop. Raises ToubaError if the host does not fit the program.

    `tools` take the place of the manifest's handlers. `private` are files that no sandbox may show.
    """

    def __init__(
        self,
        checked: Checked,
        host: HostFiles,
        options: ModelOptions,
        *,
        tools: Functions | None = None,
        locks: MemoryLocks | None = None,
        private: Sequence[Path] = (),
    ) -> None:
        self.program = checked.program
        self.model_options = options
        found = [*host.warnings, *mismatches(self.program, host)]
        raise_errors(found)
        self.warnings = tuple(found)
        supplied = {_tool_named(self.program, name): it for name, it in (tools or {}).items()}
        self.host = host = _with_supplied(host, supplied)
        self.interpreter = Interpreter(checked)
        self.requests = Requests(self.program)
        self._handlers = AllHandlers(self.program, host, supplied, private)
        self.models = self._models(options)
        guard = Guard(checked, self.interpreter.air_digest, host)
        self.effects = LocalEffects(guard, self._handlers, self.models, locks or MemoryLocks())

    def _models(self, options: ModelOptions) -> Models | None:
        resources = self.host.resources.resources.values() if self.host.resources else ()
        if options == ModelOptions() and all(it.kind != "decision_provider" for it in resources):
            return None
        from touba.providers import ModelPool

        return ModelPool(
            self.program, self.host, options.default, options.base_url, options.callables
        )

    def within_host_limits(self, request: RunRequest) -> RunRequest:
        if self.host.manifest is None:
            return request
        limits = with_manifest(request.limits, self.program.limits, self.host.manifest.run_limits)
        return request if limits == request.limits else evolve(request, limits=limits)

    async def run(
        self,
        request: RunRequest,
        store: Store | None = None,
        *,
        elapsed_ms: float = 0,
        sink: EventSink | None = None,
        effects: Effects | None = None,
    ) -> RunOutcome:
        """`effects` take the place of its own, for a caller whose host can change meanwhile."""
        request = self.within_host_limits(request)
        journal = Journal(effects or self.effects, store, sink or EventSink())
        outcome = await self.interpreter.run(request, journal, elapsed_ms=elapsed_ms)
        if outcome.failure and holds_any(outcome.failure.message, self.host.vault.values):
            hidden = evolve(outcome.failure, message="its text holds a secret, so it is not shown")
            return evolve(outcome, failure=hidden)
        return outcome

    async def close(self) -> None:
        await self._handlers.close()
        if self.models:
            await self.models.close()


def check_host(checked: Checked, host: HostFiles) -> list[Diagnostic]:
    """The handlers that could not start on this machine. It starts none."""
    handlers, found = AllHandlers(checked.program, host, {}, ()), []
    for tool in checked.program.definitions.values():
        binding = host.binding(tool.ref)
        if isinstance(tool, Tool) and binding and not isinstance(binding.handler, SuppliedSpec):
            try:
                handlers.check(tool)
            except HandlerFault as fault:
                label = Label(tool.span, "this tool cannot be served")
                found.append(Diagnostic(fault.code, fault.message, label, (), fault.help))
    return found


def _tool_named(program: Program, name: str) -> Ref:
    tools = [ref for ref, it in program.definitions.items() if isinstance(it, Tool)]
    named = [ref for ref in tools if name in (ref, name_of(ref))]
    if len(named) == 1:
        return named[0]
    problem = "several modules declare" if named else "the program has no tool"
    help = f"Name one of: {', '.join(named)}." if named else did_you_mean(name, map(name_of, tools))
    raise ToubaError("ArgumentsInvalid", f"`tools`: {problem} `{name}`", help=help)


def _with_supplied(host: HostFiles, supplied: Functions) -> HostFiles:
    """Only the handler changes: a tool with no binding is still refused."""
    if not supplied or host.manifest is None:
        return host
    bindings = {
        ref: evolve(it, handler=SuppliedSpec()) if ref in supplied else it
        for ref, it in host.manifest.bindings.items()
    }
    return evolve(host, manifest=evolve(host.manifest, bindings=bindings))
