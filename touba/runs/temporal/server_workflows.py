"""The small workflows by which several servers do a thing once between them.

Their histories replay through this code after an upgrade, as a run's does through its own.
"""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy, SearchAttributeKey
from temporalio.exceptions import ApplicationError

from touba.runs.temporal.messages import unpack

TICK_ACTIVITY = "touba-tick"
SETTLED_ACTIVITY = "touba-settled"
NOTICE_ACTIVITY = "touba-notice"

_SCHEDULED_AT = SearchAttributeKey.for_datetime("TemporalScheduledStartTime")
_TAKEN_PER_HISTORY = 1000
_REMEMBERED_RUNS = 200


async def _until_done(activity: str, *arguments: object, seconds: float = 30) -> None:
    await workflow.execute_activity(
        activity,
        args=arguments,
        start_to_close_timeout=timedelta(seconds=seconds),
        retry_policy=RetryPolicy(maximum_interval=timedelta(minutes=5)),
    )


@workflow.defn(name="touba-tick-v1", sandboxed=False)
class TickWorkflow:
    """A Temporal schedule starts one, and whichever server is free submits the run."""

    @workflow.run
    async def run(self, trigger_ref: str) -> None:
        info = workflow.info()
        due = info.typed_search_attributes.get(_SCHEDULED_AT) or info.start_time
        await _until_done(TICK_ACTIVITY, trigger_ref, int(due.timestamp()), seconds=15)


@workflow.defn(name="touba-settled-v1", sandboxed=False)
class SettledWorkflow:
    """A server's run starts one each time that it pauses or ends."""

    @workflow.run
    async def run(self, run_id: RawValue) -> None:
        await _until_done(SETTLED_ACTIVITY, unpack(str, run_id))


@workflow.defn(name="touba-notice-v1", sandboxed=False)
class NoticeWorkflow:
    @workflow.run
    async def run(self, run_id: str, request_id: str) -> None:
        await _until_done(NOTICE_ACTIVITY, run_id, request_id)


@workflow.defn(name="touba-quota-v1", sandboxed=False)
class QuotaWorkflow:
    """Counts one trigger's runs on one day."""

    @workflow.init
    def __init__(self, ends_at: int, used: int, latest: list[str]) -> None:
        self._used = used
        self._latest = latest
        """So that an event which is sent again, before its run exists, is counted once."""

    @workflow.run
    async def run(self, ends_at: int, used: int, latest: list[str]) -> None:
        try:
            await workflow.wait_condition(
                lambda: self._used - used >= _TAKEN_PER_HISTORY,
                timeout=max(ends_at - workflow.time(), 1),
            )
        except TimeoutError:
            return
        workflow.continue_as_new(args=[ends_at, self._used, self._latest])

    @workflow.update
    def take(self, run_id: str, limit: int) -> None:
        if run_id not in self._latest:
            self._used += 1
            self._latest = [*self._latest[1 - _REMEMBERED_RUNS :], run_id]

    @take.validator
    def check_take(self, run_id: str, limit: int) -> None:
        """A refusal here never enters the history, however many events come."""
        if self._used >= limit and run_id not in self._latest:
            raise ApplicationError("the quota is used up", type="TriggerRateLimited")


WORKFLOWS = (TickWorkflow, SettledWorkflow, NoticeWorkflow, QuotaWorkflow)
