"""Expressions and types."""

from collections.abc import Callable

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
    Link,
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
    FLOAT,
    INT,
    TEXT,
    UNRESOLVED,
    UNRESOLVED_TYPE,
    BuiltinType,
    Container,
    DeclaredType,
    ListType,
    OptionalType,
    TypeRef,
    kind_of,
)
from touba.compiler.lower import literals
from touba.compiler.names import BUILTIN_TYPES, Namespace
from touba.diagnostics.phrases import either, quoted
from touba.syntax import Node, Token

_WRAPPERS: dict[str, type[Container]] = {"List": ListType, "Optional": OptionalType}
_TYPE_ADVICE = {
    **{name: f"Write `{name} of Text`, or of any other type." for name in _WRAPPERS},
    **dict.fromkeys(("String", "Str"), "The type of strings is `Text`."),
    **dict.fromkeys(("Integer", "Number", "Double"), "Numbers are `Int` or `Float`."),
}


def lower_type(node: Node, names: Namespace) -> TypeRef:
    head = node.children[0]
    if len(node.children) == 1:
        return named_type(head, names, "UnknownTypeReference")
    inner = lower_type(node.children[2], names)
    if head.value not in _WRAPPERS:
        message = f"expected `List` or `Optional` before `of`, found {quoted(head.value)}"
        names.report.error("ParseError", message, head.span)
        return UNRESOLVED_TYPE
    return inner if inner == UNRESOLVED_TYPE else _WRAPPERS[head.value](inner)


def named_type(name: Token, names: Namespace, code: str) -> TypeRef:
    symbol = names.visible.get(name.value)
    # A declared type hides the built-in of its name.
    if name.value in BUILTIN_TYPES and not (symbol and kind_of(symbol.ref) == "type"):
        return BuiltinType(name.value)
    return DeclaredType(
        names.resolve(name, ("type",), "type", code, _TYPE_ADVICE.get(name.value, ""))
    )


def lower_expression(node: Node, names: Namespace) -> Expression:
    while node.type == "group":
        node = node.children[1]
    return _FORMS[node.type](node, names)


def lower_pair(node: Node, names: Namespace) -> Named:
    name, _, value = node.children
    return Named(name.value, lower_expression(value, names), name.span)


def lower_constant(node: Node, names: Namespace, code: str = "UnsupportedExpression") -> Expression:
    help = "A capitalised name is a value only if `define` declares it."
    ref = names.resolve(node.children[0], ("constant",), "constant", code, help)
    return Invalid(node.span) if ref == UNRESOLVED else ConstantUse(ref, node.span)


def _local(node: Node, _: Namespace) -> Expression:
    name = node.children[0]
    return Local(name.value, name.span)


def _number(node: Node, names: Namespace) -> Expression:
    value = literals.number(node, names.report)
    if value is None:
        return Invalid(node.span)
    return Literal(INT if isinstance(value, int) else FLOAT, value, node.span)


def _text(token: Token, names: Namespace) -> Expression:
    text = literals.string(token, names.report)
    return Invalid(token.span) if text is None else Literal(TEXT, text, token.span)


def _template(node: Node, names: Namespace) -> Expression:
    parts = []
    for child in node.children:
        if isinstance(child, Node):
            parts.append(lower_expression(child, names))
        elif child.type == "TEMPLATE_TEXT":
            parts.append(_text(child, names))
    return Template(tuple(parts), node.span)


def _prefix(node: Node, names: Namespace) -> Expression:
    if literals.is_number(node):
        return _number(node, names)
    operator, operand = node.children
    return Unary(operator.value, lower_expression(operand, names), node.span)


def _chain(node: Node, names: Namespace) -> Expression:
    children = node.children
    first = lower_expression(children[0], names)
    links = [
        Link(children[index].value, lower_expression(children[index + 1], names))
        for index in range(1, len(children), 2)
    ]
    return Chain(first, tuple(links), node.span)


def _comparison(node: Node, names: Namespace) -> Expression:
    left, operator, _ = node.children
    if left.type == "prefix" and left.children[0].value == "not":
        sign = operator.value
        names.report.warning(
            "AmbiguousNegation",
            f"`not` applies only to the left side of `{sign}`",
            left.span,
            help=f"Write `not (a {sign} b)` to negate the comparison, or `(not a) {sign} b`.",
        )
    return _chain(node, names)


def _access(node: Node, names: Namespace) -> Expression:
    subject, _, name = node.children
    if subject.type == "global":
        symbol = names.visible.get(subject.children[0].value)
        if symbol is None or kind_of(symbol.ref) != "constant":
            enum = named_type(subject.children[0], names, "UnknownTypeReference")
            return (
                Invalid(node.span)
                if enum == UNRESOLVED_TYPE
                else Member(enum, name.value, node.span)
            )
    return FieldAccess(lower_expression(subject, names), name.value, node.span)


def _builtin(node: Node, names: Namespace) -> Expression:
    name = node.children[0]
    arguments = [lower_expression(argument, names) for argument in node.nodes]
    arity = ARITY.get(name.value)
    if arity == len(arguments):
        return Builtin(name.value, tuple(arguments), node.span)
    if arity is None:
        message = f"there is no built-in named {quoted(name.value)}"
        help = f"The built-ins are {either(map(quoted, sorted([*ARITY, 'none'])))}."
        names.report.error("ParseError", message, name.span, help=help)
    else:
        message = f"`{name.value}` takes {ARITY_IN_WORDS[arity]}, not {len(arguments)}"
        names.report.error("ParseError", message, node.span)
    return Invalid(node.span)


def _none(node: Node, names: Namespace) -> Expression:
    inner = lower_type(node.children[2], names)
    return Invalid(node.span) if inner == UNRESOLVED_TYPE else Absent(inner, node.span)


def _list(node: Node, names: Namespace) -> Expression:
    return ListOf(tuple([lower_expression(item, names) for item in node.nodes]), node.span)


def _comprehension(node: Node, names: Namespace) -> Expression:
    item, source, *condition = [lower_expression(part, names) for part in node.nodes]
    name = node.children[3].value
    return Comprehension(item, name, source, condition[0] if condition else None, node.span)


def _record(node: Node, names: Namespace) -> Expression:
    type_ref = named_type(node.children[1], names, "UnknownRecordType")
    return NewRecord(type_ref, tuple([lower_pair(it, names) for it in node.nodes]), node.span)


def _copy(node: Node, names: Namespace) -> Expression:
    original, *pairs = node.nodes
    record = lower_expression(original, names)
    return Copy(record, tuple([lower_pair(pair, names) for pair in pairs]), node.span)


_FORMS: dict[str, Callable[[Node, Namespace], Expression]] = {
    "local": _local,
    "global": lower_constant,
    "number": _number,
    "string": lambda node, names: _text(node.children[0], names),
    "boolean": lambda node, _: Literal(BOOLEAN, node.children[0].value == "true", node.span),
    "template": _template,
    "prefix": _prefix,
    "chain": _chain,
    "comparison_chain": _comparison,
    "access": _access,
    "builtin": _builtin,
    "none": _none,
    "list": _list,
    "comprehension": _comprehension,
    "record": _record,
    "copy": _copy,
}
