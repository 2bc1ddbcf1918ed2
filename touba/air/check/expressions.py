"""The type of each expression.

`hint` is the type that the place expects. It gives list literals their item type; whether the
result fits is judged by `expect`.
"""

import sys
from collections.abc import Callable
from typing import Any

from touba.air.check.context import (
    MAX_NESTING,
    Context,
    Slots,
    Visible,
    fits,
    listed,
    repeats,
    shown,
)
from touba.air.check.operators import binary_type, literal_value, unary_type
from touba.air.dates import is_date
from touba.air.definitions import Constant, Field
from touba.air.expressions import (
    ARITY,
    ARITY_IN_WORDS,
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
    TEXT,
    UNRESOLVED,
    UNRESOLVED_TYPE,
    Container,
    ListType,
    OptionalType,
    TypeRef,
    innermost,
    is_unresolved,
    unwrapped,
)
from touba.air.type_text import type_text
from touba.air.types import NUMBERS, SCALARS, inside, unmet_constraint
from touba.diagnostics import Label

Hint = TypeRef | None

_OPEN_IT = "Open it with `if present VALUE as NAME`."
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
    found = _RULES[type(expression)](context, expression, hint)
    context.depth -= 1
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
        _mismatch(context, expression, actual, expected, because, code)
    return len(context.diagnostics) == before and not (
        is_unresolved(actual) or is_unresolved(expected)
    )


def _mismatch(
    context: Context,
    expression: Expression,
    actual: TypeRef,
    expected: TypeRef,
    because: Label | None = None,
    code: str = "IncompatibleExpressionType",
) -> TypeRef:
    wanted, found = shown(expected), shown(actual)
    if wanted == found:  # Two modules declare the same name.
        wanted, found = f"`{type_text(expected)}`", f"`{type_text(actual)}`"
    return context.report(
        code,
        expression.span,
        f"expected {wanted}, found {found}",
        _conversion(actual, expected) or f"Use a value of type {wanted}.",
        *([because] if because else []),
        label=f"this is {found}",
    )


def _conversion(actual: TypeRef, expected: TypeRef) -> str | None:
    if expected == TEXT and actual in SCALARS:
        return "Convert it with `text(...)`."
    if (actual, expected) == (TEXT, DATE):
        return "Convert it with `date(...)`."
    if (actual, expected) == (FLOAT, INT):
        return "A Float never becomes an Int. To divide Ints to an Int, use `//`."
    if expected == OptionalType(actual):
        return "Wrap it in `some(...)`."
    if actual == OptionalType(expected):
        return _OPEN_IT
    if (unwrapped(actual)[0], innermost(actual), FLOAT) == (
        unwrapped(expected)[0],
        INT,
        innermost(expected),
    ):
        return "Int widens to Float only outside a List or Optional. Multiply each Int by `1.0`."
    return None


def item_type(context: Context, collection: Expression) -> TypeRef:
    """The type of what a loop, comprehension or `parallel` goes through."""
    actual = infer(context, collection)
    if is_unresolved(actual):
        return UNRESOLVED_TYPE
    return inside(ListType, actual) or context.report(
        "InvalidLoopCollection",
        collection.span,
        f"cannot go through {shown(actual)} item by item",
        _OPEN_IT if isinstance(actual, OptionalType) else "Use a List.",
    )


def bad_operand(
    context: Context, form: str, operand: Expression, actual: TypeRef, help: str
) -> TypeRef:
    if is_unresolved(actual):
        return UNRESOLVED_TYPE
    message = f"{form} cannot take {shown(actual)}"
    return context.report("InvalidExpressionOperandType", operand.span, message, help)


def unmet_by_literal(field: Field, value: Expression) -> str | None:
    """The constraint that a literal of the field's type breaks, if any."""
    constraints = field.constraints
    known = value.items if type(value) is ListOf else literal_value(value)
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
        return "`min` and `max` need an Int or a Float"
    return None


