"""Where every event of a run goes."""

from collections.abc import Callable
from typing import Any

from touba.trace.events import Event

Listener = Callable[[Event, bool], None]
"""Called on the run's loop, so it must be quick and must not raise.

The flag marks an event that an earlier start of the run already had.
"""


class EventSink:
    """Keeps the events of one start of a run, and tells its listeners of each in turn."""

    __slots__ = ("_listeners", "_parts")

    def __init__(self, *listeners: Listener) -> None:
        self._parts: list[Any] = []
        """Four for each event. A tuple apiece is much for the cycle collector to scan."""
        self._listeners = listeners

    def emit(self, event: Event, is_replayed: bool = False) -> None:
        self._parts += event
        for listener in self._listeners:
            listener(event, is_replayed)

    def take(self) -> list[Event]:
        """The events so far, which it then forgets."""
        parts, self._parts = iter(self._parts), []
        return [*zip(parts, parts, parts, parts, strict=True)]
