"""Expressions."""

from typing import Literal, assert_never, cast

from touba.air import expressions as e
from touba.air.refs import BOOLEAN, FLOAT, INT, TEXT, UNRESOLVED, UNRESOLVED_TYPE, kind_of
from touba.compiler.lower import literals
from touba.compiler.lower.types import lower_type, named_type
from touba.compiler.names import Namespace
from touba.diagnostics.phrases import either, quoted
from touba.syntax import Token
from touba.syntax import nodes as n


def lower_expression(node: n.Expression, names: Namespace) -> e.Expression:
    match node:
        case n.Local():
            return e.Local(node.token.value, node.token.span)
        case n.String():
            return _text(node.token, names)
        case n.Number():
            return _number(node, names)
        case n.Access():
            return _access(node, names)
        case n.Chain():
            return _chain(node, names)
        case n.Group():
            return lower_expression(node.inner, names)
        case n.Global():
            return lower_constant(node, names)
        case n.Boolean():
            return e.Literal(BOOLEAN, node.token.value == "true", node.span)
        case n.Template():
            return _template(node, names)
        case n.Prefix():
            return _prefix(node, names)
        case n.Builtin():
            return _builtin(node, names)
        case n.Absent():
            inner = lower_type(node.type_use, names)
            return e.Invalid(node.span) if inner == UNRESOLVED_TYPE else e.Absent(inner, node.span)
        case n.List():
            return e.ListOf(tuple([lower_expression(it, names) for it in node.items]), node.span)
        case n.Comprehension():
            return _comprehension(node, names)
        case n.Record():
            type_ref = named_type(node.name, names, "UnknownRecordType")
            fields = [lower_pair(it, names) for it in node.fields]
            return e.NewRecord(type_ref, tuple(fields), node.span)
        case n.Copy():
            original = lower_expression(node.original, names)
            return e.Copy(original, tuple([lower_pair(it, names) for it in node.fields]), node.span)
        case _:
            assert_never(node)


def lower_pair(node: n.Named, names: Namespace) -> e.Named:
    return e.Named(node.name.value, lower_expression(node.value, names), node.name.span)


def lower_constant(
    node: n.Global, names: Namespace, code: str = "UnsupportedExpression"
) -> e.Expression:
    help = "A capitalised name is a value only if `define` declares it."
    ref = names.resolve(node.token, ("constant",), "constant", code, help)
    return e.Invalid(node.span) if ref == UNRESOLVED else e.ConstantUse(ref, node.span)


def _number(node: n.Number | n.Prefix, names: Namespace) -> e.Expression:
    value = literals.number(node)
    if value is None:
        literals.report_too_large(node, names.report)
        return e.Invalid(node.span)
    return e.Literal(INT if isinstance(value, int) else FLOAT, value, node.span)


def _text(token: Token, names: Namespace) -> e.Expression:
    text = literals.string(token, names.report)
    return e.Invalid(token.span) if text is None else e.Literal(TEXT, text, token.span)


def _template(node: n.Template, names: Namespace) -> e.Expression:
    parts = [
        _text(part, names) if isinstance(part, Token) else lower_expression(part, names)
        for part in node.parts
    ]
    return e.Template(tuple(parts), node.span)


def _prefix(node: n.Prefix, names: Namespace) -> e.Expression:
    if literals.is_number(node):
        return _number(node, names)
    operator = cast(Literal["not", "-"], node.operator.value)
    return e.Unary(operator, lower_expression(node.operand, names), node.span)


def _chain(node: n.Chain, names: Namespace) -> e.Expression:
    left, *others = node.operands
    is_negated = isinstance(left, n.Prefix) and left.operator.value == "not"
    if is_negated and isinstance(node, n.ComparisonChain):
        sign = node.operators[0].value
        names.report.warning(
            "AmbiguousNegation",
            f"`not` applies only to the left side of `{sign}`",
            left.span,
            help=f"Write `not (a {sign} b)` to negate the comparison, or `(not a) {sign} b`.",
        )
    first = lower_expression(left, names)
    links = [
        e.Link(cast(e.Operator, operator.value), lower_expression(operand, names))
        for operator, operand in zip(node.operators, others, strict=True)
    ]
    return e.Chain(first, tuple(links), node.span)


def _access(node: n.Access, names: Namespace) -> e.Expression:
    subject, name = node.subject, node.name.value
    if isinstance(subject, n.Global):
        symbol = names.visible.get(subject.token.value)
        if symbol is None or kind_of(symbol.ref) != "constant":
            enum = named_type(subject.token, names, "UnknownTypeReference")
            is_known = enum != UNRESOLVED_TYPE
            return e.Member(enum, name, node.span) if is_known else e.Invalid(node.span)
    return e.FieldAccess(lower_expression(subject, names), name, node.span)


def _builtin(node: n.Builtin, names: Namespace) -> e.Expression:
    name = node.name.value
    arguments = [lower_expression(argument, names) for argument in node.arguments]
    arity = e.ARITY.get(name)
    if arity == len(arguments):
        return e.Builtin(cast(e.BuiltinName, name), tuple(arguments), node.span)
    if arity is None:
        known = sorted([*e.ARITY, "none"])
        message = f"there is no built-in named {quoted(name)}"
        help = names.report.suggest(name, known) or f"They are {either(map(quoted, known))}."
        names.report.error("ParseError", message, node.name.span, help=help)
    else:
        message = f"`{name}` takes {e.ARITY_IN_WORDS[arity]}, not {len(arguments)}"
        names.report.error("ParseError", message, node.span)
    return e.Invalid(node.span)


def _comprehension(node: n.Comprehension, names: Namespace) -> e.Expression:
    item, source = lower_expression(node.item, names), lower_expression(node.source, names)
    condition = lower_expression(node.condition, names) if node.condition else None
    return e.Comprehension(item, node.name.value, source, condition, node.span)
