"""The guard for an agent loop of your own."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self

import orjson
from attrs import evolve

from touba.air.check import Checked
from touba.air.definitions import Agent, Callee
from touba.air.optionals import to_model
from touba.air.refs import Ref
from touba.air.values import TooLarge, weigh
from touba.api import arguments as checks
from touba.api.arguments import StrPath
from touba.api.backend import Backend
from touba.api.result import Result, save_trace
from touba.diagnostics import ToubaError
from touba.runs.background import Job
from touba.runs.envelope import request_json
from touba.runtime.outcome import RunOutcome
from touba.runtime.requests import RunRequest
from touba.trace.sink import Listener

if TYPE_CHECKING:
    from touba.providers.tool_catalogue import ToolCatalogue


class Session:
    """One run of one agent whose model is yours. Get one from `Runtime.session`.

    Any number of threads and tasks may call it at once. Values have the form that a model uses, in
    which an Optional is its value or None.
    """

    run_id: str

    def __init__(
        self,
        runtime: object,
        backend: Backend,
        request: RunRequest,
        listener: Listener | None,
        is_named: bool,
    ) -> None:
        # Only a program that opens a session pays for this import.
        from touba.runs.sqlite.sessions import open_session

        if backend.local is None:
            help = "Open it on a Runtime with `state=`, and no `temporal=`."
            raise ToubaError("SessionUnsupported", "Temporal cannot keep a session", help=help)
        self.run_id = request.run_id
        self._runtime = runtime  # A Runtime that nothing refers to closes itself.
        self._loop = backend.loop
        self._is_closed = False
        self._is_heard = listener is not None
        state, engines = backend.local.state, backend.engines
        opening = open_session(
            state, engines, backend.checked, request, listener, is_named=is_named
        )
        self._session = self._loop.submit(opening).wait()
        self._catalogue = _catalogue(self._session.checked, request.entry_ref)

    @property
    def tools(self) -> list[dict[str, Any]]:
        """What to offer the model: a `name`, a `description` and the schema of its `parameters`."""
        offered = [
            {"name": it.name, "description": it.description, "parameters": it.schema}
            for it in self._catalogue.tools.values()
        ]
        copy: list[dict[str, Any]] = orjson.loads(orjson.dumps(offered))
        return copy

    def call(
        self, name: str, arguments: Mapping[str, Any] | None = None, *, call_id: str | None = None
    ) -> Result:
        """Make one call. A refusal is a Result too, whose `error.message` is fit for the model.

        A write with the same `call_id` and arguments is made once.
        """
        return Result(self._submit(name, arguments, call_id).wait())

    async def call_async(
        self, name: str, arguments: Mapping[str, Any] | None = None, *, call_id: str | None = None
    ) -> Result:
        return Result(await self._submit(name, arguments, call_id).wait_async())

    @property
    def pending(self) -> list[dict[str, Any]]:
        """The requests that a person has yet to decide, as `Result.pending` shows them."""
        requests = self._loop.submit(self._session.undecided()).wait()
        return [request_json(it, self._session.request.principal) for it in requests]

    @property
    def trace(self) -> dict[str, Any]:
        """The `touba-trace-v1` document, with every call that has come back."""
        document: dict[str, Any] = orjson.loads(b"".join(self._session.current.trace().chunks()))
        return document

    def save_trace(self, path: StrPath, *, seal_key: StrPath | None = None) -> None:
        save_trace(self._session.current.trace(), path, seal_key)

    def close(self) -> None:
        """Take no more calls. A stored session can be opened again by its `run_id`."""
        was_closed, self._is_closed = self._is_closed, True
        if self._is_heard and not was_closed:
            with suppress(ToubaError):  # The Runtime was closed first.
                self._loop.submit(self._session.tell_ending())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<touba.Session {self.run_id}>"

    async def _needs_person(self, name: str, arguments: Any) -> bool:
        """For a framework that can pause only before a tool runs. It never runs the tool."""
        asking = self._session.requests_before(*self._choice(name, arguments))
        return bool(await self._loop.submit(asking).wait_async())

    def _submit(self, name: str, arguments: Any, call_id: str | None) -> Job[RunOutcome]:
        checks.optional("call_id", call_id, str, "text")
        return self._loop.submit(self._call(*self._choice(name, arguments), call_id))

    def _choice(self, name: str, arguments: Any) -> tuple[Ref | None, Any]:
        """What does not fit is passed on, for the type check to refuse and the trace to show."""
        checks.require("name", name, str, "text")
        if self._is_closed:
            raise checks.invalid("this session is closed", "Open it again with the same `run_id`.")
        # The runtime would take a list as the arguments in order, which no model means.
        given = dict(arguments or {}) if isinstance(arguments, Mapping | None) else ""
        if isinstance(given, dict):
            with suppress(TooLarge):
                weigh(given)
                action = self._catalogue.call(name, given)
                return action.target_ref, action.value
        return self._catalogue.call(name, {}).target_ref, given

    async def _call(self, ref: Ref | None, arguments: Any, call_id: str | None) -> RunOutcome:
        outcome = await self._session.call(ref, arguments, call_id)
        program = self._catalogue.program
        target = program.definitions.get(ref or "")
        if outcome.status != "success" or not isinstance(target, Callee):
            return outcome
        value = to_model(program, outcome.result, target.gives)
        return outcome if value is outcome.result else evolve(outcome, result=value)


@lru_cache(maxsize=16)
def _catalogue(checked: Checked, agent_ref: Ref) -> "ToolCatalogue":
    """An application opens a session of one agent for each of its conversations."""
    from touba.providers.tool_catalogue import ToolCatalogue

    agent = checked.program.definitions[agent_ref]
    assert isinstance(agent, Agent)
    return ToolCatalogue(checked.program, agent)
