"""A failure of a run: as an exception, and as it is stored."""

from typing import Literal

from attrs import frozen

from touba.diagnostics.catalogue import CATALOGUE
from touba.diagnostics.model import Span

_FAMILIES = ("authority", "provider", "handler", "business")
Written = Literal["nothing", "applied", "unknown"]
"""What a failed call did to the outside effects. A fallback follows only "nothing"."""


@frozen
class Failure:
    code: str
    message: str
    help: str | None = None
    written: Written = "nothing"
    handler_error_code: str | None = None
    source: str | None = None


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
        return entry.family if entry and entry.family in _FAMILIES else "business"

    def as_failure(self) -> Failure:
        place = self.span and source_of(self.span)
        return Failure(
            self.code, self.message, self.help, self.written, self.handler_error_code, place
        )


def source_of(span: Span) -> str:
    return f"{span.file}:{span.line}:{span.column}"
