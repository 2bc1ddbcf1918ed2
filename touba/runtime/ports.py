"""What the gateway needs from a tool's handler."""

import asyncio
from collections.abc import Callable
from typing import Any, Protocol

from touba.guard.verdicts import Permit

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
