"""A fair readers-writer lock for each memory. All of it runs on one event loop."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Sequence

from touba.air.refs import Ref

Wanted = Sequence[tuple[Ref, bool]]
"""Memories in canonical order, and whether each is needed exclusively."""


class _Lock:
    def __init__(self) -> None:
        self.holders = 0
        self.exclusive = False
        self.queue: deque[tuple[bool, asyncio.Future[None]]] = deque()

    def take(self, exclusive: bool) -> bool:
        if self.holders and (exclusive or self.exclusive):
            return False
        self.holders += 1
        self.exclusive = exclusive
        return True

    async def wait(self, exclusive: bool) -> None:
        granted = asyncio.get_running_loop().create_future()
        self.queue.append((exclusive, granted))
        try:
            await granted
        except asyncio.CancelledError:
            if not granted.cancelled():
                self.holders -= 1
            self.wake()
            raise

    def wake(self) -> None:
        while self.queue:
            exclusive, granted = self.queue[0]
            if not granted.cancelled():
                if not self.take(exclusive):
                    return
                granted.set_result(None)
            self.queue.popleft()


class MemoryLocks:
    def __init__(self) -> None:
        self._locks: defaultdict[Ref, _Lock] = defaultdict(_Lock)

    async def acquire(self, wanted: Wanted) -> bool:
        """Take every lock or, if cancelled, none. Says whether it had to wait.

        Everyone locks in the same order, so no two calls can wait on each other.
        """
        waited = False
        for index, (memory, exclusive) in enumerate(wanted):
            lock = self._locks[memory]
            # Nobody passes the queue, so a stream of readers cannot starve a writer.
            if lock.queue or not lock.take(exclusive):
                waited = True
                try:
                    await lock.wait(exclusive)
                except asyncio.CancelledError:
                    self.release(wanted[:index])
                    raise
        return waited

    def release(self, held: Wanted) -> None:
        for memory, _ in held:
            lock = self._locks[memory]
            lock.holders -= 1
            lock.wake()
