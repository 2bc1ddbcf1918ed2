"""What `touba serve` and `touba trigger serve` share: their options, and their process."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import orjson
import typer

from touba.air.check import Checked
from touba.cli.terminal import note, print_diagnostics
from touba.diagnostics import ToubaError
from touba.runs.background import BackgroundLoop
from touba.runs.setup import Setup
from touba.server.settings import ServerSettings

if TYPE_CHECKING:
    from touba.runs.temporal import Settings as TemporalSettings
    from touba.server.serving import Started

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def _count(help: str) -> Any:
    return typer.Option(min=1, max=10**9, metavar="N", help=help)


Port = Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")]
MaxRunning = Annotated[int, _count("Runs in progress at one time.")]
QueueMaxEntries = Annotated[int, _count("Accepted runs that have not yet ended or paused.")]
MaxAttempts = Annotated[int, _count("Tries of a run that a handler or a model fails.")]
MaxEvents = Annotated[int | None, _count("Exit once this many events have been run.")]
TokenVariable = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The variable that holds the token which webhooks must send."
    ),
]
SignatureVariable = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The variable that holds the key which signs webhooks."),
]
Traces = Annotated[Path | None, typer.Option(metavar="DIR", help="Write each run's trace here.")]
SealKey = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Seal each of those traces with this key.")
]


def serve_until_stopped(
    checked: Checked, setup: Setup, place: "Path | TemporalSettings", settings: ServerSettings
) -> None:
    from touba.server.serving import Server

    def announce(started: "Started") -> None:
        if started.warnings:
            print_diagnostics(started.warnings)
        inbox = " Its inbox is at the same address." if settings.people else ""
        note(f"Listening on {started.url}.{inbox}")
        event = "server_started" if settings.people else "trigger_service_started"
        line = {"event": event, "host": started.host, "port": started.port}
        print(orjson.dumps(line | {"routes": started.routes}).decode(), flush=True)

    def stop(*_: object) -> None:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        job.cancel()
        note("Stopping once the runs in progress end. A second signal kills this process.")

    if settings.seal_key and not settings.traces:
        help = f"Name one with {'--traces' if settings.people else '--trace-dir'}."
        raise ToubaError("ArgumentsInvalid", "--seal-key needs a folder for traces", help=help)
    loop = BackgroundLoop()
    with _logging_to_stderr():
        job = loop.submit(Server(checked, setup, place, settings).run(announce))
        before = {number: signal.signal(number, stop) for number in _SIGNALS}
        try:
            job.wait()
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
            loop.close(_nothing())


async def _nothing() -> None:
    """The server has closed all that it opened."""


class _ToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        """Without a traceback, whose text may hold a secret."""
        with suppress(OSError):
            note(record.getMessage())


@contextmanager
def _logging_to_stderr() -> Iterator[None]:
    handler, own = _ToStderr(), logging.getLogger("touba")
    loggers = [own, logging.getLogger("uvicorn"), logging.getLogger("temporalio")]
    own.setLevel(logging.INFO)
    for logger in loggers:
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
