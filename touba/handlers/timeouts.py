"""Deadlines for many waits on one timer, since nearly every wait ends long before its own."""

import asyncio
from contextvars import Context
from math import inf
from time import monotonic
from typing import Any

_TICK_SECONDS = 0.001


class Timeouts:
    def __init__(self) -> None:
        self._deadlines: dict[asyncio.Future[Any], float] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._rings_at = inf

    def watch(self, waiter: asyncio.Future[Any], deadline: float) -> None:
        """Give it the result None once `monotonic()` is past the deadline. Then call `forget`."""
        self._deadlines[waiter] = deadline
        if deadline < self._rings_at:
            self._ring_at(deadline)

    def forget(self, waiter: asyncio.Future[Any]) -> None:
        self._deadlines.pop(waiter, None)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._rings_at = inf

    def _ring_at(self, moment: float) -> None:
        self.close()
        self._rings_at, loop = moment, asyncio.get_running_loop()
        # The timer outlasts the call that set it, and must not keep that call's context alive.
        self._timer = loop.call_later(moment - monotonic(), self._ring, context=Context())

    def _ring(self) -> None:
        now, self._rings_at = monotonic(), inf
        for waiter, deadline in self._deadlines.items():
            if deadline <= now and not waiter.done():
                waiter.set_result(None)
        if later := [it for it in self._deadlines.values() if it > now]:
            self._ring_at(max(min(later), now + _TICK_SECONDS))
