"""A fair readers-writer lock for each memory, or each partition of one. For one event loop."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence

from touba.air.definitions import Tool
from touba.air.refs import Ref
from touba.dispatch.faults import Halted

_Key = tuple[Ref, str | None]
Wanted = Sequence[tuple[_Key, bool]]
"""Memories with their partitions, in canonical order, and whether each is needed exclusively."""

IsHalted = Callable[[], bool]

_SWEEP_SECONDS = 0.1


def locks_of(tool: Tool, partitions: Mapping[Ref, str]) -> Wanted:
    exclusive: dict[Ref, bool] = {}
    for need in tool.memory_accesses:
        exclusive[need.ref] = exclusive.get(need.ref) or need.access != "read"
    return [((ref, partitions.get(ref)), exclusive[ref]) for ref in sorted(exclusive)]


class _Lock:
    def __init__(self) -> None:
        self.holders = 0
        self.exclusive = False
        self.queue: deque[tuple[bool, asyncio.Future[bool], IsHalted | None]] = deque()
        self._has_sweep_due = False

    def admits(self, exclusive: bool) -> bool:
        return not (self.holders and (exclusive or self.exclusive))

    def take(self, exclusive: bool) -> bool:
        if not self.admits(exclusive):
            return False
        self.holders += 1
        self.exclusive = exclusive
        return True

    async def wait(self, exclusive: bool, is_halted: IsHalted | None) -> None:
        granted: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self.queue.append((exclusive, granted, is_halted))
        if is_halted and not self._has_sweep_due:
            self._sweep_later()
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

    def _sweep_later(self) -> None:
        self._has_sweep_due = True
        asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._sweep)

    def _sweep(self) -> None:
        """A stuck function may hold the lock for ever, so send away whoever no longer needs it."""
        self._has_sweep_due = False
        for _, granted, is_halted in self.queue:
            if is_halted and not granted.done() and is_halted():
                granted.set_result(False)
        self.wake()
        if self.queue:
            self._sweep_later()


class MemoryLocks:
    def __init__(self) -> None:
        self._locks: defaultdict[_Key, _Lock] = defaultdict(_Lock)

    def take(self, wanted: Wanted) -> bool:
        """Take every lock if that needs no wait, or else none."""
        for memory, exclusive in wanted:
            if (lock := self._locks.get(memory)) and (lock.queue or not lock.admits(exclusive)):
                return False
        for memory, exclusive in wanted:
            self._locks[memory].take(exclusive)
        return True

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
                    self._forget_if_idle(memory, lock)
                    self.release(wanted[:index])
                    raise
        return waited

    def release(self, held: Wanted) -> None:
        for memory, _ in held:
            lock = self._locks[memory]
            lock.holders -= 1
            lock.wake()
            self._forget_if_idle(memory, lock)

    def _forget_if_idle(self, memory: _Key, lock: _Lock) -> None:
        """Partitions are without number, so their locks are not kept."""
        if memory[1] is not None and not lock.holders and self._locks.get(memory) is lock:
            del self._locks[memory]
