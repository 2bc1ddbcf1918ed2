"""An event loop on a thread of its own, so that any thread or loop can share one Runtime."""

import asyncio
import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

from touba.diagnostics import ToubaError
from touba.dispatch.threads import HandlerLoop
from touba.dispatch.timeouts import wake

T = TypeVar("T")


class _Mailbox:
    """Calls for a loop, from other threads. A burst of them wakes it once.

    Each wake-up is a system call that hands over the GIL, which costs as much as a tool call does.
    """

    def __init__(self) -> None:
        self._calls: deque[Callable[[], object]] = deque()
        self._is_due = False

    def post(self, loop: asyncio.AbstractEventLoop, call: Callable[[], object]) -> None:
        self._calls.append(call)
        if not self._is_due:
            self._is_due = True
            try:
                loop.call_soon_threadsafe(self._deliver)
            except BaseException:  # Such as Ctrl-C, after which the next call must still wake it.
                self._is_due = False
                raise

    def _deliver(self) -> None:
        self._is_due = False  # First, so that a call which comes meanwhile is not left behind.
        while self._calls:
            self._calls.popleft()()


_mailboxes: WeakKeyDictionary[asyncio.AbstractEventLoop, _Mailbox] = WeakKeyDictionary()


def _post(loop: asyncio.AbstractEventLoop, call: Callable[[], object]) -> None:
    (_mailboxes.get(loop) or _mailboxes.setdefault(loop, _Mailbox())).post(loop, call)


class Job(Generic[T]):
    """Work on the background loop, for one waiter. Cancelling it lets it finish its clean-up.

    `run_coroutine_threadsafe` would report a cancellation before that clean-up, and its chain of
    futures costs as much as a short run does.
    """

    _result: T

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        thread: threading.Thread,
        work: Coroutine[Any, Any, T],
        on_done: Callable[["Job[T]"], None],
    ) -> None:
        self.task: asyncio.Task[None] | None = None
        """From its first step on."""
        self._loop = loop
        self._thread = thread
        self._work = work
        self._on_done = on_done
        self._error: BaseException | None = None
        self._is_cancelled = self._is_done = False
        self._until_done = threading.Lock()
        self._until_done.acquire()
        self._waiter: asyncio.Future[None] | None = None

    def start(self) -> None:
        _post(self._loop, partial(self._loop.create_task, self._run(), context=copy_context()))

    def cancel(self, reason: str = "cancelled") -> None:
        """From any thread, or a signal handler. Only the first call counts."""
        if not (self._is_cancelled or self._is_done):
            self._is_cancelled = True
            self._loop.call_soon_threadsafe(self._cancel_once_started, reason)

    def wait(self) -> T:
        if threading.current_thread() is self._thread:
            self._work.close()  # It cannot have started, since this thread is the one to run it.
            message = "an `async` handler cannot block on its own Runtime, which it would stall"
            help = "Await `run_async`, or make the handler a plain function."
            raise ToubaError("ArgumentsInvalid", message, help=help)
        try:
            self._until_done.acquire()
        except KeyboardInterrupt:
            self.cancel()
            if not self._is_done:
                self._until_done.acquire()
            raise
        return self._outcome()

    async def wait_async(self) -> T:
        try:
            await self._done()
        except asyncio.CancelledError:
            self.cancel()
            await self._done()
            raise
        return self._outcome()

    async def _run(self) -> None:
        self.task = asyncio.current_task()
        try:
            self._result = await self._work
        except asyncio.CancelledError:  # A run gives an outcome instead.
            self._error = ToubaError("ArgumentsInvalid", "this Runtime was closed during the call")
        except BaseException as error:
            self._error = error
        self._on_done(self)
        self._is_done = True
        self._until_done.release()
        if waiter := self._waiter:
            with suppress(RuntimeError):  # Its loop has closed.
                _post(waiter.get_loop(), partial(wake, waiter))

    def _done(self) -> asyncio.Future[None]:
        # Set before the flag is read, as `_run` sets the flag before it reads this.
        waiter = self._waiter = asyncio.get_running_loop().create_future()
        if self._is_done:
            wake(waiter)
        return waiter

    def _outcome(self) -> T:
        if self._error:
            raise self._error
        return self._result

    def _cancel_once_started(self, reason: str) -> None:
        if self.task is None:
            self._loop.call_soon(self._cancel_once_started, reason)
        else:
            self.task.cancel(reason)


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
            job = Job(loop, self._thread, work, self._jobs.discard)
            self._jobs.add(job)
            job.start()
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
            await asyncio.gather(*(job.task for job in jobs if job.task))
            await last

        Job(loop, self._thread, finish(), lambda _: loop.stop()).start()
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
