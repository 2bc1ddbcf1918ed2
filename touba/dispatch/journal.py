"""Every effect, keyed by its position: done once, and replayed ever after.

Without a store nothing is kept.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import sha256
from typing import Any

import orjson
from attrs import Factory, define, evolve

from touba.air.refs import Ref
from touba.dispatch.effects import (
    Intent,
    ModelOutcome,
    ModelRequest,
    PersonRequest,
    ToolOutcome,
    from_json,
    to_json,
)
from touba.dispatch.entries import (
    IntentEntry,
    ModelEntry,
    ToolEntry,
    diverged,
    open_intents,
    parse,
    parse_entry,
    restored_events,
    set_aside,
    tool_key,
)
from touba.dispatch.faults import ReplayRefused
from touba.dispatch.ports import Effects, Store
from touba.guard.calls import ToolCall
from touba.guard.decisions import Decision
from touba.trace.events import Event
from touba.trace.sink import EventSink


@define
class _Unjournalled:
    is_halted: Callable[[], bool]
    sink: EventSink
    earlier = None
    keeps_intents = False

    def record(self, event: Event) -> None:
        self.sink.emit(event)

    async def before_write(self, intent: Intent, events: Sequence[Event]) -> None:
        """There is nowhere to keep it, so no external write gets this far."""


@define
class _Journalled:
    is_halted: Callable[[], bool]
    sink: EventSink
    store: Store
    intent_key: str
    call_digest: str
    events: list[Event] = Factory(list)
    """Of this start alone, so that a write retried many times is not stored many times over."""
    earlier: Intent | None = None
    latest: Intent | None = None
    keeps_intents = True

    def record(self, event: Event) -> None:
        self.events.append(event)
        self.sink.emit(event)

    async def before_write(self, intent: Intent, events: Sequence[Event]) -> None:
        entry = IntentEntry((*self.events, *events), intent, self.call_digest)
        self.store.put(self.intent_key, entry)
        try:
            await self.store.flush(sync=True)
        except BaseException:
            if self.latest is None:  # The handler never started, so nothing is in doubt.
                self.store.remove(self.intent_key)
            raise
        self.latest = intent
        for event in events:
            self.record(event)

    def keep_open(self) -> None:
        """Whichever start comes next must meet the write, if one is in doubt."""
        if intent := self.latest:
            said = any(kind == "memory_write_uncertain" for _, kind, *_ in self.events)
            intent = evolve(intent, traced=intent.traced or said)
            entry = IntentEntry(tuple(self.events), intent, self.call_digest)
            self.store.put(self.intent_key, entry)


class Journal:
    def __init__(
        self, effects: Effects, store: Store | None, sink: EventSink, position: str = "run"
    ) -> None:
        self.effects = effects
        self.sink = sink
        self._store = store
        self._unreplayed = store.entries() if store else {}
        self.is_replay = bool(self._unreplayed)
        self.opened_at = effects.now()
        self.started_at = self.moment("start", position)

    def has(self, kind: str, position: str) -> bool:
        """Whether an earlier start of this run got as far as this effect."""
        if not self._unreplayed:
            return False
        kinds = (kind, "refusal", "intent") if kind == "tool" else (kind, "refusal")
        return any(f"{it} {position}" in self._unreplayed for it in kinds)

    def fact(self, kind: str, position: str) -> Any:
        """What depended on timing in an earlier start of this run, or None."""
        entry = self._unreplayed.pop(f"{kind} {position}", None) if self._unreplayed else None
        return None if entry is None else parse(entry)

    def note(self, kind: str, position: str, fact: Any) -> None:
        """It is kept with the next effect."""
        if self._store:
            self._store.put(f"{kind} {position}", fact)

    def moment(self, kind: str, position: str) -> float:
        """The time at which the run first reached a position."""
        if (recorded := self.fact(kind, position)) is not None:
            return from_json(float, recorded)
        at = self.effects.now()
        self.note(kind, position, at)
        return at

    def spent(self) -> dict[str, int]:
        """What earlier starts used: `tool`, `agent` and `model` calls, and `token`s."""
        spent = {"tool": 0, "agent": 0, "model": 0, "token": 0}
        for key in self._unreplayed:
            kind, _, position = key.partition(" ")
            if kind in spent:
                spent[kind] += 1
            elif kind == "intent" and f"tool {position}" not in self._unreplayed:
                spent["tool"] += 1
        for entry in self.stored("model"):
            outcome = from_json(ModelEntry, entry).outcome
            spent["token"] += outcome.input_tokens + outcome.output_tokens
        return spent

    def stored(self, kind: str) -> Iterable[Any]:
        """The entries of one kind that are yet to be replayed."""
        if not self._unreplayed:
            return ()
        entries = self._unreplayed.items()
        return (parse(entry) for key, entry in entries if key.startswith(f"{kind} "))

    def unreplayed_events(self) -> Iterator[Event]:
        """Of calls that were made, but that this start did not replay."""
        if self._unreplayed:
            for kind in ("tool", "retry", "aside"):
                for entry in self.stored(kind):
                    yield from restored_events(from_json(ToolEntry, entry).events)
            for _, entry in open_intents(self._unreplayed):
                yield from restored_events(entry.events)

    async def call_tool(
        self, call: ToolCall, round: int, is_halted: Callable[[], bool]
    ) -> ToolOutcome:
        if (store := self._store) is None:
            return await self.effects.call_tool(call, _Unjournalled(is_halted, self.sink))
        key, digest = tool_key(call.position, round), _call_digest(call)
        state = _Journalled(is_halted, self.sink, store, f"intent {call.position}", digest)
        if self._unreplayed:
            if stored := self._unreplayed.pop(key, None):
                return await self._replay(call, parse_entry(ToolEntry, stored), state)
            self._meet_intent(call, state)
            self._trace_retry(call, state)
        try:
            outcome = await self.effects.call_tool(call, state)
        except BaseException:
            state.keep_open()
            raise
        if outcome.failure and outcome.failure.written == "unknown":
            state.keep_open()
            return outcome  # A flush could wait, and let a queued call start before this is known.
        store.put(key, ToolEntry(state.events, outcome, digest))
        if outcome.approval_subject and state.latest:
            # The next round must still meet the write. Its events are in the entry above now.
            intent = to_json(IntentEntry((), state.latest, digest))
            self._unreplayed[state.intent_key] = intent
            store.put(state.intent_key, intent)
        await store.flush()
        return outcome

    async def _replay(self, call: ToolCall, entry: ToolEntry, state: _Journalled) -> ToolOutcome:
        outcome, events = entry.outcome, self._emit_replayed(entry.events)
        if outcome.approval_subject is None:
            self._unreplayed.pop(state.intent_key, None)
        if entry.call_digest not in (None, state.call_digest):
            raise diverged(call.position)
        gave_a_value = not (outcome.failure or outcome.approval_subject)
        if gave_a_value and (refused := await self.effects.recheck(call, outcome.value, events)):
            for event in restored_events(refused.events):
                state.record(event)
            set_aside(state.store, state.events)
            raise ReplayRefused.of(refused.failure)
        return outcome

    def _meet_intent(self, call: ToolCall, state: _Journalled) -> None:
        if stored := self._unreplayed.get(state.intent_key):
            entry = parse_entry(IntentEntry, stored)
            if entry.call_digest not in (None, state.call_digest):
                raise diverged(call.position)
            del self._unreplayed[state.intent_key]
            state.earlier = state.latest = entry.intent
            if self._emit_replayed(entry.events):
                set_aside(state.store, entry.events)
                state.keep_open()

    def _trace_retry(self, call: ToolCall, state: _Journalled) -> None:
        if code := self.fact("retried", call.position):
            details = {"tool_ref": call.tool_ref, "runtime_error_code": code}
            state.record((self.effects.now(), "call_retried", details, {"call_id": call.position}))
            state.store.remove(f"retried {call.position}")

    def _emit_replayed(self, stored: Any) -> list[Event]:
        events = list(restored_events(stored))
        for event in events:
            self.sink.emit(event, True)
        return events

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
            self._store.put(f"model {request.position}", ModelEntry(outcome))
            await self._store.flush()
        return outcome

    async def decision(self, request: PersonRequest) -> Decision | None:
        # The store is asked on a replay too, so that it can refuse a request that has changed.
        decision = await self._store.decision(request) if self._store else None
        if stored := self.fact("person", request.position):
            return from_json(Decision, stored)
        if decision:
            self.note("person", request.position, decision)
        return decision


def _call_digest(call: ToolCall) -> str:
    text = orjson.dumps((call.tool_ref, call.arguments), option=orjson.OPT_SORT_KEYS)
    return sha256(text).hexdigest()[:32]
