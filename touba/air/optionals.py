"""Models write an absent Optional as null. Touba writes `{"present": false}`."""

from collections.abc import Mapping
from typing import Any

from touba.air.definitions import Program
from touba.air.refs import JSON, ListType, MapType, OptionalType, TypeRef
from touba.air.types import inside, record_of


def nullable(type_ref: TypeRef) -> TypeRef | None:
    """The T of an Optional that a model writes as T or null. A nested one needs its long form."""
    item = inside(OptionalType, type_ref)
    return None if inside(OptionalType, item) else item


def to_model(program: Program, value: Any, type_ref: TypeRef | None) -> Any:
    """`value` is of its type, where that is known."""
    if item := inside(ListType, type_ref):
        return [to_model(program, it, item) for it in value]
    if item := inside(MapType, type_ref):
        return {key: to_model(program, it, item) for key, it in value.items()}
    if type_ref and (item := inside(OptionalType, type_ref)):
        if not value["present"]:
            return None if nullable(type_ref) else value
        inner = to_model(program, value["value"], item)
        return inner if nullable(type_ref) else {"present": True, "value": inner}
    if type_ref and (record := record_of(program, type_ref)):
        return {it.name: to_model(program, value[it.name], it.type) for it in record.fields}
    return value


def from_model(program: Program, value: Any, type_ref: TypeRef) -> Any:
    """Whatever does not fit the type is left as it is, for the type check to refuse."""
    if (item := inside(ListType, type_ref)) and type(value) is list:
        return [from_model(program, it, item) for it in value]
    if (item := inside(MapType, type_ref)) and type(value) is dict:
        return {key: from_model(program, it, item) for key, it in value.items()}
    if item := inside(OptionalType, type_ref):
        if value is None:
            return {"present": False}
        if _is_long_form(program, value, type_ref):
            return object_from_model(program, value, {"value": item} if value["present"] else {})
        return {"present": True, "value": from_model(program, value, item)}
    if record := record_of(program, type_ref):
        return object_from_model(program, value, {it.name: it.type for it in record.fields})
    return value


def object_from_model(program: Program, value: Any, types: Mapping[str, TypeRef]) -> Any:
    if type(value) is not dict:
        return value
    return value | {
        name: from_model(program, value.get(name), type_ref)
        for name, type_ref in types.items()
        if name in value or inside(OptionalType, type_ref)
    }


def _is_long_form(program: Program, value: Any, type_ref: TypeRef) -> bool:
    item = nullable(type_ref)
    record = record_of(program, item)
    has_such_a_field = record and any(it.name == "present" for it in record.fields)
    if has_such_a_field or item is JSON or inside(MapType, item):
        return False
    return type(value) is dict and type(value.get("present")) is bool
