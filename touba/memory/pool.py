"""The store as a handler. Its transactions run on threads, so that the event loop never waits."""

import asyncio
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from touba.air.definitions import Memory, Program, Tool
from touba.air.refs import Ref, name_of
from touba.diagnostics import ToubaError
from touba.dispatch.ports import Handler, HandlerFault, KeepLocksUntil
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


class _Threads:
    """Those that read one database, or those that write it. Each has a connection of its own."""

    def __init__(self, database: Database, *, writes: bool) -> None:
        most = database.most_writers if writes else _MOST_READERS
        self.database = database
        self.writes = writes
        self.slots = asyncio.Semaphore(most * _CALLS_PER_THREAD)
        self._executor = ThreadPoolExecutor(most, "touba-store")
        self._connections: dict[int, Connection] = {}

    def start(self, work: Callable[[Connection], bytes], attempt: Attempt) -> asyncio.Future[bytes]:
        return asyncio.get_running_loop().run_in_executor(self._executor, self._run, work, attempt)

    def close(self) -> None:
        self._executor.shutdown()
        for connection in self._connections.values():
            connection.close()

    def _run(self, work: Callable[[Connection], bytes], attempt: Attempt) -> bytes:
        thread = threading.get_ident()
        if thread not in self._connections:
            self._connections[thread] = self.database.connect()
        connection = self._connections[thread]
        return connection.transaction(partial(work, connection), attempt)


class _StoreHandler:
    def __init__(self, threads: _Threads, make_call: Callable[..., StoreCall]) -> None:
        self.slots = threads.slots
        self._threads = threads
        self._make_call = make_call

    async def call(self, permit: Permit, keep_locks_until: KeepLocksUntil) -> bytes:
        call = self._make_call(request=permit.request, max_reply_bytes=permit.max_reply_bytes)
        seconds = permit.binding.timeout_ms / 1000
        attempt = Attempt(seconds, writes=self._threads.writes)
        running = self._threads.start(call.answer, attempt)
        try:
            await asyncio.wait([running], timeout=seconds)
        finally:
            if not running.done():
                attempt.abandon()
                running.add_done_callback(lambda it: it.cancelled() or it.exception())
                if attempt.may_have_written:
                    keep_locks_until(running)
        if not running.done():
            raise HandlerFault(
                "ToolHandlerTimeout",
                f"{self._threads.database} gave no reply within {permit.binding.timeout_ms} ms",
                help="Another process may hold its lock. If it needs longer, raise `timeout_ms`.",
                started=attempt.may_have_written,
            )
        try:
            return running.result()
        except ToubaError as error:
            raise _as_fault(error, started=attempt.may_have_written) from None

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
        closing, self._threads, self._handlers = self._threads.values(), {}, {}
        for threads in closing:
            await asyncio.to_thread(threads.close)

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
