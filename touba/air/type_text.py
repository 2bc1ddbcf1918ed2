"""A type as AIR and the handler protocol write it, such as `list:optional:builtin:Text`."""

from touba.air.refs import (
    CONTAINERS,
    MAX_TYPE_NESTING,
    BuiltinType,
    DeclaredType,
    TypeRef,
    unwrapped,
)


def type_text(type_ref: TypeRef) -> str:
    words, named = unwrapped(type_ref)
    name = f"builtin:{named.value}" if isinstance(named, BuiltinType) else named.ref
    return ":".join([*map(str.lower, words), name])


def parse_type(text: str) -> TypeRef:
    """For text of the right form. Raises ValueError, in words for the user."""
    if text.count(":") > MAX_TYPE_NESTING + 1:
        raise ValueError(f"this type nests more than {MAX_TYPE_NESTING} deep")
    *words, kind, name = text.split(":")
    if kind == "builtin" and name not in [it.value for it in BuiltinType]:
        raise ValueError(f"`builtin:{name}` is not a type")
    found: TypeRef = BuiltinType(name) if kind == "builtin" else DeclaredType(f"{kind}:{name}")
    for word in reversed(words):
        found = CONTAINERS[word.capitalize()](found)
    return found
