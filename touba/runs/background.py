"""An event loop on a thread of its own, so that any thread or loop can share one Runtime."""

import asyncio
import logging
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Generic, TypeVar

from touba.diagnostics import ToubaError
from touba.dispatch.threads import HandlerLoop

T = TypeVar("T")


class Job(Generic[T]):
    """Work on the background loop. Cancelling it lets it finish its clean-up and give a result."""

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        thread: threading.Thread,
        work: Coroutine[Any, Any, T],
    ) -> None:
        self._loop = loop
        self._thread = thread
        self._work = work
        self._task: asyncio.Task[Any] | None = None
        self._cancelled = False
        self.future: Future[T] = asyncio.run_coroutine_threadsafe(self._run(), loop)

    async def _run(self) -> T:
        self._task = asyncio.current_task()
        return await self._work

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
        if threading.current_thread() is self._thread:
            self._work.close()  # It cannot have started, since this thread is the one to run it.
            message = "an `async` handler cannot block on its own Runtime, which it would stall"
            help = "Await `run_async`, or make the handler a plain function."
            raise ToubaError("ArgumentsInvalid", message, help=help)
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
    """Starts with its first job, so that a server may make one and then fork its workers."""

    def __init__(self) -> None:
        self._thread = threading.Thread()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._process = 0
        self._jobs: set[Job[Any]] = set()
        self._changing = threading.RLock()
        self._is_closed = False

    def submit(self, work: Coroutine[Any, Any, T]) -> Job[T]:
        with self._changing:
            if refusal := self._refusal():
                work.close()
                raise refusal
            loop = self._loop or self._start()
            job = Job(loop, self._thread, work)
            self._jobs.add(job)
        job.future.add_done_callback(lambda _: self._jobs.discard(job))
        return job

    def close(self, last: Coroutine[Any, Any, None]) -> None:
        """Cancel what still runs, do `last`, and stop."""
        with self._changing:
            loop = None if self._refusal() else self._loop
            self._is_closed = True
            jobs = list(self._jobs)
        if loop is None:  # Nothing ever ran, or what did belongs to the process that forked.
            last.close()
            return
        for job in jobs:
            job.cancel()

        async def finish() -> None:
            await asyncio.gather(
                *(asyncio.wrap_future(job.future) for job in jobs), return_exceptions=True
            )
            await last

        closing = Job(loop, self._thread, finish())
        closing.future.add_done_callback(lambda _: loop.call_soon_threadsafe(loop.stop))
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _refusal(self) -> ToubaError | None:
        if self._is_closed:
            return ToubaError("ArgumentsInvalid", "this Runtime is closed")
        if self._loop and self._process != os.getpid():
            message = "this Runtime was in use before the process forked"
            return ToubaError("ArgumentsInvalid", message, help="Make one in each process.")
        return None

    def _start(self) -> asyncio.AbstractEventLoop:
        loop = HandlerLoop()
        loop.set_exception_handler(_report_stray_error)
        self._thread = threading.Thread(target=_serve, args=(loop,), name="touba", daemon=True)
        self._thread.start()
        self._loop, self._process = loop, os.getpid()
        return loop


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # A task that a handler left behind may call sys.exit, which must not end other runs.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
            break
    loop.close()


def _report_stray_error(_: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """asyncio's own report would print the exception's text, which may hold data."""
    if error := context.get("exception"):
        what = type(error).__name__
        logging.getLogger("touba").warning("A task that nothing awaited raised %s.", what)
