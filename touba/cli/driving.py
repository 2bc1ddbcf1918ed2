"""Driving a run from a command, so that a signal ends it cleanly."""

import asyncio
import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from touba.cli.backend import Connection
from touba.runs.background import Job
from touba.runs.service import RunService
from touba.runtime.outcome import RunOutcome
from touba.trace.sink import Listener

Step = Callable[[RunService, Listener | None], Coroutine[Any, Any, RunOutcome]]

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def drive(
    connection: Connection, step: Step, listener: Listener | None, timeout_ms: int | None
) -> RunOutcome:
    """Ctrl-C, SIGTERM or the timeout cancels the run. A second signal kills this process."""
    job: Job[RunOutcome] | None = None
    is_interrupted = False

    async def timed(listener: Listener | None) -> RunOutcome:
        work = step(connection.service, listener)
        task = asyncio.current_task()
        if timeout_ms is None or task is None:
            return await work
        timer = asyncio.get_running_loop().call_later(timeout_ms / 1000, task.cancel, "timeout")
        try:
            return await work
        finally:
            timer.cancel()

    def interrupt(*_: object) -> None:
        nonlocal is_interrupted
        is_interrupted = True
        if job:
            job.cancel()
        for number in heard:
            signal.signal(number, signal.SIG_DFL)

    # Under `nohup`, a hang-up stays ignored.
    hangs_up = signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
    heard = [number for number in _SIGNALS if number != signal.SIGHUP or hangs_up]
    with _with_progress(listener) as listener:
        # The handlers come first: the run's thread may reach a tool before this one goes on.
        before = {number: signal.signal(number, interrupt) for number in heard}
        try:
            job = connection.loop.submit(timed(listener))
            if is_interrupted:
                job.cancel()
            return job.wait()
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def _with_progress(listener: Listener | None) -> AbstractContextManager[Listener | None]:
    if not sys.stderr.isatty():
        return nullcontext(listener)
    from touba.cli.progress import live_progress

    return live_progress(listener)
