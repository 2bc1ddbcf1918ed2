"""Reusable daemon threads. The standard executor joins its own at exit, stuck or not."""

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any

from touba.handlers.waiting import PATIENCE_SECONDS, QUICK_SECONDS, Running


class _Job:
    """Its result goes back directly while the loop's thread blocks for it, and else by the loop."""

    __slots__ = ("decided", "direct", "running", "work")

    def __init__(self, work: Callable[[], Any]) -> None:
        self.work = work
        self.running = Running()
        self.direct: SimpleQueue[Any] = SimpleQueue()
        self.decided = threading.Lock()
        """Taken by whichever comes first: the result, or the end of the wait for it."""

    def deliver(self, result: Any) -> None:
        if self.decided.acquire(blocking=False):
            self.direct.put(result)
        else:
            with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
                self.running.ended.get_loop().call_soon_threadsafe(self.running.finish, result)

    def block(self, seconds: float) -> None:
        try:
            self.running.finish(self.direct.get(timeout=seconds))
        except Empty:
            if not self.decided.acquire(blocking=False):
                self.running.finish(self.direct.get())


class DaemonThreads:
    def __init__(self) -> None:
        self._idle: list[SimpleQueue[_Job | None]] = []
        self._inboxes: list[SimpleQueue[_Job | None]] = []
        self._is_quick = False

    def run(self, work: Callable[[], Any]) -> Running:
        """Start work, which must not raise. Raises RuntimeError if no thread can be had."""
        if self._idle:
            inbox = self._idle.pop()
        else:
            inbox, name = SimpleQueue(), "touba-handler"
            threading.Thread(target=self._serve, args=(inbox,), name=name, daemon=True).start()
            self._inboxes.append(inbox)
        inbox.put(job := _Job(work))
        job.block(PATIENCE_SECONDS if self._is_quick else 0)
        if not job.running.ended.done():
            self._is_quick = False
        return job.running

    def close(self) -> None:
        """Each thread ends when its job does."""
        inboxes, self._inboxes, self._idle = self._inboxes, [], []
        for inbox in inboxes:
            inbox.put(None)

    def _serve(self, inbox: SimpleQueue[_Job | None]) -> None:
        idle = self._idle
        for job in iter(inbox.get, None):
            began = monotonic()
            result = job.work()
            self._is_quick = monotonic() - began < QUICK_SECONDS
            idle.append(inbox)
            job.deliver(result)
