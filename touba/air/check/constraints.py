"""Which constraints suit a field, and whether a literal meets them."""

from touba.air.check.operators import converted_text, literal_value
from touba.air.decimals import as_decimal
from touba.air.definitions import Field
from touba.air.expressions import Expression, ListOf
from touba.air.refs import TEXT, ListType
from touba.air.types import NUMBERS, unmet_constraint


def unmet_by_literal(field: Field, value: Expression) -> str | None:
    """The constraint that a literal of the field's type breaks, if any."""
    constraints = field.constraints
    known = value.items if type(value) is ListOf else literal_value(value)
    if text := converted_text(value, "decimal"):
        known = as_decimal(text)
    if constraints is None or known is None or misplaced_constraint(field):
        return None
    return unmet_constraint(constraints, known)


def misplaced_constraint(field: Field) -> str | None:
    """In words, why a constraint cannot sit on a field of this type."""
    if (it := field.constraints) is None:
        return None
    if it.digits and field.type != TEXT:
        return "`format` needs a Text"
    has_length = field.type == TEXT or isinstance(field.type, ListType)
    if (it.min_length, it.max_length) != (None, None) and not has_length:
        return "`length` needs a Text or a List"
    if (it.min, it.max) != (None, None) and field.type not in NUMBERS:
        return "`min` and `max` need an Int, a Float or a Decimal"
    return None
