"""A run's journal in memory, on which the stores that keep it for longer build."""

from typing import Any

from touba.dispatch.effects import PersonRequest, to_json
from touba.dispatch.entries import without_refusals
from touba.guard.decisions import Decision


class MemoryStore:
    """Most runs end without being stored, so an entry is encoded only when it is read."""

    def __init__(self, entries: dict[str, bytes] | None = None) -> None:
        self._entries: dict[str, Any] = entries or {}

    def entries(self) -> dict[str, bytes]:
        # Once encoded, it is kept so: a run on Temporal reads its journal at every start.
        self._entries = {key: encoded(entry) for key, entry in self._entries.items()}
        return dict(self._entries)

    def put(self, key: str, entry: Any) -> None:
        self._entries[key] = entry

    def remove(self, key: str) -> None:
        self._entries.pop(key, None)

    async def flush(self, *, sync: bool = False) -> None:
        """There is nowhere else to keep it."""

    async def decision(self, request: PersonRequest) -> Decision | None:
        """Nobody can decide what is not stored yet."""

    def set_refusals_aside(self, before: dict[str, bytes], code: str) -> bool:
        """If a resume from `before` only met a refusal, let the next one try again."""
        added = {key: it for key, it in self.entries().items() if before.get(key) != it}
        kept = without_refusals(added, code) if before else None
        if kept is None:
            return False
        for key in added.keys() - kept.keys():
            self.remove(key)
        for key, entry in kept.items():
            self.put(key, entry)
        return True


def encoded(entry: Any) -> bytes:
    return entry if type(entry) is bytes else to_json(entry)
