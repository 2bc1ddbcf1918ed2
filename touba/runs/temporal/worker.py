"""A Temporal worker that serves every program that its host files fit."""

import asyncio
from datetime import timedelta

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
from touba.runs import secrets
from touba.runs.engines import Engines
from touba.runs.temporal.activities import HEARTBEAT_SECONDS, Activities
from touba.runs.temporal.connection import Connection
from touba.runs.temporal.messages import Begin, Decide, Resolve, as_application_error, unpack
from touba.runs.temporal.workflow import RunWorkflow

GRACE = timedelta(seconds=20)


async def serve(
    connection: Connection, engines: Engines, max_calls: int, stop: asyncio.Event
) -> None:
    worker = Worker(
        connection.client,
        task_queue=connection.task_queue,
        workflows=[RunWorkflow],
        activities=Activities(engines).all(),
        # The sandbox would have to let all of Touba pass, and then it would check nothing.
        workflow_runner=UnsandboxedWorkflowRunner(),
        interceptors=[_SecretScreen(engines)],
        max_concurrent_activities=max_calls,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        # A cancellation reaches an activity in the answer to a heartbeat.
        max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT_SECONDS),
        graceful_shutdown_timeout=GRACE,
    )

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
        await engines.close()


class _SecretScreen(Interceptor):
    """Refuses an update that holds one of the host's secrets, before the history records it."""

    def __init__(self, engines: Engines) -> None:
        self._engines = engines

    def workflow_interceptor_class(
        self, input: WorkflowInterceptorClassInput
    ) -> type[WorkflowInboundInterceptor]:
        engines = self._engines

        class Screened(WorkflowInboundInterceptor):
            def handle_update_validator(self, input: HandleUpdateInput) -> None:
                _screen(input.update, input.args[0], engines.source.secret_values())
                super().handle_update_validator(input)

        return Screened


def _screen(update: str, message: RawValue, known: secrets.Secrets) -> None:
    try:
        if update == "begin":
            secrets.screen_request(unpack(Begin, message).request, known)
        elif update == "decide":
            secrets.screen_decision(unpack(Decide, message).decision, known)
        elif update == "resolve":
            secrets.screen_resolution(unpack(Resolve, message).resolution, known)
    except ToubaError as error:
        raise as_application_error(error) from None
