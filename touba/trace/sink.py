"""Where every event of a run goes."""

from collections.abc import Callable

from touba.trace.events import Event

Listener = Callable[[Event, bool], None]
"""Called on the run's loop, so it must be quick and must not raise.

The flag marks an event that an earlier start of the run already had.
"""


class EventSink:
    """Keeps the events of one start of a run, and tells its listeners of each in turn."""

    __slots__ = ("_listeners", "events")

    def __init__(self, *listeners: Listener) -> None:
        self.events: list[Event] = []
        self._listeners = listeners

    def emit(self, event: Event, is_replayed: bool = False) -> None:
        self.events.append(event)
        for listener in self._listeners:
            listener(event, is_replayed)
