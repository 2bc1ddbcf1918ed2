"""What was worked out from a conversation's turns, so that a decision reads only the newest."""

from collections.abc import Callable
from typing import Generic, TypeVar

from touba.dispatch.effects import ModelRequest, Turn

T = TypeVar("T")

_CONVERSATIONS_KEPT = 1024


class TurnFold(Generic[T]):
    """Folds `add` over the turns of each conversation. One that was forgotten is folded afresh."""

    def __init__(self, start: Callable[[], T], add: Callable[[T, Turn], T]) -> None:
        self._start = start
        self._add = add
        self._kept: dict[tuple[str, str], tuple[int, Turn, T]] = {}

    def of(self, request: ModelRequest) -> T:
        turns, key = request.turns, (request.run_id, request.agent_position)
        if not turns:
            return self._start()
        kept = self._kept.pop(key, None)
        # A resumed run, or another with the same id, has turns of its own.
        if kept and kept[0] <= len(turns) and turns[kept[0] - 1] is kept[1]:
            count, _, folded = kept
        else:
            count, folded = 0, self._start()
        for turn in turns[count:]:
            folded = self._add(folded, turn)
        if len(self._kept) >= _CONVERSATIONS_KEPT:
            del self._kept[next(iter(self._kept))]
        self._kept[key] = len(turns), turns[-1], folded
        return folded

    def forget(self, request: ModelRequest) -> None:
        self._kept.pop((request.run_id, request.agent_position), None)
