"""The `python` and `supplied` kinds: a function in this process. They isolate nothing."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import Context, copy_context
from functools import partial
from time import monotonic
from typing import Any, Literal

from touba.dispatch.ports import HandlerFault, KeepLocksUntil
from touba.dispatch.threads import MAX_HUNG, MAX_THREADS, DaemonThreads, NoThread
from touba.dispatch.timeouts import Timeouts, wake
from touba.guard.verdicts import Permit
from touba.handlers.async_calls import AsyncCall, if_still_running
from touba.handlers.faults import handler_fault, timed_out, too_large
from touba.handlers.functions.calling import Fault, ToolFunction, not_started
from touba.handlers.functions.loading import MIN_IMPORT_SECONDS, slow_import

_TIDY_SECONDS = 1


class _Slots(asyncio.Semaphore):
    """Calls queue before the function is loaded, and so before it is known to need no threads."""

    _is_lifted = False

    async def acquire(self) -> Literal[True]:
        await super().acquire()
        if self._is_lifted:
            self.release()
        return True

    def lift(self) -> None:
        self._is_lifted = True
        for _ in range(MAX_THREADS):
            self.release()


class PythonHandler:
    """`load` runs on a thread, before the first call and again after each time that it fails."""

    def __init__(self, name: str, load: Callable[[], ToolFunction | Fault]) -> None:
        self.slots: _Slots | None = _Slots(MAX_THREADS)
        self._name = name
        self._load = load
        self._function: ToolFunction | None = None
        self._loading: asyncio.Task[ToolFunction | Fault] | None = None
        self._threads = DaemonThreads()
        self._timeouts = Timeouts(wake)
        self._unawaited: set[asyncio.Task[Any]] = set()
        self._hung_tasks: set[asyncio.Task[Any]] = set()

    async def call(self, permit: Permit, keep_locks_until: KeepLocksUntil) -> bytes:
        if self._threads.are_exhausted or len(self._hung_tasks) >= MAX_HUNG:
            raise self._hung()
        function = self._function or await self._loaded(permit)
        way = self._in_task if function.is_async else self._on_thread
        outcome = await way(function, permit, permit.binding.timeout_ms / 1000, keep_locks_until)
        if outcome is None:
            raise timed_out(permit)
        if not isinstance(outcome, bytes):
            raise handler_fault(outcome)
        if len(outcome) > permit.max_reply_bytes:
            raise too_large(permit)
        return outcome

    async def close(self) -> None:
        self._threads.close()
        self._timeouts.close()
        for task in self._unawaited:
            if not task.cancelling():
                task.cancel()
        if self._unawaited:
            await asyncio.wait(self._unawaited, timeout=_TIDY_SECONDS)

    async def _loaded(self, permit: Permit) -> ToolFunction:
        if self._loading is None or self._loading.done():
            seconds = max(MIN_IMPORT_SECONDS, permit.binding.timeout_ms / 1000)
            _hold(self._unawaited, loading := asyncio.create_task(self._import(seconds)))
            self._loading = loading
        loaded = await asyncio.shield(self._loading)
        if isinstance(loaded, Fault):
            raise handler_fault(loaded)
        self._function = loaded
        return loaded

    async def _import(self, seconds: float) -> ToolFunction | Fault:
        try:
            return await asyncio.wait_for(self._threads.call(self._load), seconds)
        except NoThread as why:
            return _no_thread(why)
        except TimeoutError:
            return slow_import(self._name, seconds)

    async def _on_thread(
        self, function: ToolFunction, permit: Permit, seconds: float, keep_locks: KeepLocksUntil
    ) -> bytes | Fault | None:
        context = copy_context()
        work = partial(context.run, function.start, permit.request, permit.line, permit.secrets)
        try:
            running = await self._threads.start(work)
        except NoThread as why:
            if self._threads.are_exhausted:
                raise self._hung() from None
            return _no_thread(why)
        deadline = monotonic() + seconds
        self._timeouts.watch(running.waiter, deadline)
        try:
            await running.waiter
        finally:
            self._timeouts.forget(running.waiter)
            if not running.ended.done():  # A thread cannot be interrupted.
                keep_locks(running.ended)
                give_up = partial(self._threads.give_up_on, running)
                if_still_running(deadline, running.ended, give_up)
        outcome = running.ended.result() if running.ended.done() else None
        if outcome is None or isinstance(outcome, (bytes, Fault)):
            return outcome
        # A plain decorator around an async function hands back its coroutine.
        left = deadline - monotonic()
        return await self._in_task(function, permit, left, keep_locks, outcome, context)

    async def _in_task(
        self,
        function: ToolFunction,
        permit: Permit,
        seconds: float,
        keep_locks: KeepLocksUntil,
        begun: Awaitable[Any] | None = None,
        context: Context | None = None,
    ) -> bytes | Fault | None:
        """A task of its own keeps its context variables apart, and may ignore a cancellation."""
        if self.slots:
            self.slots.lift()
            self.slots = None
        call = AsyncCall(function, permit, self._threads)
        task = call.loop.create_task(call.run(self._timeouts, seconds, begun), context=context)
        try:
            await call.waiter
        finally:
            self._timeouts.forget(call.waiter)
            if not task.done():
                task.cancel()
                _hold(self._unawaited, task)
                if_still_running(call.deadline, task, partial(_hold, self._hung_tasks, task))
            if not task.done() or call.has_abandoned_a_thread:
                keep_locks(call.when_stopped(task))
        return call.outcome

    def _hung(self) -> HandlerFault:
        return HandlerFault(
            "ToolHandlerHung",
            f"{MAX_HUNG} calls of `{self._name}` are past their timeout and still running",
            help="Give what it waits for a timeout of its own, or run it in a worker, which can be "
            'killed: {"kind": "worker", "function": ...}.',
            started=False,
        )


def _hold(tasks: set[asyncio.Task[Any]], task: asyncio.Task[Any]) -> None:
    """Keep the task in the set until it ends."""
    tasks.add(task)
    task.add_done_callback(tasks.discard)


def _no_thread(why: NoThread) -> Fault:
    help = "Lower `max_concurrency`, or raise this process's limits on memory and threads."
    return not_started(str(why), help)
