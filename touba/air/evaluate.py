"""Expressions, turned once into closures. Pure, and safe to call from several threads."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, assert_never

from touba.air import decimals, operations
from touba.air.builtins import implementation
from touba.air.check import Checked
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
    NewRecord,
    Template,
    Unary,
)
from touba.air.operations import MAX_WORK, Meter, decimal_in_range, in_range, spend
from touba.air.refs import DECIMAL, FLOAT, INT, ListType, TypeRef, type_name
from touba.air.types import enum_of, inside, record_of, unmet_constraint
from touba.air.walk import parts_of
from touba.diagnostics import Span
from touba.diagnostics.faults import Fault

Locals: TypeAlias = dict[str, Any]
Step: TypeAlias = Callable[[Locals, Meter], Any]

NOW = "now()"
"""The local that holds the time, as a DateTime, for an expression that calls `now()`."""

_BUILDING_UNITS = 5
_NUMBER_CLASSES: dict[TypeRef, type] = {INT: int, FLOAT: float}
_WIDENED: dict[TypeRef | None, type] = {FLOAT: float, DECIMAL: str}


def free_names(expression: Expression) -> tuple[str, ...]:
    """The locals that an expression reads, each once."""
    return tuple(dict.fromkeys(_free_names(expression, frozenset())))


def _free_names(node: Expression, bound: frozenset[str]) -> Iterator[str]:
    parts = parts_of(node)
    if type(node) is Local and node.name not in bound:
        yield node.name
    elif type(node) is Builtin and node.name == "now":
        yield NOW
    elif type(node) is Comprehension:
        yield from _free_names(node.source, bound)
        parts, bound = parts[1:], bound | {node.name}
    for part in parts:
        yield from _free_names(part, bound)


class Evaluator:
    """The locals must be of their declared types, a Float being a `float`; some may be unset."""

    def __init__(self, checked: Checked, max_loop_iterations: int | None) -> None:
        self._checked = checked
        self._program = checked.program
        self._types = checked.types
        self._max_loop_iterations = max_loop_iterations
        self._fields: dict[TypeRef, dict[str, Field]] = {}
        self._blanks: dict[TypeRef, dict[str, Any]] = {}

    def compile(
        self, expression: Expression, expected: TypeRef | None = None
    ) -> Callable[[Locals], Any]:
        step = self._step(expression, expected)
        return lambda values: step(values, [MAX_WORK])

    def _step(self, node: Expression, expected: TypeRef | None = None) -> Step:
        widened = _WIDENED.get(expected)
        if widened is not None:
            step = self._step(node)
            return lambda values, meter: widened(step(values, meter))
        match node:
            case Local():
                return self._local(node)
            case Literal():
                return self._literal(node)
            case Chain():
                return self._chain(node)
            case FieldAccess():
                return self._field_access(node)
            case ConstantUse():
                return self._constant(node)
            case Member():
                return self._member(node)
            case Template():
                return self._template(node)
            case Unary():
                return self._unary(node)
            case Builtin():
                return self._builtin(node)
            case ListOf():
                return self._list(node)
            case Comprehension():
                return self._comprehension(node)
            case NewRecord():
                return self._new_record(node)
            case Copy():
                return self._copy(node)
            case Absent():
                return _always({"present": False})
            case Invalid():
                raise ValueError("a program with errors cannot be evaluated")
            case _:
                assert_never(node)

    def _literal(self, node: Literal) -> Step:
        number = _NUMBER_CLASSES.get(node.type)
        return _always(number(node.value) if number else node.value)

    def _member(self, node: Member) -> Step:
        enum = enum_of(self._program, node.enum)
        assert enum is not None
        return _always(enum.values[enum.members.index(node.name)])

    def _constant(self, node: ConstantUse) -> Step:
        constant = self._program.definitions[node.ref]
        assert isinstance(constant, Constant)
        return _always(self.compile(constant.value, constant.type)({}))

    def _local(self, node: Local) -> Step:
        name = node.name

        def read(values: Locals, meter: Meter) -> Any:
            try:
                return values[name]
            except KeyError:
                message = f"`{name}` is unset: a bare call found no value of that name"
                raise Fault("RuntimeFailure", message, span=node.span) from None

        return read

    def _field_access(self, node: FieldAccess) -> Step:
        record, name = self._step(node.record), node.name
        return lambda values, meter: record(values, meter)[name]

    def _template(self, node: Template) -> Step:
        return _joining([self._step(part) for part in node.parts], node.span)

    def _unary(self, node: Unary) -> Step:
        operand = self._step(node.operand)
        if node.operator == "not":
            return lambda values, meter: not operand(values, meter)
        if self._types.get(id(node)) is DECIMAL:
            return lambda values, meter: decimals.negated(operand(values, meter))
        return lambda values, meter: -operand(values, meter)

    def _chain(self, node: Chain) -> Step:
        operands, span = [self._step(part) for part in parts_of(node)], node.span
        operator = node.links[0].operator
        if operator in ("and", "or"):
            return _short_circuit(operands, decisive=operator == "or")
        if operator == "++":
            return _joining(operands, span)
        types = [self._types.get(id(part)) for part in parts_of(node)]
        if operator in operations.ARITHMETIC:
            return _arithmetic(node, operands, types)
        if compare := operations.ORDERINGS.get(operator):
            left, right = operands
            if key := operations.order_key(*types):
                left, right = _keyed(left, key, span), _keyed(right, key, span)
            return lambda values, meter: compare(left(values, meter), right(values, meter))
        compared = DECIMAL if DECIMAL in types else types[0]
        return self._equality(operands, compared, operator == "==", span)

    def _equality(
        self, operands: list[Step], type_ref: TypeRef | None, wanted: bool, span: Span
    ) -> Step:
        (left, right), program = operands, self._program

        def compare(values: Locals, meter: Meter) -> bool:
            a, b = left(values, meter), right(values, meter)
            operations.spend_on_equality(a, b, meter, span)
            return (operations.equal(program, type_ref, a, b) if type_ref else a == b) is wanted

        return compare

    def _list(self, node: ListOf) -> Step:
        item_type = inside(ListType, self._types[id(node)])
        items = [self._step(item, item_type) for item in node.items]
        return lambda values, meter: [item(values, meter) for item in items]

    def _comprehension(self, node: Comprehension) -> Step:
        source, item = self._capped(node.source, node.span), self._step(node.item)
        condition = None if node.condition is None else self._step(node.condition)
        name, span, outer_names = node.name, node.span, free_names(node)
        units = _units(node.item) + (0 if node.condition is None else _units(node.condition))

        def comprehend(values: Locals, meter: Meter) -> list[Any]:
            items = source(values, meter)
            spend(meter, len(items) * units, span)
            inner = {it: values[it] for it in outer_names if it in values}
            results = []
            for inner[name] in items:
                if condition is None or condition(inner, meter):
                    results.append(item(inner, meter))
            operations.check_list_length(len(results), span)
            return results

        return comprehend

    def _capped(self, node: Expression, span: Span) -> Step:
        """A list to go through, held to the host's loop limit."""
        source, limit = self._step(node), self._max_loop_iterations
        if limit is None:
            return source

        def capped(values: Locals, meter: Meter) -> Any:
            if len(items := source(values, meter)) > limit:
                message = f"the list has more items than the loop limit of {limit}"
                raise Fault("LoopIterationLimitExceeded", message, span=span)
            return items

        return capped

    def _builtin(self, node: Builtin) -> Step:
        span, apply = node.span, implementation(node, self._checked)
        if node.name == "now":
            arguments = [self._local(Local(NOW, span))]
        elif node.name in ("sum", "sort"):
            arguments = [self._capped(node.arguments[0], span)]
        else:
            arguments = [self._step(it) for it in node.arguments]
        if len(arguments) == 1:
            [only] = arguments
            return lambda values, meter: apply(only(values, meter), meter, span)
        return lambda values, meter: apply(*[it(values, meter) for it in arguments], meter, span)

    def _new_record(self, node: NewRecord) -> Step:
        if node.type not in self._blanks:
            # Every field is there, so that each record has its keys in the declared order.
            self._blanks[node.type] = {
                name: field.default and self.compile(field.default, field.type)({})
                for name, field in self._fields_of(node.type).items()
            }
        return self._updating(_always(self._blanks[node.type]), node, node.type)

    def _copy(self, node: Copy) -> Step:
        return self._updating(self._step(node.record), node, self._types[id(node)])

    def _fields_of(self, type_ref: TypeRef) -> dict[str, Field]:
        if type_ref not in self._fields:
            record = record_of(self._program, type_ref)
            assert record is not None
            self._fields[type_ref] = {field.name: field for field in record.fields}
        return self._fields[type_ref]

    def _updating(self, base: Step, node: NewRecord | Copy, type_ref: TypeRef) -> Step:
        fields, span = self._fields_of(type_ref), node.span
        changes = []
        for given in node.fields:
            field = fields[given.name]
            step = self._step(given.value, field.type)
            changes.append((given.name, _constrained(step, field, type_ref, given.span)))

        def update(values: Locals, meter: Meter) -> Any:
            spend(meter, len(fields), span)
            record = base(values, meter).copy()
            for name, step in changes:
                record[name] = step(values, meter)
            return record

        return update


