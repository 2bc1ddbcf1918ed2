"""Records, enums and constants."""

import sys
from collections import Counter

from touba.air.check.constraints import misplaced_constraint, unmet_by_literal
from touba.air.check.context import Context, repeats, shown
from touba.air.check.expressions import expect
from touba.air.check.operators import converted_text, literal_value
from touba.air.dates import is_date
from touba.air.decimals import as_decimal
from touba.air.definitions import Constant, Enum, Field, Record
from touba.air.expressions import Absent, Builtin, Expression, Invalid, ListOf, Member
from touba.air.refs import INT, MAX_INT, ListType, is_unresolved, name_of
from touba.diagnostics import Label


def check_enum(context: Context, enum: Enum) -> None:
    for member, count in Counter(enum.members).items():
        if count > 1:
            message = f"`{name_of(enum.ref)}` lists `{member}` more than once"
            context.repeated("DuplicateEnumVariant", message, context.clauses(enum.span, member))
    if enum.spellings:
        _check_spellings(context, enum)


def _check_spellings(context: Context, enum: Enum) -> None:
    if len(enum.spellings) != len(enum.members):
        message = f"`{name_of(enum.ref)}` needs one spelling for each member"
        context.report("UnknownEnumVariant", enum.span, message)
        return
    members: dict[str, str] = {}
    for member, spelling in zip(enum.members, enum.spellings, strict=True):
        if (first := members.setdefault(spelling, member)) != member:
            context.report(
                "DuplicateEnumVariant",
                context.clauses(enum.span, member)[0],
                f"`{member}` has the same spelling as `{first}`",
                "Give each member a spelling of its own.",
                Label(context.clauses(enum.span, first)[0], "first here"),
            )


def check_constant(context: Context, constant: Constant) -> None:
    declared, value = context.declared_type(constant.type, constant.span), constant.value
    if _is_plain(value) or type(value) is Member:
        expect(context, value, declared)
    else:
        message = f"the value of `{name_of(constant.ref)}` is not a literal"
        help = 'Use a scalar literal, `date("...")`, `decimal("...")` or an enum member.'
        context.report("UnsupportedModuleConstantExpression", value.span, message, help)


def check_record(context: Context, record: Record) -> None:
    for again, first in repeats(record.fields):
        message = f"`{name_of(record.ref)}` already has a field `{again.name}`"
        context.report("DuplicateField", again.span, message, "Rename or remove one.", first)
    for field in record.fields:
        if is_unresolved(context.declared_type(field.type, field.span)):
            continue
        if misplaced := misplaced_constraint(field):
            message = f"{misplaced}, and `{field.name}` is {shown(field.type)}"
            context.report("InvalidFieldConstraint", field.span, message, "Remove the constraint.")
        elif fault := _bounds_fault(field):
            context.report("InvalidFieldConstraint", field.span, fault, "Correct the bounds.")
        elif field.default is not None:
            _check_default(context, field, field.default)


def _bounds_fault(field: Field) -> str | None:
    if (it := field.constraints) is None:
        return None
    lengths = [bound for bound in (it.min_length, it.max_length) if bound is not None]
    if lengths != sorted(lengths) or not all(0 <= bound <= MAX_INT for bound in lengths):
        return f"`length N..M` needs 0 <= N <= M <= {MAX_INT}"
    bounds = [bound for bound in (it.min, it.max) if bound is not None]
    largest = MAX_INT if field.type == INT else sys.float_info.max
    if not all(abs(bound) <= largest for bound in bounds):
        return f"a bound is too large for {shown(field.type)}"
    if field.type == INT and any(bound % 1 for bound in bounds):
        return "the bounds of an Int are whole numbers"
    return "`min` is greater than `max`" if bounds != sorted(bounds) else None


def _check_default(context: Context, field: Field, default: Expression) -> None:
    code = "InvalidFieldDefault"
    is_empty = type(default) is Absent or (type(default) is ListOf and not default.items)
    if not (is_empty or _is_plain(default)):
        help = (
            'A default is a scalar literal, `date("...")`, `decimal("...")`, `none(TYPE)` or `[]`.'
        )
        context.report(code, default.span, "this cannot be a default", help)
    elif type(default) is ListOf and not isinstance(field.type, ListType):
        context.report(code, default.span, f"`[]` is not {shown(field.type)}", "Remove it.")
    elif (text := converted_text(default, "date")) is not None and not is_date(text):
        context.report(code, default.span, "this is not a date", 'Write it as "YYYY-MM-DD".')
    elif (text := converted_text(default, "decimal")) is not None and not as_decimal(text):
        context.report(code, default.span, "this is not a decimal", 'Write one such as "12.50".')
    elif expect(context, default, field.type, code=code) and (
        unmet := unmet_by_literal(field, default)
    ):
        message = f"the default of `{field.name}` needs {unmet}"
        context.report(code, default.span, message, "Change the default, or the constraint.")


def _is_plain(value: Expression) -> bool:
    forms = literal_value(value), converted_text(value, "date"), converted_text(value, "decimal")
    return forms != (None, None, None) or _is_reported(value)


def _is_reported(value: Expression) -> bool:
    return type(value) is Invalid or (
        type(value) is Builtin and any(type(it) is Invalid for it in value.arguments)
    )
