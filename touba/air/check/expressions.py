"""The type of each expression. Whether it fits its place is judged by `expect`."""

import sys
from typing import Any, assert_never

from touba.air.check.builtins import BuiltinCheck
from touba.air.check.constraints import unmet_by_literal
from touba.air.check.context import (
    MAX_NESTING,
    Context,
    Hint,
    Slots,
    Visible,
    fits,
    inner_hint,
    listed,
    repeats,
    shown,
)
from touba.air.check.mismatches import OPEN_IT, bad_date, bad_operand, mismatch
from touba.air.check.operators import binary_type, unary_type
from touba.air.dates import is_date
from touba.air.definitions import Constant, Field
from touba.air.expressions import (
    Absent,
    Builtin,
    Chain,
    Comprehension,
    ConstantUse,
    Copy,
    Expression,
    FieldAccess,
    Invalid,
    ListOf,
    Literal,
    Local,
    Member,
    Named,
    NewRecord,
    Template,
    Unary,
)
from touba.air.refs import (
    BOOLEAN,
    DATE,
    FLOAT,
    INT,
    MAX_INT,
    MAX_TYPE_NESTING,
    TEXT,
    UNRESOLVED,
    UNRESOLVED_TYPE,
    ListType,
    OptionalType,
    TypeRef,
    is_unresolved,
    unwrapped,
)
from touba.air.type_text import type_text
from touba.air.types import inside
from touba.diagnostics import Label

_PLAIN = frozenset({TEXT, INT, FLOAT, BOOLEAN, DATE})
# JSON tools write 3 as 3.0, and 3.0 as 3.
_LITERAL_CLASSES: dict[TypeRef, tuple[type, ...]] = {
    TEXT: (str,),
    DATE: (str,),
    BOOLEAN: (bool,),
    INT: (int, float),
    FLOAT: (int, float),
}


def infer(context: Context, expression: Expression, hint: Hint = None) -> TypeRef:
    if context.depth > MAX_NESTING:
        message = f"this expression nests more than {MAX_NESTING} deep"
        help = "Name its parts with `bind`."
        return context.report("SourceComplexityExceeded", expression.span, message, help)
    context.depth += 1
    found: TypeRef
    match expression:
        case Local():
            found = _local(context, expression)
        case Literal():
            found = _literal(context, expression)
        case Chain():
            found = _chain(context, expression)
        case FieldAccess():
            found = _field_access(context, expression)
        case ConstantUse():
            found = _constant(context, expression)
        case Member():
            found = _member(context, expression)
        case Template():
            found = _template(context, expression)
        case Unary():
            found = unary_type(context, expression, infer(context, expression.operand))
        case Builtin():
            found = context.types[id(expression)] = BuiltinCheck(
                context, expression, hint, infer
            ).result()
        case Absent():
            found = OptionalType(context.declared_type(expression.type, expression.span))
        case ListOf():
            found = _list(context, expression, hint)
        case Comprehension():
            found = _comprehension(context, expression, hint)
        case NewRecord():
            found = _new_record(context, expression)
        case Copy():
            found = _copy(context, expression)
        case Invalid():
            found = UNRESOLVED_TYPE
        case _:
            assert_never(expression)
    context.depth -= 1
    if found in _PLAIN:
        return found
    # Loop variables let inferred types grow past what can be written.
    if len(unwrapped(found)[0]) > MAX_TYPE_NESTING + MAX_NESTING:
        message = f"the type of this nests more than {MAX_TYPE_NESTING + MAX_NESTING} deep"
        return context.report("SourceComplexityExceeded", expression.span, message, "Use a record.")
    context.types[id(expression)] = found
    return found


def expect(
    context: Context,
    expression: Expression,
    expected: TypeRef,
    because: Label | None = None,
    code: str = "IncompatibleExpressionType",
) -> bool:
    """Check an expression against the type of its place. True when nothing is wrong with it."""
    before = len(context.diagnostics)
    actual = infer(context, expression, expected)
    if not fits(actual, expected):
        mismatch(context, expression, actual, expected, because, code)
    return len(context.diagnostics) == before and not (
        is_unresolved(actual) or is_unresolved(expected)
    )


def item_type(context: Context, collection: Expression) -> TypeRef:
    """The type of what a loop, comprehension or `parallel` goes through."""
    actual = infer(context, collection)
    if is_unresolved(actual):
        return UNRESOLVED_TYPE
    return inside(ListType, actual) or context.report(
        "InvalidLoopCollection",
        collection.span,
        f"cannot go through {shown(actual)} item by item",
        OPEN_IT if isinstance(actual, OptionalType) else "Use a List.",
    )


def _literal(context: Context, node: Literal) -> TypeRef:
    value: Any = node.value
    if type(value) not in _LITERAL_CLASSES.get(node.type, ()) or (node.type == INT and value % 1):
        message = f"this literal's value is not of type `{type_text(node.type)}`"
        return context.report("IncompatibleExpressionType", node.span, message)
    if node.type in (INT, FLOAT):
        largest = MAX_INT if node.type == INT else sys.float_info.max
        if not abs(value) <= largest:
            message = f"this number is too large for {shown(node.type)}"
            help = f"The largest is {largest}."
            return context.report("InvalidNumericLiteral", node.span, message, help)
    elif node.type == DATE and not is_date(value):
        return bad_date(context, node)
    return node.type


