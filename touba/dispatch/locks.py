"""A fair readers-writer lock for each memory. All of it runs on one event loop."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Sequence

from touba.air.refs import Ref
from touba.dispatch.faults import Halted

Wanted = Sequence[tuple[Ref, bool]]
"""Memories in canonical order, and whether each is needed exclusively."""

IsHalted = Callable[[], bool]

_PATROL_SECONDS = 0.1


class _Lock:
    def __init__(self) -> None:
        self.holders = 0
        self.exclusive = False
        self.queue: deque[tuple[bool, asyncio.Future[bool], IsHalted | None]] = deque()
        self._is_patrolled = False

    def take(self, exclusive: bool) -> bool:
        if self.holders and (exclusive or self.exclusive):
            return False
        self.holders += 1
        self.exclusive = exclusive
        return True

    async def wait(self, exclusive: bool, is_halted: IsHalted | None) -> None:
        granted: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self.queue.append((exclusive, granted, is_halted))
        if is_halted and not self._is_patrolled:
            self._patrol_later()
        try:
            if not await granted:
                raise Halted
        except asyncio.CancelledError:
            if not granted.cancelled() and granted.result():
                self.holders -= 1
            self.wake()
            raise

    def wake(self) -> None:
        while self.queue:
            exclusive, granted, _ = self.queue[0]
            if not granted.done():
                if not self.take(exclusive):
                    return
                granted.set_result(True)
            self.queue.popleft()

    def _patrol_later(self) -> None:
        self._is_patrolled = True
        asyncio.get_running_loop().call_later(_PATROL_SECONDS, self._patrol)

    def _patrol(self) -> None:
        """A stuck function may hold the lock for ever, so send away whoever no longer needs it."""
        self._is_patrolled = False
        for _, granted, is_halted in self.queue:
            if is_halted and not granted.done() and is_halted():
                granted.set_result(False)
        self.wake()
        if self.queue:
            self._patrol_later()


class MemoryLocks:
    def __init__(self) -> None:
        self._locks: defaultdict[Ref, _Lock] = defaultdict(_Lock)

    async def acquire(self, wanted: Wanted, is_halted: IsHalted | None = None) -> bool:
        """Take every lock or, if cancelled or halted, none. Says whether it had to wait.

        Everyone locks in the same order, so no two calls can wait on each other.
        """
        waited = False
        for index, (memory, exclusive) in enumerate(wanted):
            lock = self._locks[memory]
            # Nobody passes the queue, so a stream of readers cannot starve a writer.
            if lock.queue or not lock.take(exclusive):
                waited = True
                try:
                    await lock.wait(exclusive, is_halted)
                except (asyncio.CancelledError, Halted):
                    self.release(wanted[:index])
                    raise
        return waited

    def release(self, held: Wanted) -> None:
        for memory, _ in held:
            lock = self._locks[memory]
            lock.holders -= 1
            lock.wake()
