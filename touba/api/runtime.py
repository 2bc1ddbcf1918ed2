"""Running a program against a host."""

import time
import weakref
from collections.abc import Callable, Coroutine, Iterable, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

from attrs import evolve

from touba.api.host import Host
from touba.api.program import Program, StrPath
from touba.api.result import Result
from touba.diagnostics import Diagnostic, ToubaError
from touba.dispatch.effects import Decision
from touba.dispatch.limits import Limits
from touba.engine import Engine, ModelOptions
from touba.runs.background import BackgroundLoop, Job
from touba.runs.decisions import answered, signed
from touba.runs.sqlite.driver import Driver
from touba.runs.sqlite.state import State
from touba.runtime.requests import RunOutcome, run_request

T = TypeVar("T")


class Runtime:
    """Runs one program, as often and from as many threads or tasks as you like.

    Its runs share memory locks and worker processes. Close it, or use it in a `with` block.

    `state` names the file that keeps every run. Without it, runs that can pause or write
    externally are kept in `.touba/state.db`, and others nowhere.
    """

    def __init__(
        self,
        program: Program,
        host: Host | None = None,
        *,
        models: Mapping[str, Callable[..., Any]] | None = None,
        state: StrPath | None = None,
    ) -> None:
        host = host or Host()
        self._engine = Engine(program._checked, host._files, ModelOptions(callables=models or {}))
        kept = State(None if state is None else Path(state))
        self._driver = Driver(kept, self._engine, evolve(host._setup, has_callables=bool(models)))
        self.warnings: tuple[Diagnostic, ...] = self._engine.warnings
        self._loop = BackgroundLoop()
        self._finalizer = weakref.finalize(self, _close, self._loop, self._engine, kept)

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

    def resume(self, run_id: str, *, limits: Limits | None = None) -> Result:
        """Go on with a stored run of this program. `limits` can only lower the run's own."""
        return Result(self._submit(self._driver.resume(run_id, limits or Limits(), [])).wait())

    async def resume_async(self, run_id: str, *, limits: Limits | None = None) -> Result:
        job = self._submit(self._driver.resume(run_id, limits or Limits(), []))
        return Result(await job.wait_async())

    def approve(
        self,
        run_id: str,
        request_id: str | None = None,
        *,
        by: str,
        roles: Iterable[str] = (),
        comment: str | None = None,
    ) -> None:
        """Record the approval of a user whom you have authenticated, or raise ToubaError.

        `request_id` is needed only if the run waits on several. `resume` then goes on.
        """
        self._decide(run_id, request_id, signed(True, by, roles, comment, time.time()))

    def reject(
        self,
        run_id: str,
        request_id: str | None = None,
        *,
        by: str,
        roles: Iterable[str] = (),
        comment: str | None = None,
    ) -> None:
        self._decide(run_id, request_id, signed(False, by, roles, comment, time.time()))

    def answer(
        self, run_id: str, request_id: str | None = None, *, text: str, by: str | None = None
    ) -> None:
        self._decide(run_id, request_id, answered(text, by, time.time()))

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
    ) -> Job[RunOutcome]:
        request = run_request(
            self._engine.program,
            entry=entry,
            inputs=inputs,
            limits=limits,
            run_id=run_id,
            initiator=initiator,
            decisions=decisions,
        )
        return self._submit(self._driver.start(request, [], is_named=run_id is not None))

    def _decide(self, run_id: str, request_id: str | None, decision: Decision) -> None:
        self._submit(self._driver.decide(run_id, request_id, decision)).wait()

    def _submit(self, work: Coroutine[Any, Any, T]) -> Job[T]:
        if not self._finalizer.alive:
            work.close()
            raise ToubaError("ArgumentsInvalid", "this Runtime is closed")
        return self._loop.submit(work)


def _close(loop: BackgroundLoop, engine: Engine, state: State) -> None:
    async def last() -> None:
        state.close()
        await engine.close()

    loop.close(last())
