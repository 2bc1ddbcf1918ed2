"""An event loop on a thread of its own, so that any thread or loop can share one Runtime."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Job(Generic[T]):
    """Work on the background loop. Cancelling it lets it finish its clean-up and give a result."""

    def __init__(self, loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> None:
        self._loop = loop
        self._task: asyncio.Task[Any] | None = None
        self._cancelled = False
        self.future: Future[T] = asyncio.run_coroutine_threadsafe(self._run(work), loop)

    async def _run(self, work: Coroutine[Any, Any, T]) -> T:
        self._task = asyncio.current_task()
        return await work

    def cancel(self, reason: str = "cancelled") -> None:
        """From any thread, or a signal handler. Only the first call counts."""
        if not self._cancelled and not self.future.done():
            self._cancelled = True
            self._loop.call_soon_threadsafe(self._cancel_once_started, reason)

    def _cancel_once_started(self, reason: str) -> None:
        if self._task is None:
            self._loop.call_soon(self._cancel_once_started, reason)
        else:
            self._task.cancel(reason)

    def wait(self) -> T:
        try:
            return self.future.result()
        except KeyboardInterrupt:
            self.cancel()
            self.future.exception()
            raise

    async def wait_async(self) -> T:
        outcome = asyncio.wrap_future(self.future)
        try:
            return await asyncio.shield(outcome)
        except asyncio.CancelledError:
            self.cancel()
            await asyncio.wait([outcome])
            raise


class BackgroundLoop:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._jobs: set[Job[Any]] = set()
        self._thread = threading.Thread(target=self._serve, name="touba", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        while True:
            # A task that a handler left behind may call sys.exit, which must not end other runs.
            with suppress(SystemExit, KeyboardInterrupt):
                self._loop.run_forever()
                break
        self._loop.close()

    def submit(self, work: Coroutine[Any, Any, T]) -> Job[T]:
        job = Job(self._loop, work)
        self._jobs.add(job)
        job.future.add_done_callback(lambda _: self._jobs.discard(job))
        return job

    def close(self, last: Coroutine[Any, Any, None]) -> None:
        """Cancel what still runs, do `last`, and stop."""
        jobs = list(self._jobs)
        for job in jobs:
            job.cancel()

        async def finish() -> None:
            await asyncio.gather(
                *(asyncio.wrap_future(job.future) for job in jobs), return_exceptions=True
            )
            await last

        closing = Job(self._loop, finish())
        closing.future.add_done_callback(lambda _: self._loop.call_soon_threadsafe(self._loop.stop))
        if threading.current_thread() is not self._thread:
            self._thread.join()
