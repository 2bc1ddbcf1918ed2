"""The same runs on Temporal: one generic workflow, with an activity for each effect."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import Context
from importlib.util import find_spec
from typing import TYPE_CHECKING

from attrs import evolve

from touba.air.check import Checked
from touba.air.refs import module_of
from touba.diagnostics import ToubaError
from touba.runs.engines import Engines
from touba.runs.temporal.settings import DEFAULT_MAX_CALLS, DEFAULT_TASK_QUEUE, Settings

if TYPE_CHECKING:
    from touba.runs.temporal.service import TemporalRuns

__all__ = ["Settings", "connect", "for_application", "require_extra"]


async def connect(
    settings: Settings, *, notify: Callable[[str], None] = lambda text: None
) -> "TemporalRuns":
    """`notify` is given the workers' warnings, and the reason for any long wait."""
    require_extra()
    from touba.runs.temporal.connection import Connection
    from touba.runs.temporal.service import TemporalRuns

    return TemporalRuns(await Connection.open(settings), notify)


@asynccontextmanager
async def for_application(
    settings: Settings, deployed: Checked, engines: Engines, *, has_host: bool
) -> AsyncIterator["TemporalRuns"]:
    """An application that has a host, or models or tools as functions, is a worker too.

    With functions it has a task queue of its own, since any other worker would lack them.
    """
    if engines.has_functions:
        shared = settings.task_queue or DEFAULT_TASK_QUEUE
        settings = evolve(settings, task_queue=f"{shared}.{module_of(deployed.program.module)}")
    service = await connect(settings)
    service.deployed, service.known_secrets = deployed, lambda: engines.source.secret_values()
    if not (has_host or engines.has_functions):
        yield service
        return
    from touba.runs.temporal.worker import serve

    stop = asyncio.Event()
    # Or the handlers of every later run would see the first caller's context variables.
    serving = asyncio.create_task(
        serve(service.connection, engines, DEFAULT_MAX_CALLS, stop), context=Context()
    )
    try:
        yield service
    finally:
        stop.set()
        await serving


def require_extra() -> None:
    if not all(map(find_spec, ("temporalio", "cryptography"))):
        help = 'Run `pip install "touba[temporal]"`.'
        raise ToubaError("TemporalExtraMissing", "Temporal's SDK is not installed", help=help)
