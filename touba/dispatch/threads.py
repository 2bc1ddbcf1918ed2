"""Threads for users' functions, which may never return.

The standard executor would let such functions starve every other, and would wait for them at exit.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, Protocol, TypeVar, TypeVarTuple

from touba.dispatch.timeouts import wake

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

MAX_THREADS = 64
"""For each function. A thread's stack takes 8 MiB of the address space, which may be capped."""
MAX_HUNG = 64
"""With this many calls of one function still running past their time, it gets no more."""


class NoThread(RuntimeError):
    """The work did not start. The text says why, and holds no data."""


class Running:
    """Work on a thread, which may outlast whoever waits for it."""

    __slots__ = ("ended", "waiter")

    def __init__(self) -> None:
        loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[Any] = loop.create_future()
        self.waiter: asyncio.Future[None] = loop.create_future()
        """Finishes with `ended`. Unlike that, it may be cancelled, or finished early."""

    def finish(self, result: Any) -> None:
        self.ended.set_result(result)
        wake(self.waiter)


_Inbox = SimpleQueue[tuple[Callable[[], Any], Running] | None]


class DaemonThreads:
    """The threads of one function: at most `MAX_THREADS` at work, and further work queues."""

    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(MAX_THREADS)
        self._idle: list[_Inbox] = []
        self._hung: set[Running] = set()
        self._is_closed = False

    @property
    def are_exhausted(self) -> bool:
        return len(self._hung) >= MAX_HUNG

    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """As `asyncio.to_thread`. A call that is cancelled counts as hung until it returns."""
        running = await self.start(captured(function, *arguments))
        try:
            result: T = await result_of(running)
            return result
        finally:
            self.give_up_on(running)

    async def start(self, work: Callable[[], Any]) -> Running:
        """Start work that never raises, once it is its turn. Raises NoThread."""
        await self._slots.acquire()
        try:
            if self.are_exhausted:
                raise NoThread(f"{MAX_HUNG} earlier calls are past their time and still running")
            inbox = self._idle.pop() if self._idle else self._new_thread()
        except NoThread:
            self._slots.release()
            raise
        inbox.put((work, running := Running()))
        return running

    def give_up_on(self, running: Running) -> None:
        """Count unfinished work as hung, so that it no longer holds up the queue."""
        if not running.ended.done() and running not in self._hung:
            self._hung.add(running)
            self._slots.release()

    def close(self) -> None:
        """Each thread ends when its work does."""
        self._is_closed = True
        while self._idle:
            self._idle.pop().put(None)

    def _new_thread(self) -> _Inbox:
        inbox: _Inbox = SimpleQueue()
        thread = threading.Thread(target=self._serve, args=(inbox,), name="touba-call", daemon=True)
        try:
            thread.start()
        except RuntimeError:
            raise NoThread("the system would not give it a thread") from None
        return inbox

    def _serve(self, inbox: _Inbox) -> None:
        with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            for work, running in iter(inbox.get, None):
                running.ended.get_loop().call_soon_threadsafe(self._finish, inbox, running, work())
                del work, running  # An idle thread must not keep its last call's values.
                if self._is_closed:
                    return

    def _finish(self, inbox: _Inbox, running: Running, result: Any) -> None:
        if running in self._hung:
            self._hung.remove(running)
        else:
            self._slots.release()
        if self._is_closed:
            inbox.put(None)
        else:
            self._idle.append(inbox)
        running.finish(result)


def captured(function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    """Work for `DaemonThreads.start`, in a copy of this context. `result_of` gives its outcome."""
    context = copy_context()

    def work() -> tuple[Any, BaseException | None]:
        try:
            return context.run(function, *arguments), None
        except BaseException as error:
            return None, error

    return work


async def result_of(running: Running) -> Any:
    await running.waiter
    result, error = running.ended.result()
    if error is not None:
        raise error
    return result


class ThreadOwner(Protocol):
    loop: asyncio.AbstractEventLoop

    def run_in_executor(
        self, executor: Executor | None, work: Callable[[], Any]
    ) -> asyncio.Future[Any]: ...


thread_owner: ContextVar[ThreadOwner | None] = ContextVar("thread_owner", default=None)
"""Set by a handler's task, to take over the work that its code hands to threads."""


class HandlerLoop(asyncio.SelectorEventLoop):
    """The loop for handlers. Cancelling `to_thread` does not stop the thread, and only here can a
    call learn that it has one."""

    def run_in_executor(
        self, executor: Executor | None, func: Callable[[*Ts], T], *args: *Ts
    ) -> asyncio.Future[T]:
        # A handler may start a run on another Runtime, whose loop then inherits its context.
        if (owner := thread_owner.get()) and owner.loop is self:
            return owner.run_in_executor(executor, partial(func, *args))
        return super().run_in_executor(executor, func, *args)
