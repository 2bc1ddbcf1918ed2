"""Running a program against a host."""

import asyncio
import time
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, get_args

from touba.air.principals import declared_keys
from touba.api import arguments
from touba.api.arguments import StrPath
from touba.api.backend import Backend
from touba.api.host import Host
from touba.api.program import Program
from touba.api.result import Result
from touba.api.session import Session
from touba.diagnostics import Diagnostic, ToubaError, did_you_mean
from touba.dispatch.effects import Resolution
from touba.dispatch.limits import Limits
from touba.guard.decisions import Decision
from touba.runs.background import Job
from touba.runs.decisions import answered, checked_name, signed
from touba.runs.envelope import doubt_json, request_json, summary_json
from touba.runs.listening import OnEvent
from touba.runs.records import FINISHED, RunQuery, RunState
from touba.runs.service import RunService
from touba.runtime.outcome import RunOutcome
from touba.runtime.requests import checked_principal
from touba.trace.sink import Listener


class Runtime:
    """Runs one program, as often and from as many threads or tasks as you like.

    Its runs share memory locks and worker processes. Close it, or use it in a `with` block.

    `models` and `tools` map names to functions, which take the place of the host's bindings.
    `state` names the file that keeps every run. Without it, runs that can pause or write
    externally are kept in `.touba/state.db`, and others nowhere. With `temporal="HOST:PORT"`,
    Temporal keeps them, and a Runtime that has a host or functions is one of their workers.
    `on_event` gets each trace event of every run, on a thread.
    """

    def __init__(
        self,
        program: Program,
        host: Host | None = None,
        *,
        models: Mapping[str, Callable[..., Any]] | None = None,
        tools: Mapping[str, Callable[..., Any]] | None = None,
        state: StrPath | None = None,
        temporal: str | None = None,
        on_event: OnEvent | None = None,
    ) -> None:
        arguments.require("program", program, Program, "from `touba.compile` or `touba.load`")
        arguments.optional("host", host, Host, "a `touba.Host`")
        arguments.optional("temporal", temporal, str, 'text such as "localhost:7233"')
        if state is not None and temporal is not None:
            raise arguments.invalid("pass `state` or `temporal`, not both")
        self._on_event = arguments.on_event(on_event)
        self._backend = Backend(
            program._checked,
            host,
            arguments.functions("models", models),
            arguments.functions("tools", tools),
            None if state is None else arguments.path("state", state),
            temporal,
        )
        self.warnings: tuple[Diagnostic, ...] = self._backend.warnings
        self._finalizer = weakref.finalize(self, self._backend.close)

    def run(
        self,
        entry: str | None = None,
        *,
        inputs: Mapping[str, Any] | None = None,
        limits: Limits | None = None,
        decisions: Mapping[str, Any] | None = None,
        initiator: str | None = None,
        run_id: str | None = None,
        principal: Mapping[str, str] | None = None,
        on_event: OnEvent | None = None,
    ) -> Result:
        """Raises ToubaError only if the run cannot start, as with inputs of the wrong type."""
        job = self._start(entry, inputs, limits, decisions, initiator, run_id, principal, on_event)
        return Result(job.wait())

    async def run_async(
        self,
        entry: str | None = None,
        *,
        inputs: Mapping[str, Any] | None = None,
        limits: Limits | None = None,
        decisions: Mapping[str, Any] | None = None,
        initiator: str | None = None,
        run_id: str | None = None,
        principal: Mapping[str, str] | None = None,
        on_event: OnEvent | None = None,
    ) -> Result:
        """Like `run`. Cancelling the task ends the run's handlers first."""
        job = self._start(entry, inputs, limits, decisions, initiator, run_id, principal, on_event)
        return Result(await job.wait_async())

    def resume(
        self,
        run_id: str,
        *,
        limits: Limits | None = None,
        retry: bool = False,
        on_event: OnEvent | None = None,
    ) -> Result:
        """Go on with a stored run of this module, under its own program and today's host.

        `limits` can only lower the run's own. `retry` makes again the call whose failure, a
        model's or a handler's, ended the run.
        """
        return Result(self._resume(run_id, limits, retry, on_event).wait())

    async def resume_async(
        self,
        run_id: str,
        *,
        limits: Limits | None = None,
        retry: bool = False,
        on_event: OnEvent | None = None,
    ) -> Result:
        return Result(await self._resume(run_id, limits, retry, on_event).wait_async())

    def session(
        self,
        agent: str,
        *,
        principal: Mapping[str, str] | None = None,
        inputs: Mapping[str, Any] | None = None,
        run_id: str | None = None,
        initiator: str | None = None,
        limits: Limits | None = None,
        on_event: OnEvent | None = None,
    ) -> Session:
        """Govern the calls of a model loop of your own, as those of `agent`.

        The `run_id` of a stored session reopens it, with its labels, budget and decisions.
        """
        arguments.text("agent", agent)
        arguments.optional("limits", limits, Limits, "a `touba.Limits`")
        arguments.optional_text("initiator", initiator)
        arguments.optional_text("run_id", run_id)
        request = self._backend.requests.session(
            agent,
            inputs=inputs,
            limits=limits,
            run_id=run_id,
            initiator=initiator,
            principal=principal,
        )
        listener = self._listener(request.run_id, on_event)
        return Session(self, self._backend, request, listener, run_id is not None)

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

    def resolve(
        self,
        run_id: str,
        call_id: str | None = None,
        *,
        applied: bool,
        value: Any = None,
        by: str | None = None,
    ) -> None:
        """Record what happened to a write in doubt. If it was applied, `value` is its result."""
        arguments.text("run_id", run_id)
        arguments.optional_text("call_id", call_id)
        arguments.require("applied", applied, bool, "True or False")
        if value is not None and not applied:
            raise arguments.invalid("a write that was not applied has no `value`")
        name = None if by is None else checked_name(by)
        resolution = Resolution("applied" if applied else "not_applied", value, name)
        self._backend.ask(lambda it: it.resolve(run_id, call_id, resolution)).wait()

    def runs(
        self,
        status: str | None = None,
        *,
        principal: Mapping[str, str] | None = None,
        limit: int | None = None,
    ) -> list[dict[str, Any]]:
        """The stored runs, newest first."""
        arguments.optional_text("status", status)
        states: tuple[RunState, ...] = get_args(RunState)
        state = next((it for it in states if it == status), None)
        if status is not None and state is None:
            help = did_you_mean(status, states) or f"Use one of: {', '.join(states)}."
            raise arguments.invalid("`status` is not a state of a run", help)
        if limit is not None and not (type(limit) is int and 0 < limit < 2**53):
            raise arguments.invalid("`limit` must be a whole number, 1 or more")
        keys = declared_keys(self._backend.checked.program)
        query = RunQuery(
            state, {} if principal is None else checked_principal(principal, keys), limit
        )
        return self._backend.ask(lambda it: _listed(it, query)).wait()

    def delete(self, run_id: str) -> None:
        """Remove a stored run. Its id is then free."""
        arguments.text("run_id", run_id)
        self._backend.ask(lambda it: it.delete(run_id)).wait()

    def erase(self, principal: Mapping[str, str], *, dry_run: bool = False) -> dict[str, Any]:
        """Remove a principal's stored runs and rows, and say what could not be removed."""
        from touba.runs.erasure import erase

        arguments.require("dry_run", dry_run, bool, "True or False")
        program, source = self._backend.checked.program, self._backend.engines.source
        return self._backend.ask(
            lambda it: erase(it, program, source.current(), principal, dry_run=dry_run)
        ).wait()

    def reload(self, host: Host) -> None:
        """Use other host files from the next call on, also in runs that are under way.

        If they do not fit the program, this raises ToubaError and the old ones stay.
        """
        arguments.require("host", host, Host, "a `touba.Host`")
        self.warnings = self._backend.loop.submit(self._backend.reload(host)).wait()

    def close(self) -> None:
        """Cancel any run in progress, end the handlers' processes, and deliver the last events."""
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
        principal: Mapping[str, str] | None,
        on_event: OnEvent | None,
    ) -> Job[RunOutcome]:
        arguments.optional_text("entry", entry)
        arguments.optional("limits", limits, Limits, "a `touba.Limits`")
        arguments.optional_text("initiator", initiator)
        arguments.optional_text("run_id", run_id)
        checked, is_named = self._backend.checked, run_id is not None
        request = self._backend.requests.run(
            entry=entry,
            inputs=inputs,
            limits=limits,
            run_id=run_id,
            initiator=initiator,
            decisions=decisions,
            principal=principal,
        )
        listener = self._listener(request.run_id, on_event)
        return self._backend.ask(lambda it: it.start(checked, request, listener, is_named=is_named))

    def _resume(
        self, run_id: str, limits: Limits | None, retry: bool, on_event: OnEvent | None
    ) -> Job[RunOutcome]:
        arguments.text("run_id", run_id)
        arguments.optional("limits", limits, Limits, "a `touba.Limits`")
        arguments.require("retry", retry, bool, "True or False")
        listener = self._listener(run_id, on_event)
        return self._backend.ask(lambda it: it.resume(run_id, limits, listener, retry=retry))

    def _decide(self, run_id: str, request_id: str | None, decision: Decision) -> None:
        arguments.text("run_id", run_id)
        arguments.optional_text("request_id", request_id)
        self._backend.ask(lambda it: it.decide(run_id, request_id, decision)).wait()

    def _listener(self, run_id: str, on_event: OnEvent | None) -> Listener | None:
        return self._backend.listener(run_id, self._on_event + arguments.on_event(on_event))


async def _listed(service: RunService, query: RunQuery) -> list[dict[str, Any]]:
    listed = []
    for run in (await service.runs(query)).items:
        shown: dict[str, Any] = summary_json(run) | {"pending": [], "writes_in_doubt": []}
        shown["status"] = shown.pop("state")
        if run.state not in ("queued", *FINISHED):
            await asyncio.sleep(0)  # A state file answers without suspending, and runs must go on.
            try:
                details = await service.show(run.run_id)
            except ToubaError as error:
                if error.code == "RunNotFound":  # Deleted since it was listed.
                    continue
                raise
            undecided = (it.request for it in details.questions if it.decision is None)
            shown["pending"] = [request_json(it, run.principal) for it in undecided]
            shown["writes_in_doubt"] = [doubt_json(it) for it in details.doubts]
        listed.append(shown)
    return listed
