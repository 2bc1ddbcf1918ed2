"""One call of an async function, and the threads that it hands work to."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from functools import partial
from time import monotonic
from typing import Any

from touba.dispatch.threads import DaemonThreads, captured, result_of, thread_owner
from touba.dispatch.timeouts import Timeouts, wake
from touba.guard.verdicts import Permit
from touba.handlers.functions.calling import Fault, ToolFunction


class AsyncCall:
    """A thread outlasts a cancelled wait for it, and the call has not stopped until it has."""

    def __init__(self, function: ToolFunction, permit: Permit, threads: DaemonThreads) -> None:
        self.loop = asyncio.get_running_loop()
        self.waiter: asyncio.Future[None] = self.loop.create_future()
        self.outcome: bytes | Fault | None = None
        self.deadline = 0.0
        self.has_abandoned_a_thread = False
        self._has_waited = False
        self._function = function
        self._permit = permit
        self._threads = threads
        self._work: set[asyncio.Future[Any]] = set()

    async def run(
        self, timeouts: Timeouts[asyncio.Future[Any]], seconds: float, begun: Awaitable[Any] | None
    ) -> None:
        """`begun` is what the function returned, if it has been called already."""
        # Among thousands of branches a first turn comes late, and that wait is not the function's.
        self.deadline, function, permit = monotonic() + seconds, self._function, self._permit
        timeouts.watch(self.waiter, self.deadline)
        self.loop.call_soon(self._note_waited)
        thread_owner.set(self)
        reply = begun or function.start(permit.request, permit.line, permit.secrets)
        if not isinstance(reply, (bytes, Fault)):
            reply = await function.finish(reply, permit.request)
        # One that never waited kept the timer from ringing. Another may be late by a busy loop.
        if self._has_waited or monotonic() <= self.deadline:
            self.outcome = reply
        wake(self.waiter)

    def when_stopped(self, task: asyncio.Task[None]) -> asyncio.Future[None]:
        stopped: asyncio.Future[None] = self.loop.create_future()

        def look(_: object) -> None:
            if unfinished := next((it for it in (task, *self._work) if not it.done()), None):
                unfinished.add_done_callback(look)
            elif not stopped.done():
                stopped.set_result(None)

        look(None)
        return stopped

    def run_in_executor(
        self, executor: Executor | None, work: Callable[[], Any]
    ) -> asyncio.Future[Any]:
        if executor is None:
            return asyncio.create_task(self._on_own_thread(work))
        job = executor.submit(work)
        self._watch(asyncio.wrap_future(job))
        waiting = asyncio.wrap_future(job)
        waiting.add_done_callback(lambda _: self._note_abandoned(not job.done()))
        return waiting

    async def _on_own_thread(self, work: Callable[[], Any]) -> Any:
        running = await self._threads.start(captured(work))
        self._watch(running.ended)
        try:
            return await result_of(running)
        finally:
            if not running.ended.done():
                self._note_abandoned(True)
                give_up = partial(self._threads.give_up_on, running)
                if_still_running(self.deadline, running.ended, give_up)

    def _note_waited(self) -> None:
        self._has_waited = True

    def _note_abandoned(self, is_abandoned: bool) -> None:
        self.has_abandoned_a_thread |= is_abandoned

    def _watch(self, work: asyncio.Future[Any]) -> None:
        def forget(_: object) -> None:
            self._work.discard(work)
            if not work.cancelled():
                work.exception()  # Or asyncio would log it, with its text.

        self._work.add(work)
        work.add_done_callback(forget)


def if_still_running(deadline: float, work: asyncio.Future[Any], act: Callable[[], object]) -> None:
    """Act once `monotonic()` is past the deadline, unless the work has ended by then."""
    timer = work.get_loop().call_later(deadline - monotonic(), lambda: work.done() or act())
    work.add_done_callback(lambda _: timer.cancel())
