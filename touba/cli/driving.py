"""Driving a run from a command, so that a signal ends it cleanly."""

import asyncio
import signal
import sys
from collections.abc import Coroutine
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

from touba.runs.background import BackgroundLoop
from touba.trace.events import Event

T = TypeVar("T")

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def drive(
    loop: BackgroundLoop,
    work: Coroutine[Any, Any, T],
    events: list[Event],
    timeout_ms: int | None = None,
) -> T:
    """Ctrl-C, SIGTERM or the timeout cancels the work. A second signal kills this process."""

    async def timed() -> T:
        task = asyncio.current_task()
        if timeout_ms is None or task is None:
            return await work
        timer = asyncio.get_running_loop().call_later(timeout_ms / 1000, task.cancel, "timeout")
        try:
            return await work
        finally:
            timer.cancel()

    def interrupt(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        job.cancel()

    job = loop.submit(timed())
    # Under `nohup`, a hang-up stays ignored.
    hangs_up = signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
    heard = (number for number in _SIGNALS if number != signal.SIGHUP or hangs_up)
    before = {number: signal.signal(number, interrupt) for number in heard}
    try:
        with _progress(events):
            return job.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _progress(events: list[Event]) -> AbstractContextManager[object]:
    if not sys.stderr.isatty():
        return nullcontext()
    from touba.cli.progress import live_progress

    return live_progress(events)
