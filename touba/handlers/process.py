"""The `process` kind: one process for each call."""

import asyncio
from time import monotonic

from touba.dispatch.ports import KeepLocksUntil
from touba.guard.verdicts import Permit
from touba.handlers.faults import timed_out, too_large
from touba.handlers.launching import Launched, Launcher
from touba.host.handler_specs import ProcessSpec
from touba.sdk._serving import REPLIES_BEGIN

MAX_PROCESSES = 64


class ProcessHandler:
    def __init__(self, spec: ProcessSpec, launcher: Launcher) -> None:
        self._spec = spec
        self._launcher = launcher
        self.slots = asyncio.Semaphore(MAX_PROCESSES)

    async def call(self, permit: Permit, keep_locks_until: KeepLocksUntil) -> bytes:
        launcher = self._launcher
        async with launcher.process_slots:
            await launcher.room.wait()
            with launcher.room:
                child = launcher.start(
                    self._spec, permit.secrets, launcher.confinement(permit.tool)
                )
                try:
                    return await self._exchange(child, permit)
                finally:
                    await child.stop(keep_locks_until)

    async def _exchange(self, child: Launched, permit: Permit) -> bytes:
        deadline = monotonic() + permit.binding.timeout_ms / 1000
        child.max_output_bytes = permit.max_reply_bytes + len(REPLIES_BEGIN)
        child.send(permit.line)
        child.end_input()
        while len(child.output) <= child.max_output_bytes and not child.ended.done():
            if not await child.changes_before(deadline):
                raise timed_out(permit)
        reply = bytes(child.output.rpartition(REPLIES_BEGIN)[2])
        if len(child.output) > child.max_output_bytes or len(reply) > permit.max_reply_bytes:
            raise too_large(permit)
        if child.ended.result() != 0:
            raise self._launcher.exit_fault(self._spec, child)
        child.raise_if_denied(reply)
        return reply

    async def close(self) -> None:
        """Nothing lives between calls."""
