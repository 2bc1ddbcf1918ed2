"""Every effect, keyed by its position: done once in the world, and replayed ever after.

A key is `KIND POSITION`. Without a store nothing is kept, and effects go straight to the world.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import orjson
from attrs import define, evolve, frozen

from touba.air.refs import Ref
from touba.diagnostics import ToubaError
from touba.guard.verdicts import ToolCall
from touba.runtime.effects import (
    Decision,
    Intent,
    ModelOutcome,
    ModelRequest,
    PersonRequest,
    ToolOutcome,
    from_json,
    to_json,
)
from touba.runtime.ports import Store, World
from touba.trace.events import Event

T = TypeVar("T")


@frozen
class ToolEntry:
    events: Any
    outcome: ToolOutcome


@frozen
class IntentEntry:
    """Stands until a ToolEntry at the same position says how the write ended."""

    events: Any
    intent: Intent
    settled_by: str
    """The key of that ToolEntry."""


@frozen
class ModelEntry:
    outcome: ModelOutcome


@define
class _Unjournalled:
    is_halted: Callable[[], bool]
    earlier = None
    keeps_intents = False

    def before_write(self, intent: Intent) -> None:
        """There is nowhere to keep it."""


@define
class _Journalled:
    is_halted: Callable[[], bool]
    store: Store
    position: str
    key: str
    log: list[Event]
    earlier: Intent | None = None
    latest: Intent | None = None
    keeps_intents = True

    def before_write(self, intent: Intent) -> None:
        self.latest = intent
        entry = IntentEntry(self.log, intent, self.key)
        self.store.put(f"intent {self.position}", to_json(entry), "sync")


class Journal:
    def __init__(self, world: World, store: Store | None = None) -> None:
        self.world = world
        self._store = store
        self._unreplayed = store.entries() if store else {}
        self.is_replay = bool(self._unreplayed)
        self.started_at = self.moment("start", "run")

    def has(self, kind: str, position: str) -> bool:
        """Whether an earlier start of this run got as far as this effect."""
        if not self._unreplayed:
            return False
        kinds = (kind, "refusal", "intent") if kind == "tool" else (kind, "refusal")
        return any(f"{it} {position}" in self._unreplayed for it in kinds)

    def fact(self, kind: str, position: str) -> Any:
        """What depended on timing in an earlier start of this run, or None."""
        entry = self._unreplayed.pop(f"{kind} {position}", None) if self._unreplayed else None
        return None if entry is None else _parse(entry)

    def note(self, kind: str, position: str, fact: Any) -> None:
        if self._store:
            self._store.put(f"{kind} {position}", to_json(fact), "with_next")

    def moment(self, kind: str, position: str) -> float:
        """The time at which the run first reached a position."""
        at: float | None = self.fact(kind, position)
        if at is None:
            at = self.world.now()
            self.note(kind, position, at)
        return at

    def spent(self) -> Counter[str]:
        """What earlier starts used: `tool`, `agent` and `model` calls, and `token`s."""
        keys = {tuple(key.replace("intent ", "tool ", 1).split(" ")) for key in self._unreplayed}
        spent = Counter(kind for kind, _ in keys)
        for entry in self._stored("model"):
            outcome = from_json(ModelEntry, entry).outcome
            spent["token"] += outcome.input_tokens + outcome.output_tokens
        return spent

    def cursors(self) -> Counter[Ref]:
        """How many model calls each agent began in earlier starts."""
        return Counter(agent_ref for agent_ref, _ in self._stored("cursor"))

    def unreplayed_events(self) -> Iterator[Event]:
        """Of calls that were made, but that this start ended before reaching."""
        for kind in ("tool", "retry"):
            for entry in self._stored(kind):
                yield from _events(entry["events"])
        for _, entry in open_intents(self._unreplayed):
            yield from _events(entry.events)

    async def call_tool(
        self, call: ToolCall, round: int, log: list[Event], is_halted: Callable[[], bool]
    ) -> ToolOutcome:
        """`round` counts the approvals that the call has been sent back for."""
        if self._store is None:
            return await self.world.call_tool(call, log, _Unjournalled(is_halted))
        key = f"retry {call.position}!{round}" if round else f"tool {call.position}"
        if stored := self._unreplayed.pop(key, None):
            entry = from_json(ToolEntry, _parse(stored))
            log += _events(entry.events)
            if entry.outcome.approval_subject is None:
                self._unreplayed.pop(f"intent {call.position}", None)
            return entry.outcome
        supervisor = _Journalled(is_halted, self._store, call.position, key, [])
        if stored_intent := self.fact("intent", call.position):
            interrupted = from_json(IntentEntry, stored_intent)
            supervisor.earlier = supervisor.latest = interrupted.intent
            supervisor.log += _events(interrupted.events)
        try:
            return await self._call_and_keep(call, supervisor)
        finally:
            log += supervisor.log

    async def _call_and_keep(self, call: ToolCall, supervisor: _Journalled) -> ToolOutcome:
        store, settled = supervisor.store, False
        try:
            outcome = await self.world.call_tool(call, supervisor.log, supervisor)
            in_doubt = outcome.failure is not None and outcome.failure.written == "unknown"
            if not in_doubt:
                store.put(supervisor.key, to_json(ToolEntry(supervisor.log, outcome)), "commit")
                settled = outcome.approval_subject is None
            return outcome
        finally:
            if supervisor.latest and not settled:
                self._keep_open(call.position, supervisor, supervisor.latest)

    def _keep_open(self, position: str, supervisor: _Journalled, intent: Intent) -> None:
        """The write is still in doubt, so whichever start or round comes next must meet it."""
        entry = to_json(IntentEntry(supervisor.log, evolve(intent, traced=True), supervisor.key))
        supervisor.store.put(f"intent {position}", entry, "commit")
        self._unreplayed[f"intent {position}"] = to_json({**_parse(entry), "events": []})

    async def has_model(self, position: str, agent_ref: Ref) -> bool:
        found: bool | None = self.fact("agent", position)
        if found is None:
            found = await self.world.has_model(agent_ref)
            self.note("agent", position, found)
        return found

    async def call_model(self, request: ModelRequest) -> ModelOutcome:
        if stored := self.fact("model", request.position):
            return from_json(ModelEntry, stored).outcome
        outcome = await self.world.call_model(request)
        if self._store:
            self._store.put(f"model {request.position}", to_json(ModelEntry(outcome)), "commit")
        return outcome

    def decision(self, request: PersonRequest) -> Decision | None:
        if stored := self.fact("person", request.position):
            return from_json(Decision, stored)
        decision = self._store.decision(request) if self._store else None
        if decision:
            self.note("person", request.position, decision)
        return decision

    def _stored(self, kind: str) -> Iterator[Any]:
        entries = self._unreplayed.items()
        return (_parse(entry) for key, entry in entries if key.startswith(f"{kind} "))


def open_intents(entries: dict[str, bytes]) -> Iterator[tuple[str, IntentEntry]]:
    """The positions of the writes whose outcome is not recorded."""
    for key, stored in entries.items():
        kind, _, position = key.partition(" ")
        if kind == "intent":
            entry = from_json(IntentEntry, _parse(stored))
            ending = entries.get(entry.settled_by)
            if ending is None or from_json(ToolEntry, _parse(ending)).outcome.approval_subject:
                yield position, entry


def _parse(entry: bytes) -> Any:
    try:
        return orjson.loads(entry)
    except orjson.JSONDecodeError:
        raise ToubaError("JournalInvalid", "a stored run is damaged") from None


def _events(stored: Any) -> Iterator[Event]:
    return ((at, kind, shared, own) for at, kind, shared, own in stored)
