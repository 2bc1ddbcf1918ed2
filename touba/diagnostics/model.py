"""Spans, diagnostics and the one exception that Touba raises."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from attrs import frozen

Severity = Literal["error", "warning"]


class Span(NamedTuple):
    """A stretch of a file. Lines and columns count code points from 1; the end is exclusive."""

    file: str
    line: int
    column: int
    end_line: int
    end_column: int


NOWHERE = Span("", 1, 1, 1, 1)


@frozen
class Label:
    span: Span
    message: str = ""


@frozen
class Diagnostic:
    """One fault in a source or host file."""

    code: str
    message: str
    primary: Label
    related: tuple[Label, ...] = ()
    help: str | None = None
    severity: Severity = "error"

    @property
    def file(self) -> str:
        return self.primary.span.file

    @property
    def line(self) -> int:
        return self.primary.span.line

    @property
    def column(self) -> int:
        return self.primary.span.column

    def to_json(self) -> dict[str, Any]:
        return {
            "code": self.code,
            "severity": self.severity,
            "message": self.message,
            **_place(self.primary.span),
            "related": [{"message": it.message, **_place(it.span)} for it in self.related],
            "help": self.help,
        }

    def __str__(self) -> str:
        fix = f" {self.help}" if self.help else ""
        return f"{self.file}:{self.line}:{self.column}: {self.code}: {self.message}.{fix}"


def _place(span: Span) -> dict[str, Any]:
    return {"file": span.file, "line": span.line, "column": span.column}


class ToubaError(Exception):
    """Touba cannot use what it was given. `code` is stable; `diagnostics` place each fault."""

    def __init__(
        self,
        code: str,
        message: str,
        *,
        help: str | None = None,
        diagnostics: Iterable[Diagnostic] = (),
    ) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.help = help
        self.diagnostics = tuple(diagnostics)

    def __str__(self) -> str:
        lines = [f"{self.code}: {self.message}", *map(str, self.diagnostics), self.help]
        return "\n".join(filter(None, lines))
