"""The ways in which running code ends early."""

from typing import get_args

from touba.air.definitions import FailureFamily
from touba.diagnostics import Span
from touba.diagnostics.catalogue import CATALOGUE
from touba.runtime.effects import Failure, PersonRequest, Written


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
        handler_error_code: str | None = None,
    ) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.span = span
        self.help = help
        self.written = written
        self.handler_error_code = handler_error_code
        self.tool_ref: str | None = None
        self.caller: object = None
        """The frame whose call this last came out of: `on failure` guards only calls."""

    @classmethod
    def of(cls, failure: Failure) -> "Fault":
        return cls(
            failure.code,
            failure.message,
            help=failure.help,
            written=failure.written,
            handler_error_code=failure.handler_error_code,
        )

    @property
    def family(self) -> str:
        entry = CATALOGUE.get(self.code)
        return entry.family if entry and entry.family in get_args(FailureFamily) else "business"

    def as_failure(self) -> Failure:
        place = self.span and source_of(self.span)
        return Failure(
            self.code, self.message, self.help, self.written, self.handler_error_code, place
        )


class Stopped(Exception):
    """`stop`, or a person's refusal, ends the whole run."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Paused(Exception):
    """This branch waits for people."""

    def __init__(self, requests: list[PersonRequest]) -> None:
        super().__init__()
        self.requests = requests


class Halted(Exception):
    """A sibling branch failed or stopped, so this one starts nothing more."""


def source_of(span: Span) -> str:
    return f"{span.file}:{span.line}:{span.column}"
