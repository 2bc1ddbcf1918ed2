"""References to declarations and types, and the modes of memory access."""

from typing import Any, Literal

from attrs import field, frozen

from touba.diagnostics import NOWHERE, Span

Ref = str
"""`KIND:module/Name`, such as `tool:shop.stock/Count`."""

TypeRef = str
"""`builtin:Text` or `type:shop/Order`, after any number of `list:` and `optional:` prefixes."""

Access = Literal["read", "write", "append"]
ACCESSES: tuple[Access, ...] = ("read", "write", "append")

TEXT = "builtin:Text"
INT = "builtin:Int"
FLOAT = "builtin:Float"
BOOLEAN = "builtin:Boolean"
DATE = "builtin:Date"
APPROVAL = "builtin:Approval"
LIST = "list:"
OPTIONAL = "optional:"

UNRESOLVED = "unresolved:"
"""Stands for a ref or type whose fault was already reported. It never reaches emitted AIR."""

MAX_INT = 2**53 - 1

OMITTED_AT_DEFAULT = "omitted_at_default"
EXTENSION: dict[str, Any] = {OMITTED_AT_DEFAULT: True}
"""The metadata of a field that AIR leaves out while it has its default.

So a program that does not use the feature keeps its bytes and its digest, and an older runtime
refuses one that does.
"""


@frozen
class MemoryAccess:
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


def type_name(type_ref: TypeRef) -> str:
    """A type as it is written in source."""
    *wrappers, _, name = type_ref.split(":")
    return "".join(f"{wrapper.capitalize()} of " for wrapper in wrappers) + name_of(name)
