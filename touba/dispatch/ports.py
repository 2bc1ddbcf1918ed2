"""The small protocols behind which the outside effects stands."""

import asyncio
from collections.abc import Callable
from typing import Any, Literal, Protocol

from touba.air.refs import Ref
from touba.dispatch.effects import (
    Decision,
    Intent,
    ModelOutcome,
    ModelRequest,
    PersonRequest,
    ToolOutcome,
)
from touba.guard.verdicts import Permit, ToolCall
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


class CallState(Protocol):
    """The run's side of one tool call."""

    @property
    def earlier(self) -> Intent | None:
        """A dispatch of this same call whose outcome was never recorded."""

    @property
    def keeps_intents(self) -> bool: ...

    def is_halted(self) -> bool: ...

    def before_write(self, intent: Intent) -> None:
        """Make the intent durable. The handler starts only once this returns."""


class Models(Protocol):
    def serves(self, agent_ref: Ref) -> bool: ...

    async def call(self, request: ModelRequest) -> ModelOutcome:
        """One attempt. A provider's fault is an outcome, never an exception."""

    async def close(self) -> None: ...


class Effects(Protocol):
    """Where effects really happen: in this process, or in Temporal activities."""

    def now(self) -> float: ...

    async def call_tool(self, call: ToolCall, log: list[Event], state: CallState) -> ToolOutcome:
        """A whole governed call. Its events go to `log`, even if it is cancelled."""

    async def has_model(self, agent_ref: Ref) -> bool: ...

    async def call_model(self, request: ModelRequest) -> ModelOutcome: ...


Durability = Literal["with_next", "commit", "sync"]
"""When an entry must be kept: with the next one, against a kill, or against a power cut."""


class Store(Protocol):
    """Keeps one run's journal, and its questions to human_input."""

    def entries(self) -> dict[str, bytes]:
        """A fresh dict of all that was put, by key."""

    def put(self, key: str, entry: bytes, durability: Durability) -> None:
        """Add an entry, or replace the one under this key."""

    def decision(self, request: PersonRequest) -> Decision | None:
        """What was decided, which is `expired` past the deadline. If nothing, keep it open."""
