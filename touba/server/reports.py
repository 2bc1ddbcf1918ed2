"""What the server writes about its runs: trace files, their seals, and spans."""

import asyncio
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from touba.diagnostics import ToubaError
from touba.documents.files import write_atomically
from touba.runs.listening import EventRelay, OnEvent
from touba.runtime.outcome import RunOutcome
from touba.server.settings import ServerSettings
from touba.trace.sink import Listener

_log = logging.getLogger("touba")


class Reports:
    def __init__(
        self, traces: Path | None, seal_key: Path | None, on_event: OnEvent | None
    ) -> None:
        self._traces = traces and _usable_folder(traces)
        self._on_event = on_event
        self._relay = EventRelay()
        self._write: Callable[[Path, Iterable[bytes]], None] = write_atomically
        if self._traces and seal_key:
            from touba.trace.seal import Sealer

            sealer = Sealer(seal_key)
            sealer.check_folder(self._traces)
            self._write = sealer.write

    def listener(self, run_id: str) -> Listener | None:
        return self._relay.listener(run_id, (self._on_event,)) if self._on_event else None

    def close(self) -> None:
        self._relay.close()

    async def ending(self, outcome: RunOutcome) -> None:
        """Each pause or end replaces the run's file with all of its trace so far."""
        if outcome.failure:
            # Its message is left out, since that of a `fail` may hold a customer's data.
            help = outcome.failure.help or f"See `toubac explain {outcome.reason}`."
            _log.warning("Run %s failed: %s. %s", outcome.run_id, outcome.reason, help)
        if self._traces:
            path = self._traces / f"{outcome.run_id}.json"
            await asyncio.to_thread(self._write, path, outcome.trace.chunks())


@contextmanager
def reporting(settings: ServerSettings) -> Iterator[Reports]:
    with ExitStack() as stack:
        on_event = None
        if settings.otel:
            from touba.integrations.opentelemetry import exporting

            on_event = stack.enter_context(exporting())
        yield stack.enter_context(closing(Reports(settings.traces, settings.seal_key, on_event)))


def _usable_folder(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        cause = error.strerror
    else:
        if os.access(folder, os.W_OK | os.X_OK):
            return folder.absolute()  # A handler may change the working folder.
        cause = "Permission denied"
    message = f"cannot write traces in {folder}: {cause}"
    raise ToubaError("OutputWriteFailed", message, help="Name a folder that you can write to.")
