"""Running a program against a host."""

import weakref
from collections.abc import Callable, Mapping
from typing import Any, Self

from touba.api.host import Host
from touba.api.program import Program
from touba.api.result import Result
from touba.diagnostics import Diagnostic, ToubaError
from touba.engine import Engine, ModelOptions
from touba.runtime.background import BackgroundLoop, Job
from touba.runtime.limits import Limits
from touba.runtime.requests import Outcome, run_request


class Runtime:
    """Runs one program, as often and from as many threads or tasks as you like.

    Its runs share memory locks and worker processes. Close it, or use it in a `with` block.
    """

    def __init__(
        self,
        program: Program,
        host: Host | None = None,
        *,
        models: Mapping[str, Callable[..., Any]] | None = None,
    ) -> None:
        files = (host or Host())._files
        self._engine = Engine(program._checked, files, ModelOptions(callables=models or {}))
        self.warnings: tuple[Diagnostic, ...] = self._engine.warnings
        self._loop = BackgroundLoop()
        self._finalizer = weakref.finalize(self, _close, self._loop, self._engine)

    def run(
        self,
        entry: str | None = None,
        *,
        inputs: Mapping[str, Any] | None = None,
        limits: Limits | None = None,
        decisions: Mapping[str, Any] | None = None,
        initiator: str | None = None,
        run_id: str | None = None,
    ) -> Result:
        """Raises ToubaError only if the run cannot start, as with inputs of the wrong type."""
        return Result(self._start(entry, inputs, limits, decisions, initiator, run_id).wait())

    async def run_async(
        self,
        entry: str | None = None,
        *,
        inputs: Mapping[str, Any] | None = None,
        limits: Limits | None = None,
        decisions: Mapping[str, Any] | None = None,
        initiator: str | None = None,
        run_id: str | None = None,
    ) -> Result:
        """Like `run`. Cancelling the task ends the run's handlers first."""
        job = self._start(entry, inputs, limits, decisions, initiator, run_id)
        return Result(await job.wait_async())

    def close(self) -> None:
        """Cancel any run in progress, and end the handlers' processes."""
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(
        self,
        entry: str | None,
        inputs: Mapping[str, Any] | None,
        limits: Limits | None,
        decisions: Mapping[str, Any] | None,
        initiator: str | None,
        run_id: str | None,
    ) -> Job[Outcome]:
        if not self._finalizer.alive:
            raise ToubaError("ArgumentsInvalid", "this Runtime is closed")
        request = run_request(
            self._engine.program,
            entry=entry,
            inputs=inputs,
            limits=limits,
            run_id=run_id,
            initiator=initiator,
            decisions=decisions,
        )
        return self._loop.submit(self._engine.run(request))


def _close(loop: BackgroundLoop, engine: Engine) -> None:
    loop.close(engine.close())
