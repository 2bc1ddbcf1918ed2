"""Python annotations for Touba's types."""

import keyword
from collections import Counter
from collections.abc import Iterable, Sequence

from touba.air.definitions import Enum, Field, Parameter, Program, Record
from touba.air.refs import (
    BOOLEAN,
    DATE,
    DATETIME,
    DECIMAL,
    FLOAT,
    INT,
    JSON,
    TEXT,
    DeclaredType,
    ListType,
    MapType,
    OptionalType,
    TypeRef,
    innermost,
    module_of,
    name_of,
    type_name,
)
from touba.air.types import enum_of, inside, record_of
from touba.scaffold.python_file import PythonFile, numbered

WIDTH = 88
_SCALARS: dict[TypeRef, str] = {
    TEXT: "str",
    INT: "int",
    FLOAT: "float",
    BOOLEAN: "bool",
}
_CLASSES: dict[TypeRef, tuple[str, str]] = {
    DATE: ("datetime", "date"),
    DATETIME: ("datetime", "datetime"),
    DECIMAL: ("decimal", "Decimal"),
    JSON: ("typing", "Any"),
}
_IMPORTED = ("Any", "Context", "Decimal", "Literal", "TypedDict", "Unpack")
_USED_IN_ANNOTATIONS = {"list", "dict", "typing", "date", "datetime", "decimal", *_SCALARS.values()}


def is_plain(name: str) -> bool:
    """Whether Python takes it as the name of a parameter or an attribute."""
    return not keyword.iskeyword(name) and not name.startswith("__")


def bracketed(opening: str, items: Sequence[str], closing: str) -> str:
    line = f"{opening}{', '.join(items)}{closing}"
    if len(line) <= WIDTH:
        return line
    return "".join([f"{opening}\n", *(f"    {item},\n" for item in items), closing])


def _quoted(text: str) -> str:
    return f'"{text}"' if text.isidentifier() else repr(text)


class PythonTypes:
    """Defines each type in the file when it is first used, unless the file already has it."""

    def __init__(self, program: Program, file: PythonFile) -> None:
        self._program = program
        self._file = file
        types = (it for it in program.definitions.values() if isinstance(it, Record | Enum))
        self._namesakes = Counter(name_of(it.ref) for it in types)
        self._names = dict(_SCALARS)
        self._undefined: set[TypeRef] = set()

    def annotation(self, type_ref: TypeRef) -> str:
        self._define(type_ref)
        return self._spelt(type_ref)

    def arguments(self, name: str, takes: Sequence[Parameter]) -> str:
        """The annotation of a `**` parameter that stands for all of `takes`."""
        for parameter in takes:
            self._define(parameter.type)
        name, is_new = self._claim(numbered(name), {it.name for it in takes})
        if is_new:
            self._file.append(self._typed_dict(name, takes))
        return f"{self._typing('Unpack')}[{name}]"

    def _define(self, type_ref: TypeRef) -> None:
        # A stack, since records may nest to any depth. Each is written after those that it holds.
        pending: list[TypeRef | tuple[TypeRef, Record]] = [innermost(type_ref)]
        while pending:
            next_one = pending.pop()
            if isinstance(next_one, tuple):
                ready, fields = next_one[0], next_one[1].fields
                self._file.append(self._typed_dict(self._names[ready], fields))
                self._undefined.remove(ready)
            elif next_one in self._names:
                continue
            elif next_one in _CLASSES:
                self._names[next_one] = self._file.imported(*_CLASSES[next_one])
            elif record := record_of(self._program, next_one):
                if self._name(next_one, [it.name for it in record.fields]):
                    self._undefined.add(next_one)
                    pending.append((next_one, record))
                    pending += (innermost(it.type) for it in reversed(record.fields))
            else:
                self._define_enum(next_one)

    def _define_enum(self, ref: TypeRef) -> None:
        enum = enum_of(self._program, ref)
        assert enum is not None
        if self._name(ref, enum.values):
            opening = f"{self._names[ref]} = {self._typing('Literal')}["
            self._file.append(bracketed(opening, [_quoted(it) for it in enum.values], "]"))

    def _name(self, ref: TypeRef, keys: Iterable[str]) -> bool:
        """Choose its Python name, and say whether it has yet to be defined."""
        short = type_name(ref)
        module = module_of(ref.ref) if isinstance(ref, DeclaredType) else "touba"
        long = "".join(map(str.capitalize, module.replace(".", "_").split("_"))) + short
        names = numbered(long) if self._namesakes[short] > 1 else numbered(short, long)
        self._names[ref], is_new = self._claim(names, set(keys))
        return is_new

    def _claim(self, names: Iterable[str], keys: set[str]) -> tuple[str, bool]:
        for name in names:
            if self._file.type_keys.get(name) == keys:
                del self._file.type_keys[name]  # No other type may take it too.
                return name, False
            if self._file.is_free(name) and name not in _IMPORTED:
                break
        self._file.names.add(name)
        return name, True

    def _typed_dict(self, name: str, fields: Sequence[Field | Parameter]) -> str:
        base = self._typing("TypedDict")
        types = {it.name: self._field_annotation(it.type) for it in fields}
        # In a class, a field called `str` would hide the type from the fields after it.
        if all(is_plain(it) and it not in _USED_IN_ANNOTATIONS for it in types):
            lines = (f"    {key}: {type}" for key, type in types.items())
            return "\n".join([f"class {name}({base}):", *lines])
        items = [f'"{key}": {type}' for key, type in types.items()]
        return bracketed(f'{name} = {base}("{name}", {{', items, "})")

    def _field_annotation(self, type_ref: TypeRef) -> str:
        spelt = self._spelt(type_ref)
        return f'"{spelt}"' if innermost(type_ref) in self._undefined else spelt

    def _spelt(self, type_ref: TypeRef) -> str:
        if item := inside(ListType, type_ref):
            return f"list[{self._spelt(item)}]"
        if item := inside(OptionalType, type_ref):
            if isinstance(item, OptionalType):  # One None cannot stand for both absences.
                return f"dict[str, {self._typing('Any')}]"
            return f"{self._spelt(item)} | None"
        if item := inside(MapType, type_ref):
            return f"dict[str, {self._spelt(item)}]"
        return self._names[type_ref]

    def _typing(self, name: str) -> str:
        return self._file.imported("typing", name)