def _literal(context: Context, node: Literal, hint: Hint) -> TypeRef:
    value: Any = node.value
    if type(value) not in _LITERAL_CLASSES.get(node.type, ()) or (node.type == INT and value % 1):
        message = f"this literal's value is not of type `{type_text(node.type)}`"
        return context.report("IncompatibleExpressionType", node.span, message)
    if node.type in NUMBERS:
        largest = MAX_INT if node.type == INT else sys.float_info.max
        if not abs(value) <= largest:
            message = f"this number is too large for {shown(node.type)}"
            help = f"The largest is {largest}."
            return context.report("InvalidNumericLiteral", node.span, message, help)
    elif node.type == DATE and not is_date(value):
        return _bad_date(context, node)
    return node.type


def _bad_date(context: Context, node: Expression) -> TypeRef:
    help = 'Write a real day as "YYYY-MM-DD", in the years 0001 to 9999.'
    return context.report("InvalidExpressionOperandType", node.span, "this is not a date", help)


def _local(context: Context, node: Local, hint: Hint) -> TypeRef:
    if (visible := context.locals.get(node.name)) is not None:
        return visible.type
    help = context.suggest(node.name, context.locals, "values visible here")
    return context.report("UnknownValue", node.span, f"no value is named `{node.name}` here", help)


def _constant(context: Context, node: ConstantUse, hint: Hint) -> TypeRef:
    if isinstance(constant := context.definitions.get(node.ref), Constant):
        return context.usable_type(constant.type)
    if node.ref == UNRESOLVED:
        return UNRESOLVED_TYPE
    return context.report("UnknownReference", node.span, f"`{node.ref}` is not a constant")


def _member(context: Context, node: Member, hint: Hint) -> TypeRef:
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


def _template(context: Context, node: Template, hint: Hint) -> TypeRef:
    for part in node.parts:
        if (actual := infer(context, part)) != TEXT:
            help = "A hole takes Text. Convert the value with `text(...)`."
            bad_operand(context, "an f-string's hole", part, actual, help)
    return TEXT


def _unary(context: Context, node: Unary, hint: Hint) -> TypeRef:
    return unary_type(context, node, infer(context, node.operand))


def _chain(context: Context, node: Chain, hint: Hint) -> TypeRef:
    left = infer(context, node.first)
    for index, link in enumerate(node.links):
        left = binary_type(context, node, index, left, infer(context, link.operand))
    return left


def _field_access(context: Context, node: FieldAccess, hint: Hint) -> TypeRef:
    record = infer(context, node.record)
    if (fields := context.fields(record)) is None:
        help = _OPEN_IT if isinstance(record, OptionalType) else "Only a record has fields."
        return bad_operand(context, f"`.{node.name}`", node.record, record, help)
    if (field := fields.by_name.get(node.name)) is not None:
        return context.usable_type(field.type)
    message = f"{shown(record)} has no field `{node.name}`"
    help = context.suggest(node.name, fields.by_name, "fields")
    return context.report("UnknownExpressionField", node.span, message, help)


def _absent(context: Context, node: Absent, hint: Hint) -> TypeRef:
    return OptionalType(context.declared_type(node.type, node.span))


def _inner_hint(wrapper: type[Container], hint: Hint) -> Hint:
    return UNRESOLVED_TYPE if hint and is_unresolved(hint) else inside(wrapper, hint)


def _list(context: Context, node: ListOf, hint: Hint) -> TypeRef:
    wanted = _inner_hint(ListType, hint)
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
            wanted = _mismatch(context, item, actual, wanted)
    context.types[id(node)] = ListType(wanted)
    return ListType(wanted)


def _comprehension(context: Context, node: Comprehension, hint: Hint) -> TypeRef:
    hidden = context.locals.get(node.name)
    context.locals[node.name] = Visible(item_type(context, node.source), node.span)
    if node.condition is not None:
        expect(context, node.condition, BOOLEAN)
    item = infer(context, node.item, _inner_hint(ListType, hint))
    context.restore(node.name, hidden)
    return ListType(item)


def _new_record(context: Context, node: NewRecord, hint: Hint) -> TypeRef:
    record = context.declared_type(node.type, node.span)
    if (fields := _record_fields(context, node, record)) is None:
        return UNRESOLVED_TYPE
    if missing := context.left_out(fields, dict.fromkeys(it.name for it in node.fields)):
        message = f"this {shown(record)} lacks {listed(missing)}"
        help = "Give every field that has no default."
        context.report("MissingRecordField", node.span, message, help)
    return record


