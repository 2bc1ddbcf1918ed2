"""The `worker` kind: long-lived processes that answer one line with one line."""

import asyncio
from collections.abc import Mapping
from time import monotonic
from typing import Any

import orjson

from touba.dispatch.ports import HandlerFault, KeepLocksUntil
from touba.guard.verdicts import Permit
from touba.handlers.faults import timed_out, too_large
from touba.handlers.launching import Launched, Launcher
from touba.host.handler_specs import WorkerSpec
from touba.sdk._serving import REPLIES_BEGIN

MAX_WORKERS = 16

_POLL_SECONDS = 0.001
_TURNS_BEFORE_TIMER = 64  # Waking an idle core of a virtual machine can take half a millisecond.
_ADVICE = "A worker reads one line, then writes and flushes one line."


class _Unfit(Exception):
    """A worker is of no more use, and has not read the request, so another may try."""


class _Worker:
    def __init__(self, child: Launched, secrets: Mapping[str, str]) -> None:
        self.child = child
        self.is_reusable = False
        self._secrets = secrets
        self._is_new = True
        self._uses_sdk = False

    async def exchange(self, permit: Permit) -> bytes | None:
        """The line that answers the request, or None if the worker ended without one."""
        child, request = self.child, permit.line
        deadline = monotonic() + permit.binding.timeout_ms / 1000
        child.max_output_bytes = permit.max_reply_bytes + len(REPLIES_BEGIN)
        self.is_reusable = False
        if not self._is_new and child.view and not child.view.is_current():
            raise _Unfit
        if not self._uses_sdk:  # An SDK keeps stdout to itself, and writes one line a call.
            # A reply need carry no id. But whatever a worker wrote before it read this request's
            # first byte is in the pipe by then, and is not the answer.
            child.send(request[:1])
            request = request[1:]
            await self._until_reading(permit, deadline)
        child.read_output()
        if self._is_new:
            self._refuse_noise(permit)
            self._uses_sdk = REPLIES_BEGIN in child.output
        elif child.output.strip() or child.ended.done() or self._secrets != permit.secrets:
            raise _Unfit
        child.output.clear()
        child.stderr_tail = child.stderr_tail if self._is_new else b""
        child.send(request)
        line = await self._read_answer(permit, deadline)
        if not self._is_new and child.unread_bytes() >= len(request):
            self.is_reusable = False
            raise _Unfit
        self._is_new = False
        return line

    async def _until_reading(self, permit: Permit, deadline: float) -> None:
        """No event says that a pipe has been read, and an idle worker is quicker than any timer."""
        child, started = self.child, monotonic()
        for _ in range(_TURNS_BEFORE_TIMER):
            await asyncio.sleep(0)
            if not child.unread_bytes():
                return
        while child.unread_bytes() and not child.ended.done():
            if len(child.output) > child.max_output_bytes:
                return
            if not self._is_new and child.output.strip():
                raise _Unfit
            if (now := monotonic()) >= deadline:
                raise timed_out(permit, _ADVICE)
            await child.changes_before(now + _POLL_SECONDS + (now - started) / 20)
        while child.read_output():
            pass

    async def _read_answer(self, permit: Permit, deadline: float) -> bytes | None:
        """Passes over replies that name another call."""
        call_id, is_in_step = permit.request.get("call_id"), True
        while line := await self._read_line(permit, deadline):
            reply = _reply_in(line)
            if reply is None:  # The real reply may still be coming, so this worker is finished.
                break
            if reply.get("call_id") in (None, call_id):
                self.is_reusable = is_in_step and not self.child.output.strip()
                return line
            is_in_step = False
        return line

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
        self.slots = asyncio.Semaphore(MAX_WORKERS)
        self._idle: list[_Worker] = []
        launcher.room.spares.append(lambda: self._idle.pop(0).child if self._idle else None)

    async def call(self, permit: Permit, keep_locks_until: KeepLocksUntil) -> bytes:
        room = self._launcher.room
        while True:
            if room.has_queue or not self._idle:
                await room.wait(unless=lambda: bool(self._idle))
            with room:
                if self._idle:
                    worker = self._idle.pop()
                else:
                    worker = _Worker(await self._start(permit), permit.secrets)
                try:
                    return await self._ask(worker, permit, keep_locks_until)
                except _Unfit:
                    continue

    async def _start(self, permit: Permit) -> Launched:
        confinement = self._launcher.confinement(permit.tool)
        return self._launcher.start(self._spec, permit.secrets, confinement)

    def _reply(self, line: bytes, child: Launched, permit: Permit) -> bytes:
        child.raise_if_denied(line)
        return line

    async def _ask(self, worker: _Worker, permit: Permit, keep_locks: KeepLocksUntil) -> bytes:
        try:
            line = await worker.exchange(permit)
            if line is None:
                raise self._launcher.exit_fault(self._spec, worker.child)
            return self._reply(line, worker.child, permit)
        finally:
            if worker.is_reusable:
                self._idle.append(worker)
            else:
                await worker.child.stop(keep_locks)

    async def close(self) -> None:
        idle, self._idle = self._idle, []
        await asyncio.gather(*(worker.child.dismiss() for worker in idle))


def _reply_in(line: bytes) -> dict[str, Any] | None:
    try:
        reply = orjson.loads(line)
    except orjson.JSONDecodeError:
        return None
    ok = reply.get("ok") if type(reply) is dict else None
    return reply if ok is False or (ok is True and "value" in reply) else None
