"""The calls of a session, each with its own part of the session's journal."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from attrs import Factory, define

from touba.diagnostics.faults import Failure
from touba.dispatch.effects import PersonRequest, to_json
from touba.dispatch.entries import has_written, open_intents, parse_entry, restored_events
from touba.dispatch.ports import Store
from touba.guard.decisions import Decision

_STEP_OF_KEY = re.compile(r"(\w+) ([0-9]+)")


@define(eq=False)
class Step:
    """One call. It is stored, so a field is never renamed and a new one has a default."""

    position: str
    digest: str
    """Of the target and its arguments."""
    sources: tuple[str, ...]
    """All that the model had seen when it first made the call."""
    join: Any = ()
    """The event that stands one id in for the results before it, if that took one."""
    caller_ids: tuple[str, ...] = ()
    """Digests of the `call_id`s for which it stands."""
    inputs: dict[str, Any] = Factory(dict)
    """For a delegate with no signature, which works on its caller's values."""
    is_open: bool = True
    pending: tuple[PersonRequest, ...] = ()
    events: Any = ()
    shown: tuple[str, ...] = ()
    """The sources of what the model was told."""
    known: tuple[str, ...] = ()
    steps_spent: int = 0
    is_remembered: bool = False
    """It acted, so its `value` or `failure` answers a repeat that has the same `call_id`."""
    value: Any = None
    failure: Failure | None = None


class OpenStep:
    """A call that is under way, waits for a person, is in doubt, or was interrupted.

    It is the store of that call's journal, from which the same call goes on when it is repeated.
    """

    def __init__(self, step: Step, outer: Store | None, entries: dict[str, Any]) -> None:
        self.step = step
        self.is_running = False
        self._outer = outer
        self._entries = entries

    def start(self, caller_id: str | None) -> None:
        """Once it has written, every id that it was called by must find that write."""
        self.is_running = True
        if caller_id and caller_id not in self.step.caller_ids:
            earlier = self.step.caller_ids if self.has("intent") else ()
            self.step.caller_ids = (*earlier, caller_id)

    def has(self, *kinds: str) -> bool:
        return any(key.partition(" ")[0] in kinds for key in self._entries)

    def has_written(self) -> bool:
        return self.has("intent") and has_written(self.entries())

    def open_writes(self) -> dict[str, bool]:
        """The positions of those with no recorded outcome, and whether each is still in doubt."""
        return {at: it.intent.resolution is None for at, it in open_intents(self.entries())}

    async def undecided(self) -> list[PersonRequest]:
        return [it for it in self.step.pending if not await self.decision(it)]

    def entries(self) -> dict[str, bytes]:
        return {key: it if type(it) is bytes else to_json(it) for key, it in self._entries.items()}

    def put(self, key: str, entry: Any) -> None:
        key = key.replace("aside ", f"aside {self.step.position}#")  # Only these have no position.
        self._entries[key] = entry
        if self._outer:
            self._outer.put(key, entry)

    def remove(self, key: str) -> None:
        self._entries.pop(key, None)
        if self._outer:
            self._outer.remove(key)

    async def flush(self, *, sync: bool = False) -> None:
        if self._outer:
            await self._outer.flush(sync=sync)

    async def decision(self, request: PersonRequest) -> Decision | None:
        return await self._outer.decision(request) if self._outer else None


class Steps:
    """In order, beginning with those that `store` holds."""

    def __init__(self, store: Store | None) -> None:
        self.all: list[Step] = []
        self._store = store
        self._open: dict[str, list[OpenStep]] = {}
        self._remembered: dict[tuple[str, str], Step] = {}
        for step, entries in _stored(store.entries()) if store else ():
            step.join = list(restored_events(step.join))
            step.events = list(restored_events(step.events))
            self.all.append(step)
            self._remember(step)
            if step.is_open:
                self._open.setdefault(step.digest, []).append(OpenStep(step, store, entries))

    def open(self, digest: str | None = None) -> list[OpenStep]:
        """All the open ones, or those of one target and its arguments."""
        if digest is None:
            # A copy, since any thread may ask for the trace.
            return [it for same in list(self._open.values()) for it in same]
        return list(self._open.get(digest, ()))

    def pending(self) -> tuple[PersonRequest, ...]:
        return tuple(request for it in self.open() for request in it.step.pending)

    def remembered(self, digest: str, caller_id: str) -> Step | None:
        return self._remembered.get((digest, caller_id))

    def add(self, step: Step) -> OpenStep:
        self.all.append(step)
        opened = OpenStep(step, self._store, {})
        self._open.setdefault(step.digest, []).append(opened)
        return opened

    async def to_resume(self, digest: str, caller_id: str | None) -> OpenStep | None:
        """The one with the same `call_id`, or else one that a person has decided, or the oldest."""
        same = self.open(digest)
        decided = [it for it in same if len(same) > 1 and not await it.undecided()]
        idle = [it for it in self.open(digest) if not it.is_running]
        idle.sort(key=lambda it: (caller_id not in it.step.caller_ids, it not in decided))
        return idle[0] if idle else None

    def close(self, opened: OpenStep) -> None:
        step = opened.step
        step.is_open = False
        self._open[step.digest].remove(opened)
        if not self._open[step.digest]:
            del self._open[step.digest]
        self._remember(step)

    def keep(self, step: Step) -> None:
        """It is stored with the next flush."""
        if self._store:
            self._store.put(f"step {step.position}", step)

    def _remember(self, step: Step) -> None:
        for caller_id in step.caller_ids if step.is_remembered else ():
            self._remembered[step.digest, caller_id] = step


def _stored(entries: dict[str, bytes]) -> Iterator[tuple[Step, dict[str, bytes]]]:
    steps: dict[int, Step] = {}
    journals: defaultdict[int, dict[str, bytes]] = defaultdict(dict)
    for key, entry in entries.items():
        if found := _STEP_OF_KEY.match(key):
            if found[1] == "step":
                steps[int(found[2])] = parse_entry(Step, entry)
            else:
                journals[int(found[2])][key] = entry
    return ((steps[number], journals[number]) for number in sorted(steps))
