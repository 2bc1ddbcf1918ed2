"""What the checker, the validators and the evaluator all need to know about types."""

from typing import Any

from touba.air import decimals
from touba.air.definitions import Constraints, Enum, Field, Program, Record
from touba.air.refs import (
    APPROVAL,
    BOOLEAN,
    DATE,
    DATETIME,
    DECIMAL,
    FLOAT,
    INT,
    JSON,
    TEXT,
    Container,
    DeclaredType,
    ListType,
    OptionalType,
    TypeRef,
    unwrapped,
)
from touba.diagnostics import NOWHERE

NUMBERS: frozenset[TypeRef] = frozenset({INT, FLOAT, DECIMAL})
MOMENTS: frozenset[TypeRef] = frozenset({DATE, DATETIME})
SCALARS: frozenset[TypeRef] = NUMBERS | MOMENTS | {TEXT, BOOLEAN}
DECISIONS = ("approved", "rejected", "expired")

_APPROVAL_FIELDS: dict[str, TypeRef] = {
    "decision": TEXT,
    "request_id": TEXT,
    "run_id": TEXT,
    "accepted_at": TEXT,
    "subject_ref": OptionalType(TEXT),
    "comment": OptionalType(TEXT),
    "attested_roles": ListType(TEXT),
}
APPROVAL_RECORD = Record(
    "builtin:Approval",
    tuple(Field(name, type, None, None, NOWHERE) for name, type in _APPROVAL_FIELDS.items()),
    NOWHERE,
)


def record_of(program: Program, type_ref: TypeRef | None) -> Record | None:
    if type_ref is APPROVAL:
        return APPROVAL_RECORD
    found = program.definitions.get(type_ref.ref) if type(type_ref) is DeclaredType else None
    return found if isinstance(found, Record) else None


def enum_of(program: Program, type_ref: TypeRef | None) -> Enum | None:
    found = program.definitions.get(type_ref.ref) if type(type_ref) is DeclaredType else None
    return found if isinstance(found, Enum) else None


def inside(container: type[Container], type_ref: TypeRef | None) -> TypeRef | None:
    """The T of `List of T`, `Optional of T` or `Map of T`, when the type is that container."""
    return type_ref.item if isinstance(type_ref, container) else None


def is_assignable(actual: TypeRef, expected: TypeRef) -> bool:
    if actual == expected or (actual is INT and expected in NUMBERS):
        return True
    while isinstance(actual, Container) and (item := inside(type(actual), expected)):
        actual, expected = actual.item, item
    # An Optional's own JSON form, also inside a record, is not what an outside service expects.
    containers, named = unwrapped(actual)
    return expected is JSON and "Optional" not in containers and named in (*SCALARS, JSON)


def unmet_constraint(constraints: Constraints, value: Any) -> str | None:
    """In words, what a value of the right type would have to be to meet the constraints."""
    if constraints.digits and not (value.isascii() and value.isdigit()):
        return "ASCII digits only"
    shortest, longest = constraints.min_length, constraints.max_length
    if (shortest is not None and len(value) < shortest) or (
        longest is not None and len(value) > longest
    ):
        return f"a length of {_range_in_words(shortest, longest)}"
    if not is_within(value, constraints.min, constraints.max):
        return f"a value of {_range_in_words(constraints.min, constraints.max)}"
    return None


def is_within(number: Any, least: Any, most: Any) -> bool:
    """For an Int, a Float or a Decimal. A bound may be None."""
    if type(number) is str and (least, most) != (None, None):
        number = decimals.comparable(number)
        least, most = (it and decimals.comparable(it) for it in (least, most))
    return (least is None or number >= least) and (most is None or number <= most)


def _range_in_words(low: float | None, high: float | None) -> str:
    if low is None:
        return f"at most {high}"
    if high is None:
        return f"at least {low}"
    return f"exactly {low}" if low == high else f"{low} to {high}"
