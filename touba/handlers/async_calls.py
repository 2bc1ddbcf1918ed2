"""One call of an async function, and the threads that it hands work to."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from functools import partial
from time import monotonic
from typing import Any

from touba.dispatch.threads import DaemonThreads, Running, captured, result_of, thread_owner
from touba.guard.verdicts import Permit
from touba.handlers.functions.calling import Fault, ToolFunction


class AsyncCall(Running):
    """Cancelling the wait for a thread does not stop it, so the call has not stopped until it has.

    `awaitable` is what the function returned, if it has been called already.
    """

    __slots__ = (
        "_awaitable",
        "_function",
        "_permit",
        "_threads",
        "_work",
        "began",
        "has_abandoned_a_thread",
    )

    def __init__(
        self,
        function: ToolFunction,
        permit: Permit,
        threads: DaemonThreads,
        awaitable: Awaitable[Any] | None = None,
    ) -> None:
        super().__init__()
        self.began = monotonic()
        self.has_abandoned_a_thread = False
        self._function = function
        self._permit = permit
        self._threads = threads
        self._awaitable = awaitable
        self._work: set[asyncio.Future[Any]] = set()

    async def run(self) -> None:
        # Among thousands of branches a first turn comes late, and that wait is not the function's.
        self.began, function, permit = monotonic(), self._function, self._permit
        thread_owner.set(self)
        outcome = self._awaitable or function.start(permit.request, permit.line, permit.secrets)
        if not isinstance(outcome, (bytes, Fault)):
            outcome = await function.finish(outcome, permit.request)
        self.finish(outcome)

    def when_stopped(self, task: asyncio.Task[None]) -> asyncio.Future[None]:
        stopped: asyncio.Future[None] = task.get_loop().create_future()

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
                deadline = self.began + self._permit.binding.timeout_ms / 1000
                if_still_running(
                    deadline, running.ended, partial(self._threads.give_up_on, running)
                )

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
