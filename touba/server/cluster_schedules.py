"""A program's schedules as Temporal's own, which wake one server however many there are."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import groupby
from zoneinfo import ZoneInfo

from temporalio import client as temporal
from temporalio.service import RPCError

from touba.air.refs import Ref
from touba.runs.temporal.connection import Connection
from touba.runs.temporal.server_workflows import TickWorkflow
from touba.server.refusals import DAY_SECONDS
from touba.server.runner import Schedules
from touba.server.schedules import LATE_SECONDS, Cron, Interval, Timetable

_DAYS_AHEAD = 10 * 366
_QUARTER_HOUR = 900


async def publish(connection: Connection, queue: str, schedules: Schedules) -> None:
    """`queue` is the servers' own. Its schedules that are no longer wanted are deleted."""
    client, prefix = connection.client, f"{queue}/"
    wanted = {
        prefix + it.bound.ref: _schedule(it.bound.ref, times, queue) for it, times in schedules
    }
    for name, schedule in wanted.items():
        async with connection.asking_server():
            try:
                await client.create_schedule(name, schedule)
            except temporal.ScheduleAlreadyRunningError:
                await _replace(client.get_schedule_handle(name), schedule)
    async with connection.asking_server():
        async for found in await client.list_schedules():
            if found.id.startswith(prefix) and found.id not in wanted:
                with suppress(RPCError):  # Another server was faster.
                    await client.get_schedule_handle(found.id).delete()


async def _replace(handle: temporal.ScheduleHandle, schedule: temporal.Schedule) -> None:
    def updated(now: temporal.ScheduleUpdateInput) -> temporal.ScheduleUpdate:
        schedule.state = now.description.schedule.state  # An operator may have paused it.
        return temporal.ScheduleUpdate(schedule)

    await handle.update(updated)


def _schedule(trigger: Ref, timetable: Timetable, queue: str) -> temporal.Schedule:
    late = timedelta(seconds=LATE_SECONDS)
    action = temporal.ScheduleActionStartWorkflow(
        TickWorkflow.run, trigger, id=f"{queue}/{trigger}", task_queue=queue, execution_timeout=late
    )
    policy = temporal.SchedulePolicy(temporal.ScheduleOverlapPolicy.ALLOW_ALL, catchup_window=late)
    return temporal.Schedule(action, wake_times(timetable), policy)


def wake_times(timetable: Timetable) -> temporal.ScheduleSpec:
    """Every time that is due, and some that are not, which the server then lets pass.

    They are in UTC, since Temporal reads a cron line otherwise than cron does: it wants both the
    day of the month and that of the week to match, and misses times when the clocks change.
    """
    if isinstance(timetable, Interval):
        every = timedelta(seconds=timetable.seconds)
        return temporal.ScheduleSpec(intervals=[temporal.ScheduleIntervalSpec(every)])
    offsets = _offsets(ZoneInfo(timetable.timezone))
    in_utc = {
        (it - offset) % DAY_SECONDS
        for it in _times_of_day(timetable)
        for offset in offsets.values()
    }
    # A time that the clocks skip is due at the moment when they do.
    in_utc |= {it % DAY_SECONDS for it in offsets if timetable.next_after(it - 1) == it}
    return temporal.ScheduleSpec(
        calendars=[
            temporal.ScheduleCalendarSpec(
                hour=[temporal.ScheduleRange(hour)],
                minute=[temporal.ScheduleRange(it % 3600 // 60) for it in times],
            )
            for hour, times in groupby(sorted(in_utc), lambda it: it // 3600)
        ]
    )


def _times_of_day(cron: Cron) -> Iterator[int]:
    """In seconds after midnight."""
    minutes, hours, *_ = cron.expression.split()
    daily, moment = Cron(f"{minutes} {hours} * * *", "UTC"), DAY_SECONDS - 1
    while (moment := daily.next_after(moment) or 2 * DAY_SECONDS) < 2 * DAY_SECONDS:
        yield moment - DAY_SECONDS


def _offsets(zone: ZoneInfo) -> dict[int, int]:
    """The zone's offset from UTC in seconds: today, and at each moment when it will change."""

    def offset(moment: int) -> int:
        return int(
            (datetime.fromtimestamp(moment, zone).utcoffset() or timedelta()).total_seconds()
        )

    def changes(start: int, length: int, step: int) -> Iterator[int]:
        ends = range(start + step, start + length + 1, step)
        return (it for it in ends if offset(it - step) != offset(it))

    today = int(time.time()) // DAY_SECONDS * DAY_SECONDS
    days = changes(today, _DAYS_AHEAD * DAY_SECONDS, DAY_SECONDS)
    moments = [it for end in days for it in changes(end - DAY_SECONDS, DAY_SECONDS, _QUARTER_HOUR)]
    return {it: offset(it) for it in (today, *moments)}
