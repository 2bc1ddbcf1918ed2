"""The store as a handler. Its transactions run on threads, so that the event loop never waits."""

import asyncio
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from functools import partial
from queue import SimpleQueue

from touba.air.definitions import Memory, Program, Tool
from touba.air.refs import Ref, name_of
from touba.diagnostics import ToubaError
from touba.dispatch.ports import Handler, HandlerFault, KeepLocksUntil
from touba.dispatch.threads import Running, captured, result_of
from touba.dispatch.timeouts import Timeouts, wake
from touba.guard.verdicts import Permit
from touba.host.files import HostFiles
from touba.host.handler_specs import StoreOperation, StoreSpec
from touba.host.manifest import Binding
from touba.memory.calls import StoreCall
from touba.memory.database import Attempt, Connection, Database
from touba.memory.locations import host_secrets, locate
from touba.memory.signatures import described, misfit

_MOST_READERS = 4
_CALLS_PER_THREAD = 16
"""Calls past these wait before their dispatch, where their timeouts have not begun."""

_Work = Callable[[Connection], bytes]


class _Threads:
    """Those that read one database, or those that write it. Each has a connection of its own."""

    def __init__(self, database: Database, *, writes: bool) -> None:
        self._most = database.most_writers if writes else _MOST_READERS
        self.database = database
        self.writes = writes
        self.slots = asyncio.Semaphore(self._most * _CALLS_PER_THREAD)
        self.timeouts = Timeouts(wake)
        self._inbox: SimpleQueue[tuple[_Work, Attempt, Running] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._unfinished = 0

    def start(self, work: _Work, attempt: Attempt) -> Running:
        if len(self._threads) < min(self._unfinished + 1, self._most):
            thread = threading.Thread(target=self._serve, name="touba-store", daemon=True)
            thread.start()
            self._threads.append(thread)
        self._unfinished += 1
        self._inbox.put((work, attempt, running := Running()))
        return running

    async def close(self) -> None:
        self.timeouts.close()
        for _ in self._threads:
            self._inbox.put(None)
        for thread in self._threads:
            await asyncio.to_thread(thread.join)

    def _serve(self) -> None:
        # RuntimeError means that the loop has closed, so nobody is waiting.
        with closing(self.database.connect()) as connection, suppress(RuntimeError):
            for work, attempt, running in iter(self._inbox.get, None):
                outcome = captured(connection.transaction, partial(work, connection), attempt)()
                running.ended.get_loop().call_soon_threadsafe(self._finish, running, outcome)
                del work, running, outcome  # An idle thread must not keep its last call's values.

    def _finish(self, running: Running, outcome: object) -> None:
        self._unfinished -= 1
        running.finish(outcome)


class _StoreHandler:
    def __init__(self, threads: _Threads, make_call: Callable[..., StoreCall]) -> None:
        self.slots = threads.slots
        self._threads = threads
        self._make_call = make_call

    async def call(self, permit: Permit, keep_locks_until: KeepLocksUntil) -> bytes:
        call = self._make_call(request=permit.request, max_reply_bytes=permit.max_reply_bytes)
        attempt = Attempt(permit.binding.timeout_ms / 1000, writes=self._threads.writes)
        running = self._threads.start(call.answer, attempt)
        self._threads.timeouts.watch(running.waiter, attempt.deadline)
        try:
            await running.waiter
        finally:
            self._threads.timeouts.forget(running.waiter)
            if not running.ended.done():
                attempt.abandon()
                if attempt.may_have_written:
                    keep_locks_until(running.ended)
        if not running.ended.done():
            raise HandlerFault(
                "ToolHandlerTimeout",
                f"{self._threads.database} gave no reply within {permit.binding.timeout_ms} ms",
                help="Another process may hold its lock. If it needs longer, raise `timeout_ms`.",
                started=attempt.may_have_written,
            )
        try:
            reply: bytes = await result_of(running)
        except ToubaError as error:
            raise _as_fault(error, started=attempt.may_have_written) from None
        return reply

    async def close(self) -> None:
        """Its threads are shared, so the pool ends them."""


class StorePool:
    """The `store` handlers of one program and host."""

    def __init__(self, program: Program, host: HostFiles) -> None:
        self._program = program
        self._host = host
        self._handlers: dict[Ref, Handler] = {}
        self._threads: dict[tuple[Database, bool], _Threads] = {}

    def for_permit(self, permit: Permit) -> Handler:
        if permit.tool.ref not in self._handlers:
            self._handlers[permit.tool.ref] = self._make(permit)
        return self._handlers[permit.tool.ref]

    def check(self, tool: Tool) -> None:
        """Raises HandlerFault if the tool or its memory's resource does not fit. Opens nothing."""
        binding = self._host.binding(tool.ref)
        if binding and tool.ref not in self._handlers:
            usable = {
                handle: value
                for need in tool.memory_accesses
                for handle, value in host_secrets(need.ref, self._host, time.time()).items()
                if handle in binding.secrets
            }
            self._fit(tool, binding, usable)

    async def close(self) -> None:
        ending, self._threads, self._handlers = self._threads.values(), {}, {}
        for threads in ending:
            await threads.close()

    def _make(self, permit: Permit) -> Handler:
        operation, memory, database = self._fit(permit.tool, permit.binding, permit.secrets)
        writes = permit.tool.memory_accesses[0].access != "read"
        if (database, writes) not in self._threads:
            self._threads[database, writes] = _Threads(database, writes=writes)
        policy = permit.authorization.facts.resources[memory.ref].integrity
        make_call = partial(
            StoreCall,
            *(self._program, permit.tool, operation, memory, database),
            needs_metadata=bool(policy and policy.require_metadata),
        )
        return _StoreHandler(self._threads[database, writes], make_call)

    def _fit(
        self, tool: Tool, binding: Binding, secrets: Mapping[str, str]
    ) -> tuple[StoreOperation, Memory, Database]:
        assert isinstance(binding.handler, StoreSpec)
        operation = binding.handler.operation
        if problem := misfit(tool, operation):
            message = (
                f"tool {name_of(tool.ref)} does not fit the store's `{operation}`: it {problem}"
            )
            raise HandlerFault(
                "StoreToolInvalid", message, help=described(operation), started=False
            )
        memory = self._program.definitions[tool.memory_accesses[0].ref]
        assert isinstance(memory, Memory)
        try:
            return operation, memory, locate(memory.ref, self._host, secrets)
        except ToubaError as error:
            raise _as_fault(error, started=False) from None


def _as_fault(error: ToubaError, *, started: bool) -> HandlerFault:
    return HandlerFault(error.code, error.message, help=error.help, started=started)
