"""A Temporal worker that serves every program that its host files fit."""

import asyncio
from datetime import timedelta
from typing import Any

import orjson
from temporalio.common import RawValue
from temporalio.worker import (
    HandleUpdateInput,
    Interceptor,
    UnsandboxedWorkflowRunner,
    Worker,
    WorkflowInboundInterceptor,
    WorkflowInterceptorClassInput,
)

from touba.diagnostics import ToubaError
from touba.runs.decisions import refuse_secrets
from touba.runs.temporal.activities import HEARTBEAT_SECONDS, Activities
from touba.runs.temporal.connection import Connection
from touba.runs.temporal.hosting import Hosting
from touba.runs.temporal.messages import as_application_error
from touba.runs.temporal.workflow import RunWorkflow

GRACE = timedelta(seconds=20)
# Where in each update a person's own values are.
_VALUES = {
    "begin": ("request", ("inputs", "decisions", "initiator", "run_id")),
    "decide": ("decision", ("text", "subject_ref", "roles")),
    "resolve": ("resolution", ("value", "subject_ref")),
}


async def serve(
    connection: Connection, hosting: Hosting, max_calls: int, stop: asyncio.Event
) -> None:
    worker = _worker(connection, hosting, max_calls)

    async def shut_down() -> None:
        await stop.wait()
        await worker.shutdown()

    stopping = asyncio.create_task(shut_down())
    try:
        await worker.run()
    except RuntimeError:
        message = f"the worker cannot go on polling {connection.place}"
        help = "Check that the namespace still exists and the credentials still hold."
        raise ToubaError("TemporalRefused", message, help=help) from None
    finally:
        stopping.cancel()
        await hosting.close()


def _worker(connection: Connection, hosting: Hosting, max_calls: int) -> Worker:
    return Worker(
        connection.client,
        task_queue=connection.task_queue,
        workflows=[RunWorkflow],
        activities=Activities(hosting).all(),
        # The sandbox would have to let all of Touba pass, and then it would check nothing.
        workflow_runner=UnsandboxedWorkflowRunner(),
        interceptors=[_SecretScreen(hosting)],
        max_concurrent_activities=max_calls,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        # A cancellation reaches an activity in the answer to a heartbeat.
        max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT_SECONDS),
        graceful_shutdown_timeout=GRACE,
    )


class _SecretScreen(Interceptor):
    """Refuses an update that holds one of the host's secrets, before the history records it."""

    def __init__(self, hosting: Hosting) -> None:
        self._hosting = hosting

    def workflow_interceptor_class(
        self, input: WorkflowInterceptorClassInput
    ) -> type[WorkflowInboundInterceptor]:
        hosting = self._hosting

        class Screened(WorkflowInboundInterceptor):
            def handle_update_validator(self, input: HandleUpdateInput) -> None:
                _screen(input.update, input.args[0], hosting.secret_values())
                super().handle_update_validator(input)

        return Screened


def _screen(update: str, message: RawValue, secrets: tuple[str, ...]) -> None:
    if update in _VALUES:
        part, names = _VALUES[update]
        sent = orjson.loads(message.payload.data)[part]
        try:
            what = "an input" if update == "begin" else f"the {part}"
            refuse_secrets([_values_of(sent[name]) for name in names], secrets, what)
        except ToubaError as error:
            raise as_application_error(error) from None


def _values_of(value: Any) -> Any:
    return [*value.values()] if isinstance(value, dict) else value
