"""Expressions, turned once into closures. Pure, and safe to call from several threads."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from touba.air import operations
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
    ListOf,
    Literal,
    Local,
    Member,
    NewRecord,
    Template,
    Unary,
)
from touba.air.operations import MAX_WORK, Meter, in_range, spend
from touba.air.refs import FLOAT, INT, ListType, TypeRef, type_name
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
        step = _BUILDERS[type(node)](self, node)
        return (lambda values, meter: float(step(values, meter))) if expected == FLOAT else step

    def _literal(self, node: Literal) -> Step:
        number = _NUMBER_CLASSES.get(node.type)
        return _always(number(node.value) if number else node.value)

    def _member(self, node: Member) -> Step:
        enum = enum_of(self._program, node.enum)
        assert enum is not None
        return _always(enum.values[enum.members.index(node.name)])

    def _absent(self, node: Absent) -> Step:
        return _always({"present": False})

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
        return lambda values, meter: -operand(values, meter)

    def _chain(self, node: Chain) -> Step:
        operands, span = [self._step(part) for part in parts_of(node)], node.span
        operator = node.links[0].operator
        if operator in ("and", "or"):
            return _short_circuit(operands, decisive=operator == "or")
        if operator == "++":
            return _joining(operands, span)
        if operator in operations.ARITHMETIC:
            return _arithmetic(node, operands)
        left, right = operands
        if compare := operations.ORDERINGS.get(operator):
            return lambda values, meter: compare(left(values, meter), right(values, meter))
        wanted, equal = operator == "==", operations.equal
        return lambda values, meter: (
            equal(left(values, meter), right(values, meter), meter, span) is wanted
        )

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
        span, goes_through = node.span, node.name in ("sum", "sort")
        first = (
            self._capped(node.arguments[0], span) if goes_through else self._step(node.arguments[0])
        )
        match node.name:
            case "text":
                return lambda values, meter: operations.as_text(first(values, meter))
            case "date":
                return lambda values, meter: operations.as_date(first(values, meter), span)
            case "some":
                return lambda values, meter: {"present": True, "value": first(values, meter)}
            case "length":
                return lambda values, meter: len(first(values, meter))
            case "sort":
                return lambda values, meter: operations.ordered(first(values, meter), meter, span)
            case "sum":
                zero, total = 0.0 if self._types[id(node)] == FLOAT else 0, operations.total
                return lambda values, meter: total(first(values, meter), zero, meter, span)
        second = self._step(node.arguments[1])
        combine = operations.joined if node.name == "join" else operations.concatenated
        return lambda values, meter: combine(
            first(values, meter), second(values, meter), meter, span
        )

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


def _arithmetic(node: Chain, operands: list[Step]) -> Step:
    first, span = operands[0], node.span
    rest = [
        (operations.ARITHMETIC[link.operator], operand)
        for link, operand in zip(node.links, operands[1:], strict=True)
    ]

    def calculate(values: Locals, meter: Meter) -> Any:
        result = first(values, meter)
        try:
            for apply, operand in rest:
                result = in_range(apply(result, operand(values, meter)), span)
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


_BUILDERS: dict[type, Callable[[Evaluator, Any], Step]] = {
    Literal: Evaluator._literal,
    Local: Evaluator._local,
    ConstantUse: Evaluator._constant,
    Member: Evaluator._member,
    Template: Evaluator._template,
    Unary: Evaluator._unary,
    Chain: Evaluator._chain,
    FieldAccess: Evaluator._field_access,
    Builtin: Evaluator._builtin,
    Absent: Evaluator._absent,
    ListOf: Evaluator._list,
    Comprehension: Evaluator._comprehension,
    NewRecord: Evaluator._new_record,
    Copy: Evaluator._copy,
}
