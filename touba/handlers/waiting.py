"""Waiting for a handler's code without being tied to it."""

import asyncio
from typing import Any

QUICK_SECONDS = 0.0003
"""A handler whose last call took less is not worth a trip round the event loop..."""
PATIENCE_SECONDS = 0.001
"""...so the loop blocks for its next reply, but no longer than this."""


class Running:
    """Code on a thread or in a task, which may outlast whoever waits for it."""

    __slots__ = ("_waiter", "ended")

    def __init__(self) -> None:
        self.ended: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._waiter: asyncio.Future[None] | None = None

    def finish(self, result: Any) -> None:
        self.ended.set_result(result)
        self._wake()

    async def wait(self, seconds: float) -> None:
        """As `asyncio.wait` does, in one trip round the loop where that takes two."""
        if self.ended.done():
            return
        loop = self.ended.get_loop()
        self._waiter = loop.create_future()
        timer = loop.call_later(seconds, self._wake)
        try:
            await self._waiter
        finally:
            timer.cancel()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
