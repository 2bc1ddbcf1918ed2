"""Touba's types as JSON Schema, in the subset that strict servers accept.

Every record is closed and all of its keys are required; a Map or a Json lies outside that subset.
Some models write an object that stands behind a `$ref` as a string, so a record is written in
place unless it holds itself or the schema has grown too large.
"""

from collections.abc import Iterable
from typing import Any

from touba.air.definitions import Constraints, Field, Parameter, Program, Record
from touba.air.optionals import nullable
from touba.air.refs import (
    BOOLEAN,
    DATE,
    DATETIME,
    DECIMAL,
    FLOAT,
    INT,
    JSON,
    TEXT,
    ListType,
    MapType,
    OptionalType,
    Ref,
    TypeRef,
    name_of,
)
from touba.air.types import enum_of, inside, record_of
from touba.diagnostics import NOWHERE

Schema = dict[str, Any]

_MOST_RECORDS_IN_PLACE = 100
_DEEPEST_IN_PLACE = 8
_UNITS: dict[type, str] = {ListType: "Items", MapType: "Properties"}
_SCALARS: dict[TypeRef, Schema] = {
    TEXT: {"type": "string"},
    INT: {"type": "integer"},
    FLOAT: {"type": "number"},
    BOOLEAN: {"type": "boolean"},
    DATE: {"type": "string", "format": "date"},
    DATETIME: {"type": "string", "format": "date-time"},
    DECIMAL: {"type": "string", "pattern": r"^-?[0-9]+(\.[0-9]+)?$"},
}


def object_schema(program: Program, takes: Iterable[Parameter], *, nulls: bool = False) -> Schema:
    writer = SchemaWriter(program, nulls=nulls)
    return writer.finished(writer.object(takes))


def result_parameter(gives: TypeRef) -> Parameter:
    """An answer is an object with this one key, since a schema's root must be an object."""
    return Parameter("result", gives, NOWHERE)


def closed(properties: dict[str, Schema]) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


class SchemaWriter:
    """Writes the parts of one schema. With `nulls`, an absent Optional is null."""

    def __init__(self, program: Program, *, nulls: bool) -> None:
        self.is_strict = True
        """Whether all that was written so far is in the strict subset."""
        self._program = program
        self._nulls = nulls
        self._records_in_place = 0
        self._shared_names: dict[Ref, str] = {}
        self._shared: list[Record] = []

    def object(self, takes: Iterable[Parameter]) -> Schema:
        return closed(
            {it.name: _described(self._type(it.type, ()), it.description) for it in takes}
        )

    def finished(self, root: Schema) -> Schema:
        # Writing one shared record may add another to the list.
        shared = {self._shared_names[it.ref]: self._fields(it, ()) for it in self._shared}
        return root | {"$defs": shared} if shared else root

    def _type(self, type_ref: TypeRef, within: tuple[Ref, ...]) -> Schema:
        if type_ref in _SCALARS:
            return dict(_SCALARS[type_ref])
        if item := inside(ListType, type_ref):
            return {"type": "array", "items": self._type(item, within)}
        if type_ref is JSON:
            self.is_strict = False
            return {}
        if item := inside(MapType, type_ref):
            self.is_strict = False
            return {"type": "object", "additionalProperties": self._type(item, within) or True}
        if self._nulls and (item := nullable(type_ref)):
            return {"anyOf": [self._type(item, within), {"type": "null"}]}
        if item := inside(OptionalType, type_ref):
            present = closed({"present": _flag(True), "value": self._type(item, within)})
            return {"anyOf": [present, closed({"present": _flag(False)})]}
        if record := record_of(self._program, type_ref):
            return self._record(record, within)
        enum = enum_of(self._program, type_ref)
        assert enum is not None
        return {"type": "string", "enum": list(enum.values)}

    def _record(self, record: Record, within: tuple[Ref, ...]) -> Schema:
        has_room = (
            self._records_in_place < _MOST_RECORDS_IN_PLACE and len(within) < _DEEPEST_IN_PLACE
        )
        if has_room and record.ref not in within:
            self._records_in_place += 1
            return self._fields(record, within)
        if record.ref not in self._shared_names:
            self._shared.append(record)
            self._shared_names[record.ref] = f"{name_of(record.ref)}_{len(self._shared)}"
        return {"$ref": f"#/$defs/{self._shared_names[record.ref]}"}

    def _fields(self, record: Record, within: tuple[Ref, ...]) -> Schema:
        return closed({it.name: self._field(it, (*within, record.ref)) for it in record.fields})

    def _field(self, field: Field, within: tuple[Ref, ...]) -> Schema:
        schema = self._type(field.type, within)
        keywords = _keywords(field.constraints, field.type) if field.constraints else {}
        if field.type is not DECIMAL:
            return _described(schema | keywords, field.description)
        # A Decimal is a string, on which JSON Schema has no numeric bounds.
        bounds = (f"The {word} is {bound}." for word, bound in keywords.items())
        return _described(schema, " ".join([field.description or "", *bounds]).strip())


def _described(schema: Schema, description: str | None) -> Schema:
    if not description:
        return schema
    # Strict servers take no other key beside a `$ref`.
    return ({"anyOf": [schema]} if "$ref" in schema else schema) | {"description": description}


def _flag(value: bool) -> Schema:
    return {"type": "boolean", "enum": [value]}


def _keywords(constraints: Constraints, type_ref: TypeRef) -> Schema:
    unit = _UNITS.get(type(type_ref), "Length")
    keywords = {
        "pattern": "^[0-9]+$" if constraints.digits else None,
        f"min{unit}": constraints.min_length,
        f"max{unit}": constraints.max_length,
        "minimum": constraints.min,
        "maximum": constraints.max,
    }
    return {keyword: bound for keyword, bound in keywords.items() if bound is not None}
