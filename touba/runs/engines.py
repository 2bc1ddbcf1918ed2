"""An engine for each program that a process serves, under the host's files as they are now."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from attrs import evolve

from touba.air import codec
from touba.air.check import Checked
from touba.air.definitions import Program
from touba.air.refs import Ref, kind_of, name_of
from touba.diagnostics import ToubaError
from touba.dispatch.effects import ModelOutcome, ModelRequest, Recheck, ToolOutcome, to_json
from touba.dispatch.local_effects import LocalEffects
from touba.dispatch.locks import MemoryLocks
from touba.dispatch.ports import CallState
from touba.engine import Engine, Functions, ModelOptions
from touba.guard.calls import ToolCall
from touba.host.files import HostFiles
from touba.host.source import HostSource
from touba.runs.programs import MAX_PROGRAMS, key_of
from touba.runs.secrets import refuse_secrets, screen_program
from touba.runs.setup import Setup, needs_state, usable_handles
from touba.trace.events import Event


class Storable(NamedTuple):
    """What every stored run of one engine has in common, encoded once."""

    air: bytes
    air_sha256: str
    air_digest: str
    module: Ref
    setup: bytes


class HostedEngine(Engine):
    """An engine that knows where its host came from."""

    setup: Setup

    @cached_property
    def needs_state(self) -> bool:
        return needs_state(self.program, self.host)

    @cached_property
    def storable(self) -> Storable:
        secrets, air = self.host.vault.values, codec.encode(self.program)
        screen_program(air, secrets)
        refuse_secrets([self.setup.model, self.setup.base_url], secrets, "the model")
        try:
            setup = to_json(
                evolve(self.setup, usable_handles=usable_handles(self.setup, self.host))
            )
        except TypeError:
            raise ToubaError("ArgumentsInvalid", "the host's path is not UTF-8") from None
        digest = self.interpreter.air_digest
        return Storable(air, key_of(air), digest, self.program.module, setup)


class Engines:
    """They share their memory locks, also across a change of host. Use it on one event loop.

    `private` are files that no sandboxed handler may see.
    """

    def __init__(
        self,
        source: HostSource,
        setup: Setup,
        *,
        models: Functions | None = None,
        tools: Functions | None = None,
        private: Iterable[Path] = (),
    ) -> None:
        self.source = source
        self._models, self._tools = models or {}, tools or {}
        self.has_functions = bool(models or tools)
        self._setup = self._with_functions(setup)
        self._private = tuple(private)
        self._locks = MemoryLocks()
        self._host = source.current()
        self._engines: dict[Checked, HostedEngine] = {}
        """Oldest first."""
        self._users: set[object] = set()
        self._retired: list[tuple[Engine, set[object]]] = []
        """Each with the users that were at work when it was retired, who may still need it."""
        self._closing: set[asyncio.Task[None]] = set()

    @property
    def host(self) -> HostFiles:
        """Raises ToubaError while the files are invalid."""
        if (host := self.source.current()) is not self._host:
            self._host = host
            self._retire(list(self._engines))
        return self._host

    def get(self, checked: Checked, *, is_stored: bool = False) -> HostedEngine:
        """Raises ToubaError if the host does not fit the program.

        A stored program may be older than the host, so what it does not know of is left out.
        """
        host = self.host
        if found := self._engines.get(checked):
            return found
        engine = self._build(checked, host, self._setup, is_stored)
        self._engines[checked] = engine
        if len(self._engines) > MAX_PROGRAMS:
            self._retire([next(iter(self._engines))])
        return engine

    def replace(self, source: HostSource, setup: Setup, checked: Checked) -> HostedEngine:
        """Change to another host, unless it does not fit `checked`."""
        setup = self._with_functions(setup)
        host = source.current()
        engine = self._build(checked, host, setup, False)
        self._retire(list(self._engines))
        self.source, self._setup, self._host = source, setup, host
        self._engines[checked] = engine
        return engine

    def hide(self, path: Path) -> None:
        """Make one more file private. Call it before any engine has run."""
        self._private += (path,)
        self._engines.clear()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """No engine that is got meanwhile is closed before this ends."""
        self._users.add(user := object())
        try:
            yield
        finally:
            self._users.discard(user)
            if self._retired:
                self._close_unused()

    async def close(self) -> None:
        self._users.clear()
        self._retire(list(self._engines))
        await asyncio.gather(*self._closing)

    def _with_functions(self, setup: Setup) -> Setup:
        if self.has_functions:
            setup = evolve(setup, has_callables=bool(self._models), has_tools=bool(self._tools))
        return setup.anchored()

    def _build(
        self, checked: Checked, host: HostFiles, setup: Setup, is_stored: bool
    ) -> HostedEngine:
        program, models, tools = checked.program, self._models, self._tools
        if is_stored:
            host = _without_unknown_resources(host, program)
            models, tools = _known(models, program, "agent"), _known(tools, program, "tool")
        if setup.decision_provider:
            from touba.providers.reference_requests import with_reference_keys

            agents = (ref for ref in program.definitions if kind_of(ref) == "agent")
            models = dict.fromkeys(agents, with_reference_keys(self._decision_provider, program))
        options = ModelOptions(setup.model, setup.base_url, models)
        engine = HostedEngine(
            checked, host, options, tools=tools, locks=self._locks, private=self._private
        )
        engine.setup = setup
        return engine

    @cached_property
    def _decision_provider(self) -> Callable[..., Any]:
        from touba.runs.decision_provider import load_decision_provider

        return load_decision_provider(str(self._setup.decision_provider))

    def _retire(self, programs: list[Checked]) -> None:
        self._retired += ((self._engines.pop(it), set(self._users)) for it in programs)
        self._close_unused()

    def _close_unused(self) -> None:
        retired, self._retired = self._retired, []
        for engine, users in retired:
            if users.isdisjoint(self._users):
                closing = asyncio.create_task(engine.close())
                self._closing.add(closing)
                closing.add_done_callback(self._closing.discard)
            else:
                self._retired.append((engine, users))


class CurrentEffects:
    """Gives each call to the engine of today's host, so that a withdrawn grant holds at once."""

    def __init__(self, engines: Engines, checked: Checked, first: Engine) -> None:
        self._engines = engines
        self._checked = checked
        self.now = first.effects.now
        self.met_invalid_host = False

    def call_tool(self, call: ToolCall, state: CallState) -> Coroutine[Any, Any, ToolOutcome]:
        return self._current().call_tool(call, state, self._current)

    def recheck(
        self, call: ToolCall, value: Any, events: Sequence[Event]
    ) -> Coroutine[Any, Any, Recheck | None]:
        return self._current().recheck(call, value, events)

    def has_model(self, agent_ref: Ref) -> Coroutine[Any, Any, bool]:
        return self._current().has_model(agent_ref)

    def call_model(self, request: ModelRequest) -> Coroutine[Any, Any, ModelOutcome]:
        return self._current().call_model(request, self._current)

    def _current(self) -> LocalEffects:
        try:
            return self._engines.get(self._checked, is_stored=True).effects
        except ToubaError:
            self.met_invalid_host = True
            raise


def _without_unknown_resources(host: HostFiles, program: Program) -> HostFiles:
    if host.resources is None:
        return host
    known = {ref: it for ref, it in host.resources.resources.items() if ref in program.definitions}
    return evolve(host, resources=evolve(host.resources, resources=known))


def _known(functions: Functions, program: Program, kind: str) -> Functions:
    refs = [ref for ref in program.definitions if kind_of(ref) == kind]
    names = {*refs, *map(name_of, refs)}
    return {name: function for name, function in functions.items() if name in names}
