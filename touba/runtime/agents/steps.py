"""What a session keeps of each call, and the part of its journal that belongs to one."""

import re
from collections import defaultdict
from typing import Any

from attrs import Factory, define

from touba.diagnostics.faults import Failure
from touba.dispatch.effects import PersonRequest, to_json
from touba.dispatch.entries import parse_entry
from touba.dispatch.ports import Store
from touba.guard.decisions import Decision

_STEP_OF_KEY = re.compile(r"(\w+) ([0-9]+)")


@define(eq=False)
class Step:
    """One call of a session. It is stored, so a field is never renamed and a new one has a default.

    A step stays open while it waits for a person, is in doubt, or was interrupted. Making the same
    call again then goes on from its journal.
    """

    position: str
    digest: str
    """Of the target and its arguments."""
    sources: tuple[str, ...]
    """All that the model had seen when it first made the call."""
    caller_id: str | None = None
    """A digest of the `call_id` that came with it."""
    inputs: dict[str, Any] = Factory(dict)
    """For a delegate with no signature, which works on its caller's values."""
    is_open: bool = True
    pending: tuple[PersonRequest, ...] = ()
    join: Any = ()
    """The event that stands one id in for the results before it, if that took one."""
    events: Any = ()
    shown: tuple[str, ...] = ()
    """The sources of what the model was told."""
    known: tuple[str, ...] = ()
    steps_spent: int = 0
    is_remembered: bool = False
    """It acted, so its `value` or `failure` answers a repeat that has the same `call_id`."""
    value: Any = None
    failure: Failure | None = None


def stored_steps(entries: dict[str, bytes]) -> list[tuple[Step, dict[str, Any]]]:
    """In order, each with its journal entries."""
    steps: dict[int, Step] = {}
    journals: defaultdict[int, dict[str, Any]] = defaultdict(dict)
    for key, entry in entries.items():
        if found := _STEP_OF_KEY.match(key):
            if found[1] == "step":
                steps[int(found[2])] = parse_entry(Step, entry)
            else:
                journals[int(found[2])][key] = entry
    return [(steps[number], journals[number]) for number in sorted(steps)]


class StepStore:
    """One step's entries. They are also kept in the session's store, if it has one."""

    def __init__(self, position: str, outer: Store | None, entries: dict[str, Any]) -> None:
        self._position = position
        self._outer = outer
        self._entries = entries

    @property
    def has_acted(self) -> bool:
        """Whether it dispatched a write, or asked a person."""
        return any(key.startswith(("intent ", "asked ")) for key in self._entries)

    def entries(self) -> dict[str, bytes]:
        return {key: it if type(it) is bytes else to_json(it) for key, it in self._entries.items()}

    def put(self, key: str, entry: Any) -> None:
        key = key.replace("aside ", f"aside {self._position}#")  # Only these have no position.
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
