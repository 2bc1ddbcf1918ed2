"""A program's schedules as Temporal's own, which wake one server however many there are."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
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

    Temporal reads a cron line otherwise: it wants both the day of the month and that of the week
    to match, skips a time that the clocks skip, and takes twice one that they repeat.
    """
    if isinstance(timetable, Interval):
        every = timedelta(seconds=timetable.seconds)
        return temporal.ScheduleSpec(intervals=[temporal.ScheduleIntervalSpec(every)])
    minutes, hours, *_ = timetable.expression.split()
    return temporal.ScheduleSpec(
        cron_expressions=[f"{minutes} {hours} * * *"],
        calendars=[_only_at(it) for it in _due_as_clocks_change(timetable)],
        time_zone_name=timetable.timezone,
    )


def _due_as_clocks_change(cron: Cron) -> Iterator[datetime]:
    zone, today = ZoneInfo(cron.timezone), int(time.time()) // DAY_SECONDS * DAY_SECONDS

    def changes(start: int, step: int, count: int) -> Iterator[int]:
        """The ends of those steps in which the zone's offset changes."""
        for end in range(start + step, start + step * count + 1, step):
            before, after = (datetime.fromtimestamp(it, zone) for it in (end - step, end))
            if before.utcoffset() != after.utcoffset():
                yield end

    for day_end in changes(today, DAY_SECONDS, _DAYS_AHEAD):
        for moment in changes(day_end - DAY_SECONDS, _QUARTER_HOUR, DAY_SECONDS // _QUARTER_HOUR):
            if cron.next_after(moment - 1) == moment:
                yield datetime.fromtimestamp(moment, zone)


def _only_at(at: datetime) -> temporal.ScheduleCalendarSpec:
    minute, hour, day, month, year = (
        [temporal.ScheduleRange(it)] for it in (at.minute, at.hour, at.day, at.month, at.year)
    )
    return temporal.ScheduleCalendarSpec(
        minute=minute, hour=hour, day_of_month=day, month=month, year=year
    )
