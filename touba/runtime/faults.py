"""The ways in which running code ends early."""

from collections.abc import Mapping
from typing import Literal

from touba.diagnostics import Span
from touba.diagnostics.catalogue import CATALOGUE

Written = Literal["nothing", "applied", "unknown"]


class Fault(Exception):
    """A failure of the run. Its message never holds a secret or a business value."""

    def __init__(
        self,
        code: str,
        message: str,
        *,
        span: Span | None = None,
        help: str | None = None,
        written: Written = "nothing",
        details: Mapping[str, object] | None = None,
    ) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.span = span
        self.help = help
        self.written = written
        """What the failed call did to the outside world. A fallback follows only "nothing"."""
        self.details = details or {}
        """Extra keys for the `failure_detected` event."""

    @property
    def family(self) -> str:
        return CATALOGUE[self.code].family


class Stopped(Exception):
    """`stop`, or a person's refusal, ends the whole run."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Paused(Exception):
    """This branch waits for a person."""


class Halted(Exception):
    """A sibling branch failed or stopped, so this one starts nothing more."""
