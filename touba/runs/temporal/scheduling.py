"""Starting activities from the workflow, within the limits of Temporal's history."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, CancelledError

from touba.diagnostics import ToubaError
from touba.dispatch.faults import Halted
from touba.documents.files import MIB
from touba.runs.temporal.messages import CALL_LOST, MAX_MESSAGE_BYTES, as_touba_error, pack, size_of

# Temporal ends a workflow at 51,200 events or 50 MiB. Calls stop well short, to leave room for
# those in flight, and so that a worker can replay the history within a workflow task.
MAX_CALL_EVENTS = 24_000
MAX_CALL_BYTES = 40 * MIB
MAX_HISTORY_EVENTS = 40_000
MAX_HISTORY_BYTES = 46 * MIB
_MAX_BYTES_IN_FLIGHT = 3 * MIB  # One workflow task's commands must fit a 4 MiB message.
LOST_AFTER = timedelta(seconds=8)
_LONGEST_CALL = timedelta(days=30)  # The binding's own timeout ends a call, on the worker.
_ONCE = RetryPolicy(maximum_attempts=1)


class Lost(Exception):
    """An activity gave no result."""

    def __init__(self, may_have_run: bool, refusal: ToubaError | None = None) -> None:
        self.may_have_run = may_have_run
        self.refusal = refusal


class Scheduler:
    """Temporal never retries these activities: only their caller knows when that is safe."""

    def __init__(self) -> None:
        self._queue = asyncio.Lock()
        self._in_flight = 0
        self._bytes_in_flight = 0
        self.finished = 0
        self.cancel_reason: str | None = None

    def stop_if_cancelled(self) -> None:
        """An activity that ends in spite of a cancellation swallows it, so it is raised anew."""
        if self.cancel_reason:
            raise asyncio.CancelledError(self.cancel_reason)

    async def perform(
        self, name: str, message: RawValue, is_halted: Callable[[], bool] | None = None
    ) -> RawValue:
        """Raises Lost, Halted, or ToubaError if the history is full."""
        size = size_of(message)
        async with self._queue:
            if not self._has_room_for(size):
                await workflow.wait_condition(lambda: self._has_room_for(size))
        self.stop_if_cancelled()
        if is_halted and is_halted():
            raise Halted
        require_history_below(MAX_CALL_EVENTS, MAX_CALL_BYTES)
        self._in_flight += 1
        self._bytes_in_flight += size
        try:
            return await _perform_once(name, message)
        finally:
            self._in_flight -= 1
            self._bytes_in_flight -= size
            self.finished += 1

    def _has_room_for(self, size: int) -> bool:
        """Every call in flight may yet bring back the largest reply."""
        carried = self._bytes_in_flight + size
        free = MAX_HISTORY_BYTES - workflow.info().get_current_history_size() - carried
        fits = carried <= _MAX_BYTES_IN_FLIGHT and (self._in_flight + 1) * MAX_MESSAGE_BYTES <= free
        return fits or not self._in_flight


async def _perform_once(name: str, message: RawValue) -> RawValue:
    try:
        result: RawValue = await workflow.execute_activity(
            name,
            message,
            result_type=RawValue,
            start_to_close_timeout=_LONGEST_CALL,
            heartbeat_timeout=LOST_AFTER,
            retry_policy=_ONCE,
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )
    except ActivityError as error:
        if refusal := as_touba_error(error.cause):
            raise Lost(refusal.code == CALL_LOST, refusal) from None
        withdrawn = isinstance(error.cause, CancelledError) and not error.started_event_id
        raise Lost(may_have_run=not withdrawn) from None
    except asyncio.CancelledError:
        raise Lost(may_have_run=True) from None
    return result


async def rest() -> None:
    """End this workflow task, and go on in the next."""
    with suppress(Lost):
        await _perform_once("touba-give-way", pack(None))


def require_history_below(events: int, size: int) -> None:
    info = workflow.info()
    if info.get_current_history_length() > events or info.get_current_history_size() > size:
        raise history_full()


def history_full() -> ToubaError:
    message = "the run has done as much as one Temporal history can hold"
    return ToubaError("TemporalHistoryFull", message, help="Split the work among several runs.")
