"""Queueing the start of a child while this process is short of file descriptors."""

import asyncio
import os
import resource
from collections.abc import Callable

from touba.handlers.child import DESCRIPTORS_TO_START, Child

_MOST_KEPT_FREE = 128


class Room:
    """A call holds it, by `with`, for as long as it uses a child."""

    def __init__(self) -> None:
        self.spares: list[Callable[[], Child | None]] = []
        """Each gives up an idle child, if it has one."""
        self._queue = asyncio.Lock()
        self._calls = 0
        self._call_ended = asyncio.Event()

    @property
    def has_queue(self) -> bool:
        return self._queue.locked()

    async def wait(self, unless: Callable[[], bool] = lambda: False) -> None:
        """Until a child can start, `unless` says that none is needed, or waiting cannot help."""
        async with self._queue:
            while not unless() and not _has_descriptors():
                if idle := next(filter(None, (spare() for spare in self.spares)), None):
                    await idle.dismiss()
                elif self._calls:
                    self._call_ended.clear()
                    await self._call_ended.wait()
                else:
                    return

    def __enter__(self) -> None:
        self._calls += 1

    def __exit__(self, *_: object) -> None:
        self._calls -= 1
        self._call_ended.set()


def _has_descriptors() -> bool:
    """Counted afresh, since the application and other Runtimes draw on the same limit."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit == resource.RLIM_INFINITY:
        return True
    try:
        in_use = len(os.listdir("/dev/fd"))
    except FileNotFoundError:
        return True
    except OSError:
        return False
    # Some are left for the state file, traces, models and the application.
    return in_use + DESCRIPTORS_TO_START + min(limit // 4, _MOST_KEPT_FREE) <= limit
