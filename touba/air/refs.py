"""References to declarations and types, and the modes of memory access."""

import enum
from typing import Any, Final, Literal, TypeAlias

from attrs import field, frozen

from touba.air.node import Node
from touba.diagnostics import NOWHERE, Span

Ref = str
"""`KIND:module/Name`, such as `tool:shop.stock/Count`."""

UNRESOLVED = "unresolved:"
"""Stands for a ref whose fault was already reported. It never reaches emitted AIR."""

Access = Literal["read", "write", "append"]
ACCESSES: tuple[Access, ...] = ("read", "write", "append")


class BuiltinType(enum.Enum):
    """Each value is the type's name in source."""

    TEXT = "Text"
    INT = "Int"
    FLOAT = "Float"
    DECIMAL = "Decimal"
    BOOLEAN = "Boolean"
    DATE = "Date"
    DATETIME = "DateTime"
    JSON = "Json"
    APPROVAL = "Approval"

    __hash__ = object.__hash__  # Types are keys everywhere, and Enum's own hash runs in Python.


@frozen(repr=False)
class DeclaredType(Node):
    """A record or an enum."""

    ref: Ref


@frozen(repr=False)
class ListType(Node):
    item: "TypeRef"


@frozen(repr=False)
class OptionalType(Node):
    item: "TypeRef"


@frozen(repr=False)
class MapType(Node):
    """Its keys are Text."""

    item: "TypeRef"


NamedType: TypeAlias = BuiltinType | DeclaredType
Container: TypeAlias = ListType | OptionalType | MapType
TypeRef: TypeAlias = NamedType | Container

CONTAINERS: dict[str, type[Container]] = {
    "List": ListType,
    "Optional": OptionalType,
    "Map": MapType,
}
"""By the word before `of` in source."""
_WORDS = {container: word for word, container in CONTAINERS.items()}

TEXT: Final = BuiltinType.TEXT
INT: Final = BuiltinType.INT
FLOAT: Final = BuiltinType.FLOAT
DECIMAL: Final = BuiltinType.DECIMAL
BOOLEAN: Final = BuiltinType.BOOLEAN
DATE: Final = BuiltinType.DATE
DATETIME: Final = BuiltinType.DATETIME
JSON: Final = BuiltinType.JSON
APPROVAL: Final = BuiltinType.APPROVAL
UNRESOLVED_TYPE: Final = DeclaredType(UNRESOLVED)

MAX_TYPE_NESTING = 100
MAX_INT = 2**53 - 1

OMITTED_AT_DEFAULT = "omitted_at_default"
EXTENSION: dict[str, Any] = {OMITTED_AT_DEFAULT: True}
"""The metadata of a field that AIR leaves out while it has its default.

So a program that does not use the feature keeps its bytes and its digest, and an older runtime
refuses one that does.
"""


@frozen(repr=False)
class MemoryAccess(Node):
    """A tool's need, or an owner's scope."""

    ref: Ref
    access: Access
    span: Span = field(default=NOWHERE, eq=False)


def kind_of(ref: Ref) -> str:
    return ref.partition(":")[0]


def module_of(ref: Ref) -> str:
    return ref.partition(":")[2].partition("/")[0]


def name_of(ref: Ref) -> str:
    return ref.rpartition("/")[2]


def title(ref: Ref) -> str:
    """A declaration as messages name it."""
    return f"{kind_of(ref)} `{name_of(ref)}`"


def unwrapped(type_ref: TypeRef) -> tuple[list[str], NamedType]:
    """The words of a type's containers, outermost first, and the type inside them all."""
    words = []
    while isinstance(type_ref, Container):
        words.append(_WORDS[type(type_ref)])
        type_ref = type_ref.item
    return words, type_ref


def innermost(type_ref: TypeRef) -> NamedType:
    while isinstance(type_ref, Container):
        type_ref = type_ref.item
    return type_ref


def is_unresolved(type_ref: TypeRef) -> bool:
    named = innermost(type_ref)
    return type(named) is DeclaredType and named.ref == UNRESOLVED


def type_name(type_ref: TypeRef) -> str:
    """A type as it is written in source."""
    words, named = unwrapped(type_ref)
    name = named.value if isinstance(named, BuiltinType) else name_of(named.ref)
    return " of ".join([*words, name])
