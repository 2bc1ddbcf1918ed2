"""Collects the diagnostics of one compilation."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from attrs import evolve, frozen

from touba.diagnostics import Diagnostic, Label, Severity, Span, did_you_mean
from touba.syntax import Node

# Comparing every unknown name with every known one would be quadratic.
_SUGGESTION_COMPARISONS = 50_000


@frozen
class Fix:
    """A line that would put a diagnostic right, together with its other fixes."""

    diagnostic: Diagnostic
    file: str
    before_line: int
    text: str
    """The whole line, indented, without its line break."""


class Report:
    def __init__(self) -> None:
        self.diagnostics: list[Diagnostic] = []
        self.fixes: list[Fix] = []
        self._comparisons_left = _SUGGESTION_COMPARISONS
        self._worst: Severity = "error"
        self._places: dict[tuple[Node, str], int] = {}

    def error(
        self, code: str, message: str, at: Span | Label, *related: Label, help: str | None = None
    ) -> None:
        primary = at if isinstance(at, Label) else Label(at)
        self.diagnostics.append(Diagnostic(code, message, primary, related, help, self._worst))

    def warning(
        self, code: str, message: str, at: Span | Label, *related: Label, help: str | None = None
    ) -> None:
        with self.only_warning():
            self.error(code, message, at, *related, help=help)

    @contextmanager
    def only_warning(self, condition: bool = True) -> Iterator[None]:
        """Errors become warnings, for faults in code that can never run."""
        before = self._worst
        self._worst = "warning" if condition else before
        try:
            yield
        finally:
            self._worst = before

    def repeated(self, code: str, what: str, again: Span, first: Span) -> None:
        earlier = Label(first, "first here")
        self.error(code, f"{what} appears twice", again, earlier, help="Keep only one.")

    def offer_clause(self, owner: Node, clause: str) -> None:
        """Note that adding `clause` to the declaration `owner` fixes the latest diagnostic."""
        key = owner, clause.split()[0]
        if key not in self._places:
            self._places[key] = _line_for_clause(*key)
        text = owner.inner_indentation + clause
        self.fixes.append(Fix(self.diagnostics[-1], owner.span.file, self._places[key], text))

    def offer_line(self, after: Node, text: str) -> None:
        """Note that the fix of the latest diagnostic also needs this line, in the margin."""
        span = after.span
        self.fixes.append(Fix(self.diagnostics[-1], span.file, span.end_line + 1, text))

    def suggest(self, name: str, known: Collection[str]) -> str | None:
        if self._comparisons_left <= 0:
            return None
        self._comparisons_left -= len(known)
        return did_you_mean(name, known)


def _line_for_clause(owner: Node, word: str) -> int:
    """After the last clause of its kind, or else after the last that has no block."""
    simple = [line for line in owner.lines if not line.lines]
    alike = [line for line in simple if line.first.value == word] or simple
    return (alike[-1] if alike else owner).span.end_line + 1


def relocated(diagnostic: Diagnostic, paths: dict[str, str]) -> Diagnostic:
    """The diagnostic with its files renamed by `paths`."""

    def moved(label: Label) -> Label:
        span = label.span
        return Label(span._replace(file=paths.get(span.file, span.file)), label.message)

    related = tuple(map(moved, diagnostic.related))
    return evolve(diagnostic, primary=moved(diagnostic.primary), related=related)
