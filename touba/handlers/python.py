"""The `python` kind: a function in this process. It isolates nothing."""

import asyncio
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from time import monotonic
from typing import Any, NoReturn

import orjson

from touba.dispatch.ports import HandlerFault, KeepLocksUntil
from touba.guard.verdicts import Permit
from touba.handlers.faults import cannot_start, timed_out, too_large
from touba.handlers.functions import Function, describe_exception, load_function
from touba.handlers.modules import FolderModules
from touba.handlers.threads import DaemonThreads
from touba.handlers.waiting import Running
from touba.host.handler_specs import PythonSpec
from touba.sdk import ToubaHandlerError
from touba.sdk._context import context_of
from touba.sdk._replies import failure_reply, success_reply

MAX_THREADS = 64
"""For each tool. A thread's stack takes 8 MiB of the address space, which may be capped."""
MIN_IMPORT_SECONDS = 30
"""Importing happens once and may load large libraries, so a short timeout does not bound it."""

_TIDY_SECONDS = 1
_ONLY_JSON = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_DATETIME

# Faults travel as values: nothing that a function raises may reach a task or a thread.
ReplyOrFault = bytes | HandlerFault


class PythonHandler:
    slots = None

    def __init__(self, spec: PythonSpec, modules: FolderModules) -> None:
        self._path = spec.function
        self._modules = modules
        self._function: Function | None = None
        self._loading: asyncio.Task[Function | HandlerFault] | None = None
        self._threads = DaemonThreads()
        self._thread_slots = asyncio.Semaphore(MAX_THREADS)
        self._tasks: set[asyncio.Task[Any]] = set()

    async def call(self, permit: Permit, keep_locks_until: KeepLocksUntil) -> bytes:
        function = self._function or await self._load(permit)
        if not function.is_async:
            outcome = await self._on_thread(function, permit, keep_locks_until)
        elif not function.never_suspends:
            seconds = permit.binding.timeout_ms / 1000
            outcome = await self._in_task(function, permit, seconds, keep_locks_until)
        else:
            started = monotonic()
            outcome = await self._run_async(function, permit)
            if (monotonic() - started) * 1000 > permit.binding.timeout_ms:
                raise timed_out(permit)
        if isinstance(outcome, HandlerFault):
            raise outcome
        return outcome

    async def close(self) -> None:
        self._threads.close()
        for task in self._tasks:
            if not task.cancelling():
                task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_TIDY_SECONDS)

    async def _load(self, permit: Permit) -> Function:
        if self._loading is None or self._loading.done():
            self._loading = self._watched(asyncio.create_task(self._import(permit)))
        loaded = await asyncio.shield(self._loading)
        if isinstance(loaded, HandlerFault):
            raise HandlerFault(loaded.code, loaded.message, help=loaded.help, started=False)
        return loaded

    async def _import(self, permit: Permit) -> Function | HandlerFault:
        def load() -> Function | HandlerFault:
            try:
                return load_function(self._path, permit.tool, self._modules)
            except HandlerFault as fault:
                return fault

        seconds = max(MIN_IMPORT_SECONDS, permit.binding.timeout_ms / 1000)
        try:
            running = self._start_thread(load)
        except HandlerFault as fault:
            return fault
        await running.wait(seconds)
        if not running.ended.done():
            help = "Move slow or blocking work out of the module's top level."
            return cannot_start(f"importing `{self._path}` took over {seconds:g} seconds", help)
        loaded: Function | HandlerFault = running.ended.result()
        if isinstance(loaded, Function):
            self._function = loaded
        return loaded

    async def _on_thread(
        self, function: Function, permit: Permit, keep_locks_until: KeepLocksUntil
    ) -> ReplyOrFault:
        seconds = permit.binding.timeout_ms / 1000
        # A thread that overruns gives up its slot, so that stuck ones never block the queue.
        async with self._thread_slots:
            began = monotonic()
            work = partial(copy_context().run, self._run_sync, function, permit)
            running = self._start_thread(work)
            try:
                await running.wait(seconds)
            finally:
                if not running.ended.done():  # A thread cannot be interrupted.
                    keep_locks_until(running.ended)
        if not running.ended.done():
            return timed_out(permit)
        outcome = running.ended.result()
        if isinstance(outcome, (bytes, HandlerFault)):
            return outcome
        # A plain decorator around an async function hands back its coroutine.
        rest = Function(lambda **_: outcome, (), is_async=True, never_suspends=False)
        return await self._in_task(rest, permit, began + seconds - monotonic(), keep_locks_until)

    async def _in_task(
        self, function: Function, permit: Permit, seconds: float, keep_locks_until: KeepLocksUntil
    ) -> ReplyOrFault:
        """In a task of its own, since the function may ignore a cancellation."""

        async def run() -> None:
            running.finish(await self._run_async(function, permit))

        running, deadline = Running(), monotonic() + seconds
        task = asyncio.create_task(run())
        try:
            await asyncio.sleep(0)  # A function that ends in its first turn needs no timer.
            await running.wait(deadline - monotonic())
        finally:
            if not running.ended.done():
                keep_locks_until(self._watched(task))
                task.cancel()
        return running.ended.result() if running.ended.done() else timed_out(permit)

    def _start_thread(self, work: Callable[[], Any]) -> Running:
        try:
            return self._threads.run(work)
        except RuntimeError:
            help = "Lower `max_concurrency`, or raise this process's limits on memory and threads."
            raise cannot_start("the system would not give it a thread", help) from None

    def _watched(self, task: asyncio.Task[Any]) -> asyncio.Task[Any]:
        """For a task that no call waits for, so that `close` can end it."""
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _run_async(self, function: Function, permit: Permit) -> ReplyOrFault:
        try:
            returned = await function.run(**_keywords(function, permit))
            return self._encode(success_reply(returned, "effect" in permit.request), permit)
        except GeneratorExit:
            raise
        except BaseException as error:
            return self._failure(error, permit)

    def _run_sync(self, function: Function, permit: Permit) -> Any:
        """An ReplyOrFault, or something to await for the function's result."""
        try:
            returned = function.run(**_keywords(function, permit))
            if hasattr(returned, "__await__"):
                return returned
            return self._encode(success_reply(returned, "effect" in permit.request), permit)
        except BaseException as error:
            return self._failure(error, permit)

    def _failure(self, error: BaseException, permit: Permit) -> ReplyOrFault:
        if isinstance(error, ToubaHandlerError) and hasattr(error, "details"):
            return self._encode(failure_reply(error), permit)
        message = f"`{self._path}` raised {describe_exception(error, self._modules.folder)}"
        help = (
            "The exception's text may hold data, so it is not shown. "
            "For a failure that you expect, raise `touba.sdk.ToubaHandlerError`."
        )
        if isinstance(error, NotImplementedError):
            help = "Write the body of that function."
        return HandlerFault("ToolHandlerReportedError", message, help=help)

    def _encode(self, reply: dict[str, Any], permit: Permit) -> ReplyOrFault:
        try:
            encoded = orjson.dumps(reply, _refuse_type, _ONLY_JSON)
        except orjson.JSONEncodeError as error:
            what = error.__cause__ if isinstance(error.__cause__, _NotJson) else _OTHER_NON_JSON
            return HandlerFault(
                "ToolHandlerInvalidResponse",
                f"`{self._path}` returned {what}, which is not JSON",
                help="Return only str, int, float, bool, and lists and dicts of them.",
            )
        return encoded if len(encoded) <= permit.max_reply_bytes else too_large(permit)


_OTHER_NON_JSON = "a key that is not a str, a huge int, a lone surrogate or endless nesting"


class _NotJson(TypeError):
    pass


def _refuse_type(value: object) -> NoReturn:
    raise _NotJson(f"a value of type `{type(value).__name__}`")


def _keywords(function: Function, permit: Permit) -> dict[str, Any]:
    arguments: dict[str, Any] = permit.request["arguments"]
    if not function.context_parameters:
        return arguments
    # Parsing the line again is the quickest deep copy of what calls share.
    line, tool = permit.line.decode(), permit.tool
    signature = [{"name": it.name, "type_ref": it.type} for it in tool.takes]
    context = context_of(orjson.loads(line), line, permit.secrets, signature, tool.gives)
    return arguments | dict.fromkeys(function.context_parameters, context)
