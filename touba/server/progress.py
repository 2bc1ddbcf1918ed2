"""The events of a run in progress, for those who follow it."""

import asyncio
from operator import itemgetter

from touba.trace.events import Event


class Progress:
    """`events` is always a prefix of the run's trace, so that an index means the same in both."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self._unsorted: list[Event] = []
        self._open_groups = 0
        self._changed: asyncio.Event | None = None

    def add(self, event: Event) -> None:
        kind = event[1]
        if kind == "run_completed":
            return  # A follower reads it from the stored outcome, and so never ahead of that.
        # A trace orders the events of `parallel` branches by time, which only their end settles.
        self._unsorted.append(event)
        self._open_groups += (kind == "parallel_started") - (kind == "parallel_completed")
        if not self._open_groups:
            self.events += sorted(self._unsorted, key=itemgetter(0))
            self._unsorted.clear()
            self.announce()

    def announce(self) -> None:
        if self._changed:
            self._changed.set()
            self._changed = None

    async def changed(self) -> None:
        self._changed = self._changed or asyncio.Event()
        await self._changed.wait()
