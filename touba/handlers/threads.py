"""Reusable daemon threads. The standard executor joins its own at exit, stuck or not."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_Inbox = SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]] | None]


class DaemonThreads:
    def __init__(self) -> None:
        self._idle: list[_Inbox] = []
        self._inboxes: list[_Inbox] = []

    def run(self, job: Callable[[], T]) -> asyncio.Future[T]:
        """Start a job, which must not raise, on an idle thread or else a new one."""
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        if self._idle:
            inbox = self._idle.pop()
        else:
            self._inboxes.append(inbox := SimpleQueue())
            name = "touba-handler"
            threading.Thread(target=self._serve, args=(inbox,), name=name, daemon=True).start()
        inbox.put((job, done))
        return done

    def close(self) -> None:
        """Each thread ends when its job does."""
        inboxes, self._inboxes, self._idle = self._inboxes, [], []
        for inbox in inboxes:
            inbox.put(None)

    def _serve(self, inbox: _Inbox) -> None:
        idle = self._idle
        for job, done in iter(inbox.get, None):
            result = job()
            idle.append(inbox)
            with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
                done.get_loop().call_soon_threadsafe(_settle, done, result)


def _settle(done: asyncio.Future[T], result: T) -> None:
    if not done.done():
        done.set_result(result)
