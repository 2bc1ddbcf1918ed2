"""A failure of a run: as an exception, and as it is stored."""

from typing import Literal, Self

from attrs import field, frozen

from touba.diagnostics.catalogue import CATALOGUE
from touba.diagnostics.model import Span

_FAMILIES = ("authority", "provider", "handler", "business")
Written = Literal["nothing", "applied", "unknown"]
"""What a failed call did to the outside world. A fallback follows only "nothing"."""


@frozen
class Failure:
    code: str
    message: str
    help: str | None = None
    written: Written = "nothing"
    handler_error_code: str | None = None
    source: str | None = None
    model_message: str | None = field(default=None, repr=False)
    """What a handler wrote for a model to hear. It may hold business values."""
    may_have_acted: bool = False
    """A tool with an approval or `protects` timed out or crashed."""
    before_dispatch: bool = False
    """The guard refused the call, so nothing that the tool would have read had a say."""


class Fault(Exception):
    """A failure of the run. Its message holds no secret, and no business value but a `fail`'s."""

    def __init__(
        self, code: str, message: str, *, span: Span | None = None, help: str | None = None
    ) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.span = span
        self.help = help
        self.written: Written = "nothing"
        self.handler_error_code: str | None = None
        self.model_message: str | None = None
        self.may_have_acted = False
        self.before_dispatch = False
        self.tool_ref: str | None = None
        self.caller: object = None
        """The frame whose call this last came out of: `on failure` guards only calls."""
        self.journal_keys: tuple[str, ...] = ()
        """Of the effects that failed, which a retry makes again."""

    @classmethod
    def of(cls, failure: Failure, *journal_keys: str) -> Self:
        fault = cls(failure.code, failure.message, help=failure.help)
        fault.written, fault.may_have_acted = failure.written, failure.may_have_acted
        fault.handler_error_code = failure.handler_error_code
        fault.before_dispatch = failure.before_dispatch
        fault.model_message, fault.journal_keys = failure.model_message, journal_keys
        return fault

    @property
    def family(self) -> str:
        entry = CATALOGUE.get(self.code)
        return entry.family if entry and entry.family in _FAMILIES else "business"

    def as_failure(self) -> Failure:
        place = self.span and source_of(self.span)
        return Failure(
            self.code,
            self.message,
            self.help,
            self.written,
            self.handler_error_code,
            place,
            self.model_message,
            self.may_have_acted,
        )


def source_of(span: Span) -> str:
    return f"{span.file}:{span.line}:{span.column}"