def _copy(context: Context, node: Copy, hint: Hint) -> TypeRef:
    record = context.types[id(node)] = infer(context, node.record)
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


def _builtin(context: Context, node: Builtin, hint: Hint) -> TypeRef:
    count = ARITY[node.name]
    if len(node.arguments) != count:
        message = f"`{node.name}` takes {ARITY_IN_WORDS[count]}"
        return context.report("InvalidExpressionOperandType", node.span, message)
    return _BUILTINS[node.name](context, node, hint)


def _text(context: Context, node: Builtin, hint: Hint) -> TypeRef:
    actual = infer(context, node.arguments[0])
    if actual not in SCALARS and context.members(actual) is None:
        help = "It takes a Text, Int, Float, Boolean, Date or enum."
        bad_operand(context, "`text`", node.arguments[0], actual, help)
    return TEXT


def _date(context: Context, node: Builtin, hint: Hint) -> TypeRef:
    [text] = node.arguments
    if expect(context, text, TEXT) and type(text) is Literal and not is_date(str(text.value)):
        _bad_date(context, text)
    return DATE


def _some(context: Context, node: Builtin, hint: Hint) -> TypeRef:
    return OptionalType(infer(context, node.arguments[0], _inner_hint(OptionalType, hint)))


def _length(context: Context, node: Builtin, hint: Hint) -> TypeRef:
    actual = infer(context, node.arguments[0])
    if actual != TEXT and not isinstance(actual, ListType):
        bad_operand(context, "`length`", node.arguments[0], actual, "It takes a Text or a List.")
    return INT


def _concat(context: Context, node: Builtin, hint: Hint) -> TypeRef:
    first, second = node.arguments
    if type(first) is ListOf and not first.items:
        first, second = second, first
    help = "It takes two Lists of the same type."
    one = infer(context, first, hint)
    if not isinstance(one, ListType):
        one = bad_operand(context, "`concat`", first, one, help)
    other = infer(context, second, one)
    if one == other or is_unresolved(one):
        return one
    return bad_operand(context, f"`concat` with {shown(one)}", second, other, help)


def _join(context: Context, node: Builtin, hint: Hint) -> TypeRef:
    expect(context, node.arguments[0], ListType(TEXT))
    expect(context, node.arguments[1], TEXT)
    return TEXT


def _sum(context: Context, node: Builtin, hint: Hint) -> TypeRef:
    [numbers] = node.arguments
    actual = infer(
        context, numbers, ListType(hint) if hint and hint in (INT, FLOAT, UNRESOLVED_TYPE) else None
    )
    item = inside(ListType, actual)
    if item is None or item not in NUMBERS:
        return bad_operand(context, "`sum`", numbers, actual, "It takes a List of Int or Float.")
    if (item, hint) == (INT, FLOAT):
        return _mismatch(context, numbers, actual, ListType(FLOAT))
    context.types[id(node)] = item
    return item


def _sort(context: Context, node: Builtin, hint: Hint) -> TypeRef:
    actual = infer(context, node.arguments[0], hint)
    if inside(ListType, actual) in (INT, FLOAT, TEXT):
        return actual
    help = "It takes a List of Int, Float or Text."
    return bad_operand(context, "`sort`", node.arguments[0], actual, help)


_BUILTINS: dict[str, Callable[[Context, Builtin, Hint], TypeRef]] = {
    "text": _text,
    "date": _date,
    "some": _some,
    "length": _length,
    "concat": _concat,
    "join": _join,
    "sum": _sum,
    "sort": _sort,
}
_RULES: dict[type, Callable[[Context, Any, Hint], TypeRef]] = {
    Literal: _literal,
    Local: _local,
    ConstantUse: _constant,
    Member: _member,
    Template: _template,
    Unary: _unary,
    Chain: _chain,
    FieldAccess: _field_access,
    Builtin: _builtin,
    Absent: _absent,
    ListOf: _list,
    Comprehension: _comprehension,
    NewRecord: _new_record,
    Copy: _copy,
    Invalid: lambda context, node, hint: UNRESOLVED_TYPE,
}
