"""The `worker` kind: long-lived processes that answer one line with one line."""

import asyncio
from collections.abc import Mapping
from time import monotonic

import orjson

from touba.guard.verdicts import Permit
from touba.handlers.child import Child
from touba.handlers.faults import timed_out, too_large
from touba.handlers.launching import Launcher
from touba.host.handler_specs import WorkerSpec
from touba.runtime.ports import HandlerFault, KeepLocksUntil
from touba.sdk._serving import REPLIES_BEGIN

MAX_WORKERS = 16
PROBATION_CALLS = 8
"""How many of a worker's first calls wait to see it reading. That costs a millisecond each."""

_POLL_SECONDS = 0.001
_QUICK_SECONDS = 0.0003
_ADVICE = "A worker reads one line, then writes and flushes one line."


class _Unfit(Exception):
    """A worker died or spoke out of turn before it had read the request, so another may try."""


class _Worker:
    def __init__(self, child: Child, secrets: Mapping[str, str]) -> None:
        self.child = child
        self.secrets = secrets
        self.calls = 0
        self._is_quick = False

    async def exchange(self, permit: Permit) -> bytes | None:
        """The line that answers the request, or None if the worker ended without one."""
        child = self.child
        deadline = asyncio.get_running_loop().time() + permit.binding.timeout_ms / 1000
        child.max_output_bytes = permit.max_reply_bytes + len(REPLIES_BEGIN)
        request = permit.line
        if self.calls < PROBATION_CALLS:
            # Replies carry no id. But whatever a worker wrote before it read this request's
            # first byte is in the pipe by then, and is not the answer.
            child.send(request[:1])
            request = request[1:]
            await self._until_reading(permit, deadline)
        child.poll_output()
        if self.calls == 0:
            self._refuse_noise(permit)
        elif child.output.strip() or child.ended.done() or self.secrets != permit.secrets:
            raise _Unfit
        child.output.clear()
        child.send(request)
        sent_at = monotonic()
        if self._is_quick:  # Its last reply came sooner than is worth a trip round the loop.
            child.poll_output(milliseconds=1)
        line = await self._read_line(permit, deadline)
        self._is_quick = monotonic() - sent_at < _QUICK_SECONDS
        if self.calls and child.unread_bytes() >= len(request):
            raise _Unfit
        self.calls += 1
        return line

    async def _until_reading(self, permit: Permit, deadline: float) -> None:
        child, clock = self.child, asyncio.get_running_loop().time
        started = clock()
        while child.unread_bytes() and not child.ended.done():
            if len(child.output) > child.max_output_bytes:
                return
            if (now := clock()) >= deadline:
                raise timed_out(permit, _ADVICE)
            await child.changes_before(now + _POLL_SECONDS + (now - started) / 20)
        while child.read_output():
            pass

    def _refuse_noise(self, permit: Permit) -> None:
        child = self.child
        if len(child.output) > child.max_output_bytes:
            raise too_large(permit)
        if child.output.rpartition(REPLIES_BEGIN)[2].strip() and not child.ended.done():
            raise HandlerFault(
                "ToolHandlerInvalidJson",
                "the worker wrote to stdout before it had a request",
                help="Log to stderr, or use a Touba SDK, which lets a handler print.",
            )

    async def _read_line(self, permit: Permit, deadline: float) -> bytes | None:
        child, output, searched = self.child, self.child.output, 0
        while not (size := output.find(b"\n", searched) + 1):
            searched = len(output)
            if searched > permit.max_reply_bytes:
                raise too_large(permit)
            if child.ended.done():
                return bytes(output) if output and child.ended.result() == 0 else None
            if not await child.changes_before(deadline):
                raise timed_out(permit, _ADVICE)
        if size > permit.max_reply_bytes:
            raise too_large(permit)
        line = bytes(output[:size])
        del output[:size]
        return line


class WorkerHandler:
    def __init__(self, spec: WorkerSpec, launcher: Launcher) -> None:
        self._spec = spec
        self._launcher = launcher
        self._slots = asyncio.Semaphore(MAX_WORKERS)
        self._idle: list[_Worker] = []

    async def call(self, permit: Permit, keep_locks_until: KeepLocksUntil) -> bytes:
        async with self._slots:
            while self._idle:
                try:
                    return await self._ask(self._idle.pop(), permit, keep_locks_until)
                except _Unfit:
                    continue
            worker = _Worker(self._launcher.start(self._spec, permit.secrets), permit.secrets)
            return await self._ask(worker, permit, keep_locks_until)

    async def _ask(self, worker: _Worker, permit: Permit, keep_locks: KeepLocksUntil) -> bytes:
        reusable = False
        try:
            line = await worker.exchange(permit)
            if line is None:
                raise self._launcher.exit_fault(self._spec, worker.child)
            # After any other line, the real reply may still be coming.
            reusable = _is_reply(line) and not worker.child.output.strip()
            return line
        finally:
            if reusable:
                self._idle.append(worker)
            else:
                await worker.child.stop(keep_locks)

    async def close(self) -> None:
        idle, self._idle = self._idle, []
        await asyncio.gather(*(worker.child.dismiss() for worker in idle))


def _is_reply(line: bytes) -> bool:
    try:
        reply = orjson.loads(line)
    except orjson.JSONDecodeError:
        return False
    return type(reply) is dict and (
        reply.get("ok") is False or (reply.get("ok") is True and "value" in reply)
    )
