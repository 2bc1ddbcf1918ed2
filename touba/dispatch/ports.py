"""The protocols through which a run reaches handlers, models and storage."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from touba.air.definitions import Tool
from touba.air.refs import Ref
from touba.dispatch.effects import (
    Intent,
    ModelOutcome,
    ModelRequest,
    PersonRequest,
    Recheck,
    ToolOutcome,
)
from touba.guard.calls import ToolCall
from touba.guard.decisions import Decision
from touba.guard.verdicts import Permit
from touba.trace.events import Event

KeepLocksUntil = Callable[[asyncio.Future[Any]], None]


class HandlerFault(Exception):
    """The handler gave no reply. The message holds nothing that the handler wrote."""

    def __init__(
        self, code: str, message: str, *, help: str | None = None, started: bool = True
    ) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.help = help
        self.started = started
        """False only when it is certain that none of the tool's code ran."""


class Handler(Protocol):
    """Serves one binding, on one event loop, possibly for many calls at once."""

    @property
    def slots(self) -> asyncio.Semaphore | None:
        """Held around `call`, so that a call which is still queued is not yet dispatched."""

    async def call(self, permit: Permit, keep_locks_until: KeepLocksUntil) -> bytes:
        """Run the tool and return its reply envelope, as JSON that the guard has yet to check.

        Enforces the binding's timeout and the permit's reply size. However this ends,
        cancellation included, the tool's code has stopped, or else `keep_locks_until` was given
        a future that finishes when it has.
        """

    async def close(self) -> None:
        """End whatever is still alive."""


class Handlers(Protocol):
    def for_permit(self, permit: Permit) -> Handler:
        """The handler of the permit's binding."""

    def check(self, tool: Tool) -> None:
        """Raises HandlerFault if the tool's handler could not start. It starts nothing."""


class CallState(Protocol):
    """The run's side of one tool call."""

    @property
    def earlier(self) -> Intent | None:
        """A dispatch of this same call whose outcome was never recorded."""

    @property
    def keeps_intents(self) -> bool: ...

    def is_halted(self) -> bool: ...

    def record(self, event: Event) -> None: ...

    async def before_write(self, intent: Intent, events: Sequence[Event]) -> None:
        """Make the intent durable, and only then record `events`. The handler starts after it."""


class Models(Protocol):
    def serves(self, agent_ref: Ref) -> bool: ...

    async def call(self, request: ModelRequest) -> ModelOutcome:
        """One attempt. A provider's fault is an outcome, never an exception."""

    async def close(self) -> None: ...


class Effects(Protocol):
    """Where effects really happen: in this process, or in Temporal activities."""

    def now(self) -> float: ...

    async def call_tool(self, call: ToolCall, state: CallState) -> ToolOutcome:
        """Guard, locks, handler and reply check. It records its events even if it is cancelled."""

    async def recheck(self, call: ToolCall, value: Any, events: Sequence[Event]) -> Recheck | None:
        """Judge a recorded read by today's integrity policies. None means that it passes."""

    async def has_model(self, agent_ref: Ref) -> bool: ...

    async def call_model(self, request: ModelRequest) -> ModelOutcome: ...


class Store(Protocol):
    """Keeps one run's journal, and its questions to people."""

    def entries(self) -> dict[str, bytes]:
        """A fresh dict of all that was put, by key, as JSON."""

    def put(self, key: str, entry: Any) -> None:
        """Add or replace an entry, as of the next flush. It is bytes, or else for `to_json`."""

    def remove(self, key: str) -> None:
        """As of the next flush. The key need not be there."""

    async def flush(self, *, sync: bool = False) -> None:
        """Keep every change so far, or none: against a kill or, with `sync`, a power cut."""

    async def decision(self, request: PersonRequest) -> Decision | None:
        """What was decided, which is `expired` past the deadline. If nothing, keep it open."""