def _local(context: Context, node: Local) -> TypeRef:
    if (visible := context.locals.get(node.name)) is not None:
        return visible.type
    help = context.suggest(node.name, context.locals, "values visible here")
    return context.report("UnknownValue", node.span, f"no value is named `{node.name}` here", help)


def _constant(context: Context, node: ConstantUse) -> TypeRef:
    if isinstance(constant := context.definitions.get(node.ref), Constant):
        return context.usable_type(constant.type)
    if node.ref == UNRESOLVED:
        return UNRESOLVED_TYPE
    return context.report("UnknownReference", node.span, f"`{node.ref}` is not a constant")


def _member(context: Context, node: Member) -> TypeRef:
    if is_unresolved(context.declared_type(node.enum, node.span)):
        return UNRESOLVED_TYPE
    members = context.members(node.enum)
    if members is None:
        message, help = f"{shown(node.enum)} is not an enum", "Only an enum has members."
    elif node.name not in members:
        message = f"{shown(node.enum)} has no member `{node.name}`"
        help = context.suggest(node.name, members, "members")
    else:
        return node.enum
    return context.report("UnknownEnumVariant", node.span, message, help)


def _template(context: Context, node: Template) -> TypeRef:
    for part in node.parts:
        if (actual := infer(context, part)) != TEXT:
            help = "A hole takes Text. Convert the value with `text(...)`."
            bad_operand(context, "an f-string's hole", part, actual, help)
    return TEXT


def _chain(context: Context, node: Chain) -> TypeRef:
    left = infer(context, node.first)
    for index, link in enumerate(node.links):
        left = binary_type(context, node, index, left, infer(context, link.operand))
    return left


def _field_access(context: Context, node: FieldAccess) -> TypeRef:
    record = infer(context, node.record)
    if (fields := context.fields(record)) is None:
        help = OPEN_IT if isinstance(record, OptionalType) else "Only a record has fields."
        return bad_operand(context, f"`.{node.name}`", node.record, record, help)
    if (field := fields.by_name.get(node.name)) is not None:
        return context.usable_type(field.type)
    message = f"{shown(record)} has no field `{node.name}`"
    help = context.suggest(node.name, fields.by_name, "fields")
    return context.report("UnknownExpressionField", node.span, message, help)


def _list(context: Context, node: ListOf, hint: Hint) -> TypeRef:
    wanted = inner_hint(ListType, hint)
    if wanted is None and not node.items:
        message = "nothing here says what this empty list holds"
        help = "Give it a type first: `bind empty as List of Text = []`."
        return context.report("InvalidExpressionOperandType", node.span, message, help)
    found: list[TypeRef] = []
    for item in node.items:
        found.append(infer(context, item, wanted))
        wanted = wanted or found[0]
    assert wanted is not None
    if len(set(found)) == 1 and not fits(found[0], wanted):
        wanted = found[0]  # One fault, the list's own, in place of one for each item.
    for item, actual in zip(node.items, found, strict=True):
        if not fits(actual, wanted):
            wanted = mismatch(context, item, actual, wanted)
    return ListType(wanted)


def _comprehension(context: Context, node: Comprehension, hint: Hint) -> TypeRef:
    hidden = context.locals.get(node.name)
    context.locals[node.name] = Visible(item_type(context, node.source), node.span)
    if node.condition is not None:
        expect(context, node.condition, BOOLEAN)
    item = infer(context, node.item, inner_hint(ListType, hint))
    context.restore(node.name, hidden)
    return ListType(item)


def _new_record(context: Context, node: NewRecord) -> TypeRef:
    record = context.declared_type(node.type, node.span)
    if (fields := _record_fields(context, node, record)) is None:
        return UNRESOLVED_TYPE
    if missing := context.left_out(fields, dict.fromkeys(it.name for it in node.fields)):
        message = f"this {shown(record)} lacks {listed(missing)}"
        help = "Give every field that has no default."
        context.report("MissingRecordField", node.span, message, help)
    return record


def _copy(context: Context, node: Copy) -> TypeRef:
    record = infer(context, node.record)
    return record if _record_fields(context, node, record) else UNRESOLVED_TYPE


def _record_fields(
    context: Context, node: NewRecord | Copy, record: TypeRef
) -> Slots[Field] | None:
    fields = context.fields(record)
    if fields is None and not is_unresolved(record):
        message, help = f"{shown(record)} is not a record", "Use a type declared with `type`."
        context.report("UnknownRecordType", node.span, message, help)
    for again, first in repeats(node.fields):
        message = f"the field `{again.name}` is given twice"
        context.report("DuplicateRecordField", again.span, message, "Remove one.", first)
    for given in node.fields:
        field = fields.by_name.get(given.name) if fields else None
        if field is None:
            infer(context, given.value, UNRESOLVED_TYPE)
            if fields:
                message = f"{shown(record)} has no field `{given.name}`"
                help = context.suggest(given.name, fields.by_name, "fields")
                context.report("UnknownRecordField", given.span, message, help)
            continue
        declared, expected = Label(field.span, "declared here"), context.usable_type(field.type)
        if expect(context, given.value, expected, declared, "RecordFieldTypeMismatch"):
            _within_constraints(context, field, given, declared)
    return fields


def _within_constraints(context: Context, field: Field, given: Named, declared: Label) -> None:
    if unmet := unmet_by_literal(field, given.value):
        message = f"the field `{field.name}` needs {unmet}"
        help = "Change the value, or the field's constraint."
        context.report("InvalidFieldConstraint", given.value.span, message, help, declared)
