"""One program wired to one host in this process: interpreter, guard, handlers and models."""

from collections.abc import Callable, Mapping
from typing import Any

from attrs import Factory, evolve, frozen

from touba.air.check import Checked
from touba.dispatch.journal import Journal
from touba.dispatch.limits import with_manifest
from touba.dispatch.local_effects import LocalEffects
from touba.dispatch.ports import Models, Store
from touba.guard.admission import Guard
from touba.handlers import HandlerPool
from touba.host.files import HostFiles, raise_errors
from touba.host.matching import mismatches
from touba.runtime.entry import Interpreter
from touba.runtime.requests import RunOutcome, RunRequest
from touba.trace.events import Event


@frozen
class ModelOptions:
    """Models that come from the caller and not from the resources file."""

    default: str | None = None
    """`PROVIDER:NAME`, for every agent that has no binding."""
    base_url: str | None = None
    callables: Mapping[str, Callable[..., Any]] = Factory(dict)


class Engine:
    """Use it on one event loop. Raises ToubaError if the host does not fit the program."""

    def __init__(self, checked: Checked, host: HostFiles, options: ModelOptions) -> None:
        self.program = checked.program
        self.host = host
        self.model_options = options
        found = [*host.warnings, *mismatches(self.program, host)]
        raise_errors(found)
        self.warnings = tuple(found)
        self.interpreter = Interpreter(checked)
        self._handlers = HandlerPool(self.program, host)
        self.models = self._models(options)
        guard = Guard(self.program, self.interpreter.air_digest, host)
        self.effects = LocalEffects(guard, self._handlers, self.models)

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
        return evolve(request, limits=limits)

    async def run(
        self,
        request: RunRequest,
        store: Store | None = None,
        *,
        elapsed_ms: float = 0,
        events: list[Event] | None = None,
    ) -> RunOutcome:
        request = self.within_host_limits(request)
        journal = Journal(self.effects, store)
        return await self.interpreter.run(request, journal, elapsed_ms=elapsed_ms, events=events)

    async def close(self) -> None:
        await self._handlers.close()
        if self.models:
            await self.models.close()