def _always(value: Any) -> Step:
    return lambda values, meter: value


def _units(node: Expression) -> int:
    """The work of one evaluation, less what depends on the size of values."""
    builds = isinstance(node, Builtin | ListOf | Comprehension | NewRecord | Copy | Template)
    return (_BUILDING_UNITS if builds else 1) + sum(map(_units, parts_of(node)))


def _joining(parts: list[Step], span: Span) -> Step:
    joined = operations.joined
    return lambda values, meter: joined([part(values, meter) for part in parts], "", meter, span)


def _short_circuit(operands: list[Step], *, decisive: bool) -> Step:
    def decide(values: Locals, meter: Meter) -> bool:
        for operand in operands:
            if bool(operand(values, meter)) is decisive:
                return decisive
        return not decisive

    return decide


def _keyed(step: Step, key: Callable[[Any], Any], span: Span) -> Step:
    def keyed(values: Locals, meter: Meter) -> Any:
        spend(meter, _BUILDING_UNITS, span)
        return key(step(values, meter))

    return keyed


def _arithmetic(node: Chain, operands: list[Step], types: list[TypeRef | None]) -> Step:
    first, span = operands[0], node.span
    # What stands before the first Decimal is Int arithmetic.
    decimals_from = types.index(DECIMAL) if DECIMAL in types else len(types)
    rest = [
        (link.operator, operands[index], index >= decimals_from)
        for index, link in enumerate(node.links, 1)
    ]

    def calculate(values: Locals, meter: Meter) -> Any:
        result = first(values, meter)
        try:
            for operator, operand, is_decimal in rest:
                value = operand(values, meter)
                if is_decimal:
                    spend(meter, operations.DECIMAL_UNITS, span)
                    result = decimal_in_range(decimals.calculate(operator, result, value), span)
                else:
                    result = in_range(operations.ARITHMETIC[operator](result, value), span)
        except ZeroDivisionError:
            raise Fault("RuntimeFailure", "division by zero", span=span) from None
        return result

    return calculate


def _constrained(step: Step, field: Field, record: TypeRef, span: Span) -> Step:
    if (constraints := field.constraints) is None:
        return step

    def constrained(values: Locals, meter: Meter) -> Any:
        value = step(values, meter)
        if constraints.digits:
            spend(meter, len(value) // operations.CHARACTERS_PER_UNIT, span)
        if unmet := unmet_constraint(constraints, value):
            message = f"`{type_name(record)}.{field.name}` needs {unmet}"
            raise Fault("RecordValueInvalid", message, span=span)
        return value

    return constrained
