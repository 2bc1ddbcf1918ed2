"""One line on the terminal that says what a run is doing: which agent, which call, how long."""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, NamedTuple, TextIO, cast

from touba.air.refs import kind_of, name_of
from touba.diagnostics import printable
from touba.trace.events import Event
from touba.trace.sink import Listener

_QUIET_SECONDS = 0.4
_REDRAW_SECONDS = 0.1
_ERASE = "\r\x1b[K"
_OPENERS = frozenset({"call_started", "parallel_started"})
_CLOSERS = frozenset({"call_completed", "parallel_completed", "failure_detected"})


class _Call(NamedTuple):
    ref: str
    agent_ref: str | None
    parent: str | None
    since: float


class Activity:
    """Hears events on the run's loop, and is read by the thread that draws."""

    def __init__(self, began_at: float) -> None:
        self._began_at = began_at
        self._heard: deque[Event] = deque()
        self._open: dict[str, _Call] = {}
        self._retrying: set[str] = set()
        self._tokens = 0

    def hear(self, event: Event) -> None:
        self._heard.append(event)

    def line(self, now: float) -> str:
        self._catch_up()
        parents = {it.parent for it in self._open.values()}
        working = [id for id in self._open if id not in parents]
        parts = [self._doing(working[0], now) if working else "running"]
        if len(working) > 1:
            parts.append(f"{len(working) - 1:,} more")
        if self._tokens:
            parts.append(f"{self._tokens:,} tokens")
        return " | ".join([*parts, f"{now - self._began_at:.0f}s in all"])

    def _doing(self, id: str, now: float) -> str:
        call = self._open[id]
        # A resumed run replays events that keep their first dates.
        took = f"{max(0, now - max(call.since, self._began_at)):.1f}s"
        if kind_of(call.ref) == "agent":
            doing = "retrying" if id in self._retrying else "waiting for"
            return f"{name_of(call.ref)}: {doing} its model {took}"
        agent = f"{name_of(call.agent_ref)}: " if call.agent_ref else ""
        return f"{agent}{name_of(call.ref)} {took}"

    def _catch_up(self) -> None:
        for _ in range(len(self._heard)):
            at, kind, shared, own = self._heard.popleft()
            if kind in _OPENERS:
                call = _Call(
                    shared["target_ref"], shared.get("agent_ref"), own.get("parent_call_id"), at
                )
                self._open[own["call_id"]] = call
            elif kind in _CLOSERS:
                if ended := self._open.pop(own.get("call_id", ""), None):
                    self._restart(ended.parent, at)
            elif kind == "agent_model_called":
                self._tokens += shared["input_tokens"] + shared["output_tokens"]
                agent = own.get("parent_call_id", "")
                self._restart(agent, at)
                self._retrying.discard(agent)
                if "runtime_error_code" in shared:
                    self._retrying.add(agent)

    def _restart(self, id: str | None, at: float) -> None:
        """An agent's wait for its model starts when its last step ends."""
        if id in self._open and kind_of(self._open[id].ref) == "agent":
            self._open[id] = self._open[id]._replace(since=at)


class _SharedLine:
    """Stands in for stderr, so that what a handler prints never lands on the progress line."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._lock = threading.RLock()
        self._is_drawn = False
        self._is_free = True

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._lock:
            self.erase()
            self._is_free = text.endswith("\n") if text else self._is_free
            return self._stream.write(text)

    def draw(self, text: str) -> None:
        with self._lock, suppress(OSError):
            if self._is_free and _is_in_front(self._stream):
                width = os.get_terminal_size(self._stream.fileno()).columns or 80
                # Two columns spare, for the terminal's own ^C.
                self._stream.write(_ERASE + printable(text)[: max(0, width - 3)])
                self._stream.flush()
                self._is_drawn = True

    def erase(self) -> None:
        with self._lock, suppress(OSError):
            if self._is_drawn:
                self._is_drawn = False
                self._stream.write(_ERASE)
                self._stream.flush()


def _is_in_front(stream: TextIO) -> bool:
    """A background job must not draw over the shell's prompt."""
    try:
        return os.tcgetpgrp(stream.fileno()) == os.getpgrp()
    except OSError:
        return True  # A terminal that does not control this process has no such prompt.


@contextmanager
def live_progress(other: Listener | None) -> Iterator[Listener | None]:
    """Gives a listener that also tells `other`. It draws nothing for a short run."""
    if os.environ.get("TERM") == "dumb":
        yield other
        return
    line, ended = _SharedLine(sys.stderr), threading.Event()
    activity = Activity(time.time())

    def hear(event: Event, is_replayed: bool) -> None:
        activity.hear(event)
        if other:
            other(event, is_replayed)

    def keep_drawing() -> None:
        wait = _QUIET_SECONDS
        while not ended.wait(wait):
            line.draw(activity.line(time.time()))
            wait = _REDRAW_SECONDS

    drawer = threading.Thread(target=keep_drawing, name="touba-progress", daemon=True)
    drawer.start()
    stand_in = cast(TextIO, line)
    # While a program runs, a command may have pointed stdout at stderr.
    out = stand_in if sys.stdout is sys.stderr else sys.stdout
    try:
        with redirect_stdout(out), redirect_stderr(stand_in):
            yield hear
    finally:
        ended.set()
        drawer.join()
        line.erase()
