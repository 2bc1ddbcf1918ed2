"""What the checker, the validators and the evaluator all need to know about types."""

import re
from datetime import date
from typing import Any

from touba.air.definitions import Constraints, Field, Program, Record
from touba.air.refs import APPROVAL, BOOLEAN, DATE, FLOAT, INT, LIST, OPTIONAL, TEXT, TypeRef
from touba.diagnostics import NOWHERE

SCALARS = frozenset({TEXT, INT, FLOAT, BOOLEAN, DATE})
NUMBERS = frozenset({INT, FLOAT})
DECISIONS = ("approved", "rejected", "expired")

_APPROVAL_FIELDS = {
    "decision": TEXT,
    "request_id": TEXT,
    "run_id": TEXT,
    "accepted_at": TEXT,
    "subject_ref": OPTIONAL + TEXT,
    "comment": OPTIONAL + TEXT,
    "attested_roles": LIST + TEXT,
}
APPROVAL_RECORD = Record(
    APPROVAL,
    tuple(Field(name, type, None, None, NOWHERE) for name, type in _APPROVAL_FIELDS.items()),
    NOWHERE,
)

_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


def record_of(program: Program, type_ref: TypeRef) -> Record | None:
    found = APPROVAL_RECORD if type_ref == APPROVAL else program.definitions.get(type_ref)
    return found if isinstance(found, Record) else None


def inside(wrapper: str, type_ref: TypeRef | None) -> TypeRef | None:
    """The T of `List of T` or `Optional of T`, when the type has that wrapper."""
    return type_ref[len(wrapper) :] if type_ref and type_ref.startswith(wrapper) else None


def is_assignable(actual: TypeRef, expected: TypeRef) -> bool:
    return actual == expected or (actual == INT and expected == FLOAT)


def is_date(text: str) -> bool:
    try:
        return bool(_DATE.fullmatch(text) and date.fromisoformat(text))
    except ValueError:
        return False


def unmet_constraint(constraints: Constraints, value: Any) -> str | None:
    """In words, what a value of the right type would have to be to meet the constraints."""
    if constraints.digits and not (value.isascii() and value.isdigit()):
        return "ASCII digits only"
    shortest, longest = constraints.min_length, constraints.max_length
    if (shortest is not None and len(value) < shortest) or (
        longest is not None and len(value) > longest
    ):
        return f"a length of {_range_in_words(shortest, longest)}"
    least, most = constraints.min, constraints.max
    if (least is not None and value < least) or (most is not None and value > most):
        return f"a value of {_range_in_words(least, most)}"
    return None


def _range_in_words(low: float | None, high: float | None) -> str:
    if low is None:
        return f"at most {high}"
    if high is None:
        return f"at least {low}"
    return f"exactly {low}" if low == high else f"{low} to {high}"
