"""A run's trace as server-sent events."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress

import orjson
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from touba.diagnostics import ToubaError
from touba.runtime.outcome import RunOutcome
from touba.server.bodies import INVALID
from touba.server.runner import POLL_SECONDS, Runner
from touba.trace.events import Event
from touba.trace.writing import event_json

MAX_STREAMS = 1000
_SEND_SECONDS = 30
# An id is the event's `sequence_index`. The `run_completed` of a run that may go on is marked,
# since another event will then take its index.
_PAUSE_MARK = "-pause"
_EVENT_ID = re.compile(rf"([0-9]{{1,15}})({_PAUSE_MARK})?")

Admit = Callable[[], Awaitable[object]]
"""Raises unless the reader's token holds now."""


class Streams:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._open = 0
        self._is_closed = False

    def close(self) -> None:
        """Clients reconnect with `Last-Event-ID`, and miss nothing."""
        self._is_closed = True

    async def response(self, run_id: str, last_event_id: str | None, admit: Admit) -> Response:
        await admit()
        seen = _EVENT_ID.fullmatch(last_event_id or "")
        if last_event_id and not seen:
            raise ToubaError(INVALID, "Last-Event-ID is not the id of one of these events")
        if self._open >= MAX_STREAMS:
            raise ToubaError("ServerBusy", f"{MAX_STREAMS:,} event streams are already open")
        outcome = await self._runner.outcome(run_id)
        first = int(seen[1]) + (not seen[2]) if seen else 0
        if outcome and last_event_id == _id(outcome, len(outcome.trace.events) - 1):
            first = len(outcome.trace.events)
        return _Counted(self, self._events(run_id, first, admit))

    def count(self, change: int) -> None:
        self._open += change

    async def _events(
        self, run_id: str, index: int, admit: Admit
    ) -> AsyncIterator[ServerSentEvent]:
        # The token was revoked, or the run is gone. The reader learns why when it connects again.
        with suppress(ToubaError):
            while True:
                progress = self._runner.progress(run_id)
                if progress and index < len(progress.events):
                    yield _message(run_id, index, progress.events[index], str(index))
                    index += 1
                elif not progress and (outcome := await self._runner.outcome(run_id)):
                    break
                elif self._is_closed:
                    return
                else:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(POLL_SECONDS):
                            await (progress.changed() if progress else asyncio.Future())
                    await admit()
            for at, event in enumerate(outcome.trace.events[index:], index):
                yield _message(run_id, at, event, _id(outcome, at))


class _Counted(EventSourceResponse):
    def __init__(self, streams: Streams, events: AsyncIterator[ServerSentEvent]) -> None:
        super().__init__(events, sep="\n", send_timeout=_SEND_SECONDS)
        self._streams = streams

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._streams.count(+1)
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._streams.count(-1)


def _id(outcome: RunOutcome, index: int) -> str:
    is_pause = outcome.pending and index == len(outcome.trace.events) - 1
    return f"{index}{_PAUSE_MARK if is_pause else ''}"


def _message(run_id: str, index: int, event: Event, id: str) -> ServerSentEvent:
    return ServerSentEvent(orjson.dumps(event_json(run_id, index, event)).decode(), id=id, sep="\n")
