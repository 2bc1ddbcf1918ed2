"""`touba worker`."""

import asyncio
import logging
import signal
from typing import Annotated

import typer

from touba.cli import run_options
from touba.cli import temporal_options as option
from touba.cli.host_options import HostOption, ManifestOption, ResourcesOption, SecretsOption
from touba.cli.terminal import note, print_diagnostics
from touba.diagnostics import ToubaError
from touba.dispatch.threads import HandlerLoop
from touba.runs.engines import Engines
from touba.runs.setup import Setup
from touba.runs.temporal import Settings, require_extra
from touba.runs.temporal.settings import DEFAULT_MAX_CALLS

MaxCallsOption = Annotated[
    int, typer.Option(min=1, max=10_000, metavar="N", help="Tool and model calls at one time.")
]
_LOG_CHARACTERS = 500
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def worker_command(
    temporal: option.TemporalOption = None,
    namespace: option.NamespaceOption = None,
    task_queue: option.TaskQueueOption = None,
    tls: option.TlsOption = None,
    api_key_handle: option.ApiKeyOption = None,
    codec_key_handle: option.CodecKeyOption = None,
    host: HostOption = None,
    manifest: ManifestOption = None,
    resources: ResourcesOption = None,
    secrets: SecretsOption = None,
    model: run_options.Model = None,
    base_url: run_options.BaseUrl = None,
    max_calls: MaxCallsOption = DEFAULT_MAX_CALLS,
) -> None:
    """Serve runs from Temporal, with these host files, until Ctrl-C or SIGTERM."""
    if temporal is None:
        help = "Pass `--temporal HOST:PORT`. Runs in a state file need no worker."
        raise ToubaError("ArgumentsInvalid", "a worker needs a Temporal server", help=help)
    require_extra()
    setup = Setup.of(host, manifest, resources, secrets).with_model(model, base_url)
    engines = Engines(setup.source(follow=True), setup)
    files = engines.host
    if files.warnings:
        print_diagnostics(files.warnings)
    if files.manifest is None:
        note("There is no manifest, so every tool call will be refused. Pass --host DIR.")
    handles = api_key_handle, codec_key_handle, files.paths.secrets
    settings = Settings(temporal, namespace, task_queue, tls, *handles)
    _log_temporal_warnings()
    with asyncio.Runner(loop_factory=HandlerLoop) as runner:
        runner.run(_serve(settings, engines, max_calls))


async def _serve(settings: Settings, engines: Engines, max_calls: int) -> None:
    from touba.runs.temporal.connection import Connection
    from touba.runs.temporal.worker import serve

    connection = await Connection.open(settings)
    loop, stop = asyncio.get_running_loop(), asyncio.Event()

    def interrupt() -> None:
        note("Stopping once the calls in flight end. A second signal kills this process.")
        for number in _SIGNALS:
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)
        stop.set()

    for number in _SIGNALS:
        loop.add_signal_handler(number, interrupt)
    note(f"Serving task queue `{connection.task_queue}` in {connection.place}.")
    await serve(connection, engines, max_calls, stop)


class _OneLine(logging.Handler):
    """The SDK's own records, without the stack traces that fill most of them."""

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()[:_LOG_CHARACTERS]
        if error := record.exc_info and record.exc_info[1]:
            text += f": {str(error)[:_LOG_CHARACTERS] or type(error).__name__}"
        note(f"temporal: {' '.join(text.split())}")


def _log_temporal_warnings() -> None:
    logger = logging.getLogger("temporalio")
    logger.addHandler(_OneLine(logging.WARNING))
    logger.propagate = False
