"""Deadlines for many waits on one timer, since nearly every wait ends long before its own."""

import asyncio
from collections.abc import Callable
from contextvars import Context
from math import inf
from time import monotonic
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_TICK_SECONDS = 0.001


class Timeouts(Generic[T]):
    def __init__(self, expire: Callable[[T], object]) -> None:
        self._expire = expire
        self._deadlines: dict[T, float] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._rings_at = inf

    def watch(self, wait: T, deadline: float) -> None:
        """Expire it once `monotonic()` is past the deadline, unless `forget` comes first."""
        self._deadlines[wait] = deadline
        if deadline < self._rings_at:
            self._ring_at(deadline)

    def forget(self, wait: T) -> None:
        self._deadlines.pop(wait, None)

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
        for wait in [it for it, deadline in self._deadlines.items() if deadline <= now]:
            del self._deadlines[wait]
            self._expire(wait)
        if self._deadlines:
            self._ring_at(max(min(self._deadlines.values()), now + _TICK_SECONDS))


def wake(waiter: asyncio.Future[Any]) -> None:
    if not waiter.done():
        waiter.set_result(None)
