"""Handing events to an application's functions, on a thread, so that none of them delays a run."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import count
from typing import IO, Any, NamedTuple

import orjson

from touba.trace.events import Event
from touba.trace.sink import Listener
from touba.trace.writing import EventCopier

OnEvent = Callable[[dict[str, Any]], object]
_Delivery = tuple[tuple[OnEvent, ...], str, int, Event]

MAX_EVENTS_IN_MEMORY = 10_000
_EVENTS_PER_TURN = 1_000
_GATHERING_SECONDS = 0.025


class _Spilled(NamedTuple):
    """Deliveries in the temporary file. Their functions stay here, by their `id`."""

    offset: int
    size: int
    functions: dict[int, tuple[OnEvent, ...]]


class EventRelay:
    """Delivers every event, in order. What a slow function leaves waiting goes to a temporary file.

    Its listeners are for one event loop, and its thread starts with their first event.
    """

    def __init__(self) -> None:
        self._waiting: deque[_Delivery] = deque()
        self._spilled: deque[_Spilled] = deque()
        """Older than all that is in `_waiting`."""
        self._file: IO[bytes] | None = None
        self._taking = threading.Lock()
        self._spill_at = MAX_EVENTS_IN_MEMORY
        self._is_idle = True
        self._woken = threading.Event()
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None
        self._has_warned = False

    def listener(self, run_id: str, functions: tuple[OnEvent, ...]) -> Listener:
        """For one start of one run. What an earlier start had is counted, but not delivered."""
        waiting, indexes = self._waiting, count()

        def hear(event: Event, is_replayed: bool) -> None:
            index = next(indexes)
            if not is_replayed:
                waiting.append((functions, run_id, index, event))
                if self._is_idle:
                    self._wake()
                elif len(waiting) >= self._spill_at:
                    self._spill()

        return hear

    def close(self) -> None:
        """Returns once every event has been delivered, unless one of the functions calls it."""
        self._closed.set()
        self._woken.set()
        if self._thread and self._thread is not threading.current_thread():
            self._thread.join()

    def _wake(self) -> None:
        self._is_idle = False
        self._woken.set()
        if self._thread is None:
            self._thread = threading.Thread(target=self._deliver, name="touba-events", daemon=True)
            self._thread.start()

    def _deliver(self) -> None:
        while True:
            # Waking for each event would cost a run more than the event does.
            is_last_turn = self._closed.wait(_GATHERING_SECONDS)
            had_any = False
            while deliveries := self._take():
                had_any = True
                self._call(deliveries)
            if is_last_turn:
                break
            if not had_any:
                self._woken.clear()
                self._is_idle = True
                if not (self._waiting or self._spilled or self._closed.is_set()):
                    self._woken.wait()
                self._is_idle = False
        if self._file:
            self._file.close()

    def _call(self, deliveries: Iterable[_Delivery]) -> None:
        copy = EventCopier().copy
        for functions, run_id, index, event in deliveries:
            for function in functions:
                try:
                    function(copy(run_id, index, event))
                except BaseException as error:
                    self._warn(error)

    def _take(self) -> list[_Delivery]:
        with self._taking:
            if not (self._spilled and self._file):
                return self._pop(_EVENTS_PER_TURN)
            offset, size, functions = self._spilled.popleft()
            self._file.seek(offset)
            text = self._file.read(size)
            if not self._spilled:
                self._file.truncate(0)
        return [(functions[key], run, at, tuple(it)) for key, run, at, it in orjson.loads(text)]

    def _spill(self) -> None:
        import tempfile

        with self._taking:
            deliveries = self._pop(len(self._waiting))
            text = orjson.dumps([(id(it[0]), *it[1:]) for it in deliveries])
            with suppress(OSError):
                self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                offset = self._file.seek(0, 2)
                if self._file.write(text) == len(text):
                    functions = {id(it[0]): it[0] for it in deliveries}
                    self._spilled.append(_Spilled(offset, len(text), functions))
                    self._spill_at = MAX_EVENTS_IN_MEMORY
                    return
            # With no room on the disk, using memory is better than losing an event.
            self._waiting.extend(deliveries)
            self._spill_at *= 2

    def _pop(self, most: int) -> list[_Delivery]:
        return [self._waiting.popleft() for _ in range(min(most, len(self._waiting)))]

    def _warn(self, error: BaseException) -> None:
        """Once, and without the exception's text, which may hold data."""
        if not self._has_warned:
            self._has_warned = True
            message = "An on_event function raised %s. It still gets later events."
            logging.getLogger("touba").warning(message, type(error).__name__)
