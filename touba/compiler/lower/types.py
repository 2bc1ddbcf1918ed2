"""Types, as source text spells them."""

from touba.air.refs import CONTAINERS, UNRESOLVED_TYPE, DeclaredType, TypeRef, kind_of
from touba.compiler.names import BUILTIN_TYPES, Namespace
from touba.diagnostics.phrases import either, quoted
from touba.syntax import Token
from touba.syntax import nodes as n

_ADVICE = {
    **{name: f"Write `{name} of Text`, or of any other type." for name in CONTAINERS},
    **dict.fromkeys(("String", "Str"), "The type of strings is `Text`."),
    **dict.fromkeys(("Integer", "Number", "Double"), "Numbers are `Int`, `Float` or `Decimal`."),
    **dict.fromkeys(("Dict", "Object", "Any"), "Write `Map of T`, or `Json` for any value."),
    "Timestamp": "The type of instants is `DateTime`.",
}


def lower_type(node: n.TypeUse, names: Namespace) -> TypeRef:
    head, item = node.name, node.inner
    if item is None:
        return named_type(head, names, "UnknownTypeReference")
    inner = lower_type(item, names)
    if head.value not in CONTAINERS:
        wanted = either(map(quoted, CONTAINERS))
        message = f"expected {wanted} before `of`, found {quoted(head.value)}"
        names.report.error("ParseError", message, head.span)
        return UNRESOLVED_TYPE
    return inner if inner == UNRESOLVED_TYPE else CONTAINERS[head.value](inner)


def named_type(name: Token, names: Namespace, code: str) -> TypeRef:
    symbol = names.visible.get(name.value)
    # A declared type hides the built-in of its name.
    if name.value in BUILTIN_TYPES and not (symbol and kind_of(symbol.ref) == "type"):
        return BUILTIN_TYPES[name.value]
    return DeclaredType(names.resolve(name, ("type",), "type", code, _ADVICE.get(name.value, "")))
