"""What a server on a state file does by the clock. On Temporal, workflows do the same."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from touba.runs.records import RunQuestion
from touba.runs.sqlite.local import LocalRuns
from touba.server.events import Events
from touba.server.faults import log_fault
from touba.server.notices import MAX_PAUSE_SECONDS, Notifier
from touba.server.runner import POLL_SECONDS, Runner
from touba.server.schedules import LATE_SECONDS, Timetable, sleep_until

FIRST_PAUSE_SECONDS = 1.0
_NOTICES_AT_ONCE = 50


async def keep_schedule(runner: Runner, events: Events, timetable: Timetable) -> None:
    due: int | None = 0
    while due := timetable.next_after(max(time.time(), due or 0)):
        await sleep_until(due)
        try:
            if time.time() - due < LATE_SECONDS and events.is_enabled():
                await runner.accept(events.scheduled(due))
        except Exception as error:
            if getattr(error, "code", "") != "TriggerRateLimited":
                log_fault(f"Starting {events.bound.ref}", error)


async def keep_notifying(runs: LocalRuns, notifier: Notifier) -> None:
    # For each notice that was not delivered: how often, and when to send it next.
    failed: dict[str, tuple[int, float]] = {}

    async def send(asked: RunQuestion) -> None:
        run_id, request = asked.run.run_id, asked.question.request
        failures, due = failed.get(request.request_id, (0, 0))
        if time.monotonic() < due:
            return
        if await notifier.send(run_id, request):
            await runs.mark_notified(run_id, request.request_id)
        else:
            due = time.monotonic() + growing_pause(failures, MAX_PAUSE_SECONDS)
            failed[request.request_id] = failures + 1, due

    async def send_all() -> None:
        found = await runs.unnotified(_NOTICES_AT_ONCE)
        for gone in failed.keys() - {it.question.request.request_id for it in found}:
            del failed[gone]
        await asyncio.gather(*map(send, found))

    await keep_polling("Sending notices", send_all)


async def keep_polling(what: str, look: Callable[[], Awaitable[None]]) -> None:
    has_failed = False
    while True:
        await asyncio.sleep(POLL_SECONDS)
        try:
            await look()
            has_failed = False
        except Exception as error:
            if not has_failed:
                log_fault(what, error)
            has_failed = True


def growing_pause(earlier_pauses: int, longest: float) -> float:
    return min(FIRST_PAUSE_SECONDS * 2.0 ** min(earlier_pauses, 20), longest)
