"""The checker's state: findings, visible locals, and each declaration's names."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Sized
from functools import cached_property
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

from touba.air.definitions import (
    Callee,
    Enum,
    Field,
    Parameter,
    PayloadArgument,
    Program,
    Record,
    Tool,
)
from touba.air.endings import may_end_a_run
from touba.air.expressions import Named
from touba.air.principals import declared_keys
from touba.air.refs import (
    MAX_TYPE_NESTING,
    UNRESOLVED_TYPE,
    BuiltinType,
    Container,
    Ref,
    TypeRef,
    innermost,
    is_unresolved,
    type_name,
    unwrapped,
)
from touba.air.type_text import type_text
from touba.air.types import enum_of, inside, is_assignable, record_of
from touba.diagnostics import NOWHERE, Diagnostic, Label, Severity, Span, did_you_mean, nearest

MAX_NESTING = 100
"""Of one expression."""
MAX_BLOCK_NESTING = 63

_SUGGESTION_BUDGET = 100_000
_NAMES_LISTED = 6

ClauseFinder = Callable[[Span, str, str], list[Span]]
"""With the source at hand: see `Context.clauses`."""

Hint = TypeRef | None
"""The type that a place expects. It gives a list literal its item type."""

SlotT = TypeVar("SlotT", Field, Parameter)


class Slots(Generic[SlotT]):
    """The fields of a record or the parameters of a callee, by name."""

    def __init__(self, slots: Iterable[SlotT], pinned: Collection[str] = ()) -> None:
        self.by_name: dict[str, SlotT] = {}
        for slot in slots:
            self.by_name.setdefault(slot.name, slot)
        self.pinned = pinned
        self.required: list[str] = [
            name
            for name, slot in self.by_name.items()
            if getattr(slot, "default", None) is None and name not in pinned
        ]


class Visible(NamedTuple):
    type: TypeRef
    span: Span


def fits(actual: TypeRef, expected: TypeRef) -> bool:
    """Assignable, or already reported."""
    return is_assignable(actual, expected) or is_unresolved(actual) or is_unresolved(expected)


def inner_hint(container: type[Container], hint: Hint) -> Hint:
    return UNRESOLVED_TYPE if hint and is_unresolved(hint) else inside(container, hint)


def shown(type_ref: TypeRef) -> str:
    return f"`{type_name(type_ref)}`"


def listed(names: Iterable[str]) -> str:
    """The first few names, quoted. Empty when there are none."""
    first = [f"`{name}`" for name in islice(names, _NAMES_LISTED + 1)]
    return ", ".join(first[:_NAMES_LISTED]) + (" and more" if len(first) > _NAMES_LISTED else "")


NamedT = TypeVar("NamedT", Field, Parameter, Named, PayloadArgument)


def repeats(items: Sequence[NamedT]) -> Iterator[tuple[NamedT, Label]]:
    """Each item whose name was already taken, with a label on the first."""
    seen: dict[str, Span] = {}
    for item in items:
        if item.name in seen:
            yield item, Label(seen[item.name], "first here")
        else:
            seen[item.name] = item.span


class Context:
    def __init__(self, program: Program, find_clauses: ClauseFinder | None) -> None:
        self.program = program
        self._find_clauses = find_clauses
        self.definitions = program.definitions
        self.diagnostics: list[Diagnostic] = []
        self.types: dict[int, TypeRef] = {}
        self.locals: dict[str, Visible] = {}
        self.depth = 0
        self._fields: dict[TypeRef, Slots[Field]] = {}
        self._parameters: dict[Ref, Slots[Parameter]] = {}
        self._members: dict[TypeRef, dict[str, None]] = {}
        self._suggestions_left = _SUGGESTION_BUDGET

    @cached_property
    def may_end_a_run(self) -> set[Ref]:
        return may_end_a_run(self.program)

    @cached_property
    def principal_keys(self) -> set[str]:
        return declared_keys(self.program)

    def report(
        self,
        code: str,
        span: Span,
        message: str,
        help: str | None = None,
        *related: Label,
        label: str = "",
        severity: Severity = "error",
    ) -> TypeRef:
        """Record a fault, and give the type that silences whatever follows from it."""
        placed = tuple(it for it in related if it.span != NOWHERE)
        found = Diagnostic(code, message, Label(span, label), placed, help, severity)
        self.diagnostics.append(found)
        return UNRESOLVED_TYPE

    def clauses(self, header: Span, clause: str, word: str = "") -> list[Span]:
        """The `clause` lines under a header, or each `word` in them. Failing that, the header."""
        found = self._find_clauses(header, clause, word) if self._find_clauses else []
        return found or [header]

    def repeated(self, code: str, message: str, places: list[Span]) -> None:
        first, *others = places
        related = [Label(first, "first here")] if others else []
        self.report(code, others[0] if others else first, message, "Keep only one.", *related)

    def suggest(self, name: str, known: Collection[str], noun: str) -> str:
        guess = did_you_mean(name, known) if self.can_compare(known) else None
        return guess or (f"The {noun} are {listed(known)}." if known else f"There are no {noun}.")

    def left_out(self, slots: Slots[SlotT], given: Collection[str]) -> list[str]:
        """The first few required names that are not given, not even misspelt."""
        known = slots.by_name
        meant = {nearest(it, known) for it in given if it not in known and self.can_compare(known)}
        absent = (it for it in slots.required if it not in given and it not in meant)
        return list(islice(absent, _NAMES_LISTED + 1))

    def can_compare(self, known: Sized) -> bool:
        """Whether advice can still afford a pass over many names. Many such would be quadratic."""
        self._suggestions_left -= len(known)
        return self._suggestions_left >= 0

    def declared_type(self, type_ref: TypeRef, span: Span) -> TypeRef:
        """A written type, or UNRESOLVED_TYPE when it is faulty."""
        if type(type_ref) is BuiltinType:
            return type_ref
        if len(unwrapped(type_ref)[0]) > MAX_TYPE_NESTING:
            message = f"this type nests more than {MAX_TYPE_NESTING} deep"
            return self.report("SourceComplexityExceeded", span, message, "Use a record.")
        if not (is_unresolved(type_ref) or self._exists(type_ref)):
            message = f"`{type_text(type_ref)}` is not a type"
            return self.report("UnknownTypeReference", span, message, "Name a declared type.")
        return self.usable_type(type_ref)

    def usable_type(self, type_ref: TypeRef) -> TypeRef:
        """The same, for a type that is reported where it is declared."""
        return type_ref if self._exists(type_ref) else UNRESOLVED_TYPE

    def _exists(self, type_ref: TypeRef) -> bool:
        named = innermost(type_ref)
        if isinstance(named, BuiltinType):
            return True
        return isinstance(self.definitions.get(named.ref), Record | Enum)

    def fields(self, type_ref: TypeRef) -> Slots[Field] | None:
        if type_ref not in self._fields and (record := record_of(self.program, type_ref)):
            self._fields[type_ref] = Slots(record.fields)
        return self._fields.get(type_ref)

    def parameters(self, callee: Callee) -> Slots[Parameter]:
        if callee.ref not in self._parameters:
            pinned = {it.parameter for it in callee.pins} if isinstance(callee, Tool) else ()
            self._parameters[callee.ref] = Slots(callee.takes, pinned)
        return self._parameters[callee.ref]

    def members(self, type_ref: TypeRef) -> dict[str, None] | None:
        """An enum's members as an ordered set, or None for any other type."""
        if type_ref not in self._members and (enum := enum_of(self.program, type_ref)):
            self._members[type_ref] = dict.fromkeys(enum.members)
        return self._members.get(type_ref)

    def restore(self, name: str, hidden: Visible | None) -> None:
        if hidden is None:
            del self.locals[name]
        else:
            self.locals[name] = hidden
