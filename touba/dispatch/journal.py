"""Every effect, keyed by its position: done once in the effects, and replayed ever after.

A key is `KIND POSITION`. Without a store nothing is kept, and effects go straight to the effects.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from hashlib import sha256
from itertools import count, takewhile
from typing import Any, TypeVar

import orjson
from attrs import define, evolve, frozen

from touba.air.refs import Ref
from touba.diagnostics import ToubaError
from touba.dispatch.effects import (
    Decision,
    Intent,
    ModelOutcome,
    ModelRequest,
    PersonRequest,
    Resolution,
    ToolOutcome,
    from_json,
    to_json,
)
from touba.dispatch.ports import Effects, Store
from touba.guard.verdicts import ToolCall
from touba.trace.events import Event

T = TypeVar("T")

_shared_payload = lru_cache(1024)(orjson.loads)


@frozen
class ToolEntry:
    events: Any
    outcome: ToolOutcome
    call_digest: str | None = None
    """Of the tool and its arguments, so that a replay never gives this outcome to another call."""


@frozen
class IntentEntry:
    """Stands until a ToolEntry at the same position says how the write ended."""

    events: Any
    intent: Intent
    call_digest: str | None = None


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
    call_digest: str
    log: list[Event]
    earlier: Intent | None = None
    latest: Intent | None = None
    keeps_intents = True

    def before_write(self, intent: Intent) -> None:
        entry = IntentEntry(self.log, intent, self.call_digest)
        self.store.put(f"intent {self.position}", to_json(entry), "sync")
        self.latest = intent


class Journal:
    def __init__(self, effects: Effects, store: Store | None = None) -> None:
        self.effects = effects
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
        if (recorded := self.fact(kind, position)) is not None:
            return from_json(float, recorded)
        at = self.effects.now()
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
        for kind in ("tool", "retry", "aside"):
            for entry in self._stored(kind):
                yield from restored_events(from_json(ToolEntry, entry).events)
        for _, entry in open_intents(self._unreplayed):
            yield from restored_events(entry.events)

    async def call_tool(
        self, call: ToolCall, round: int, log: list[Event], is_halted: Callable[[], bool]
    ) -> ToolOutcome:
        """`round` counts the approvals that the call has been sent back for."""
        if self._store is None:
            return await self.effects.call_tool(call, log, _Unjournalled(is_halted))
        key, digest = _tool_key(call.position, round), _call_digest(call)
        if stored := self._unreplayed.pop(key, None):
            entry = parse_entry(ToolEntry, stored)
            log += restored_events(entry.events)
            if entry.outcome.approval_subject is None:
                self._unreplayed.pop(f"intent {call.position}", None)
            if entry.call_digest not in (None, digest):
                raise diverged(call.position)
            return entry.outcome
        state = _Journalled(is_halted, self._store, call.position, digest, [])
        if stored := self._unreplayed.get(f"intent {call.position}"):
            interrupted = parse_entry(IntentEntry, stored)
            if interrupted.call_digest not in (None, digest):
                raise diverged(call.position)
            del self._unreplayed[f"intent {call.position}"]
            state.earlier = state.latest = interrupted.intent
            state.log += restored_events(interrupted.events)
        try:
            return await self._call_and_keep(call, key, state)
        finally:
            log += state.log

    async def _call_and_keep(self, call: ToolCall, key: str, kept: _Journalled) -> ToolOutcome:
        earlier_events = len(kept.log)
        try:
            outcome = await self.effects.call_tool(call, kept.log, kept)
        except BaseException:
            _keep_open(kept, earlier_events)
            raise
        if outcome.failure and outcome.failure.written == "unknown":
            _keep_open(kept, earlier_events)
            return outcome
        kept.store.put(key, to_json(ToolEntry(kept.log, outcome, kept.call_digest)), "commit")
        if outcome.approval_subject and kept.latest:
            # The next round must still meet the write. Its events are in the entry above now.
            intent = to_json(IntentEntry([], kept.latest, kept.call_digest))
            kept.store.put(f"intent {call.position}", intent, "commit")
            self._unreplayed[f"intent {call.position}"] = intent
        return outcome

    async def has_model(self, position: str, agent_ref: Ref) -> bool:
        found: bool | None = self.fact("agent", position)
        if found is None:
            found = await self.effects.has_model(agent_ref)
            self.note("agent", position, found)
        return found

    async def call_model(self, request: ModelRequest) -> ModelOutcome:
        if stored := self.fact("model", request.position):
            return from_json(ModelEntry, stored).outcome
        outcome = await self.effects.call_model(request)
        if self._store:
            self._store.put(f"model {request.position}", to_json(ModelEntry(outcome)), "commit")
        return outcome

    def decision(self, request: PersonRequest) -> Decision | None:
        # The store is asked on a replay too, so that it can refuse a request that has changed.
        decision = self._store.decision(request) if self._store else None
        if stored := self.fact("person", request.position):
            return from_json(Decision, stored)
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
        if kind == "intent" and not _is_settled(entries, position):
            yield position, parse_entry(IntentEntry, stored)


def without_refusals(added: dict[str, bytes], code: str) -> dict[str, bytes] | None:
    """What to keep of a start that dispatched nothing, and was refused a call with `code`.

    The refusals stay in the trace, but the next start judges those calls anew.
    """
    kept, codes = {}, set()
    for key, stored in added.items():
        kind = key.partition(" ")[0]
        if kind in ("intent", "model", "refusal"):
            return None
        if kind in ("tool", "retry"):
            entry = parse_entry(ToolEntry, stored)
            if any(it == "tool_binding_authorized" for _, it, *_ in entry.events):
                return None
            if failure := entry.outcome.failure:
                codes.add(failure.code)
                key = f"aside {sha256(stored).hexdigest()[:32]}"
        if kind != "ending":
            kept[key] = stored
    return kept if code in codes else None


def resolve_intent(store: Store, position: str, resolution: Resolution) -> None:
    key = f"intent {position}"
    entry = parse_entry(IntentEntry, store.entries()[key])
    resolved = evolve(entry, intent=evolve(entry.intent, resolution=resolution))
    store.put(key, to_json(resolved), "sync")


def parse_entry(shape: type[T], entry: bytes) -> T:
    return from_json(shape, _parse(entry))


def diverged(position: str) -> ToubaError:
    message = f"the replay reached {position} with other values than the run had there"
    help = "Resume with the limits and the version of Touba that started the run."
    return ToubaError("ReplayDiverged", message, help=help)


def _is_settled(entries: dict[str, bytes], position: str) -> bool:
    rounds = takewhile(bool, (entries.get(_tool_key(position, it), b"") for it in count()))
    return any(parse_entry(ToolEntry, it).outcome.approval_subject is None for it in rounds)


def _keep_open(kept: _Journalled, earlier_events: int) -> None:
    """Whichever start comes next must meet the write, if one is in doubt."""
    if intent := kept.latest:
        said = any(kind == "memory_write_uncertain" for _, kind, *_ in kept.log[earlier_events:])
        intent = evolve(intent, traced=intent.traced or said)
        entry = IntentEntry(kept.log, intent, kept.call_digest)
        kept.store.put(f"intent {kept.position}", to_json(entry), "commit")


def _tool_key(position: str, round: int) -> str:
    return f"retry {position}!{round}" if round else f"tool {position}"


def _call_digest(call: ToolCall) -> str:
    text = orjson.dumps((call.tool_ref, call.arguments), option=orjson.OPT_SORT_KEYS)
    return sha256(text).hexdigest()[:32]


def _parse(entry: bytes) -> Any:
    try:
        return orjson.loads(entry)
    except orjson.JSONDecodeError:
        raise ToubaError("JournalInvalid", "a stored run is damaged") from None


def restored_events(stored: Any) -> Iterator[Event]:
    """They share their repeated parts again, as they did in the run's memory."""
    for at, kind, shared, own in stored:
        yield at, sys.intern(kind), _shared_payload(orjson.dumps(shared)), own
