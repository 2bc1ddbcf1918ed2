"""When a schedule is due."""

import asyncio
import time
from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from attrs import frozen
from cronsim import CronSim, CronSimError

from touba.air.definitions import Schedule
from touba.air.schedules import SCHEDULE_HELP, cron_expression, interval_ms, schedule_fault
from touba.diagnostics import ToubaError
from touba.host.triggers import BoundTrigger

LATE_SECONDS = 60
"""A time that was missed by more than this, as while no server ran, is skipped."""
_CLOCK_CHECK_SECONDS = 10


@frozen
class Interval:
    seconds: int

    def next_after(self, moment: float) -> int:
        """Counted from the epoch, so that every server, and every restart, agrees."""
        return (int(moment) // self.seconds + 1) * self.seconds


@frozen
class Cron:
    """A fixed time of day is due once on a day when the clocks change, as in Debian's cron.

    If they skip it, it is due as soon as they have changed. If they repeat it, it is due the first
    time. A schedule with `*` for its minute or hour simply follows the clock.
    """

    expression: str
    timezone: str

    def next_after(self, moment: float) -> int | None:
        start = datetime.fromtimestamp(moment, UTC).astimezone(ZoneInfo(self.timezone))
        times = (int(it.timestamp()) for it in CronSim(self.expression, start))
        # From inside a repeated hour, cronsim offers that hour's first pass, which is over.
        return next((it for it in times if it > moment), None)


Timetable = Interval | Cron


def timetable_of(bound: BoundTrigger) -> Timetable:
    schedule = bound.trigger.event
    assert isinstance(schedule, Schedule)
    if milliseconds := interval_ms(schedule.text):
        return Interval(milliseconds // 1000)
    if expression := cron_expression(schedule.text):
        cron = Cron(expression, bound.timezone)
        with suppress(CronSimError):
            if cron.next_after(time.time()):
                return cron
    message = f"{bound.ref}: {schedule_fault(schedule.text) or 'this schedule is never due'}"
    raise ToubaError("TriggerScheduleUnsupported", message, help=SCHEDULE_HELP)


async def sleep_until(moment: float) -> None:
    """By the wall clock, which may be set, or go on while the machine is suspended."""
    while (left := moment - time.time()) > 0:
        await asyncio.sleep(min(left, _CLOCK_CHECK_SECONDS))
