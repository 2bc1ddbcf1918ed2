"""Looking into the JSON Schemas of an MCP server's tools. Any part may be malformed."""

import json
from collections.abc import Iterator
from itertools import count
from typing import Any

Schema = dict[str, Any]

MAX_DEPTH = 30
COMBINERS = {"$ref", "allOf", "anyOf", "oneOf"}

_MOST_PARTS_QUOTED = 500
_LONGEST_QUOTE = 4000
_NOT_QUOTED = {"$schema", "$defs", "definitions", "title", "description"}
_BOUNDS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "pattern", "format", "minItems", "maxItems", "uniqueItems"),
    *("enum", "const", "default"),
)


def target(root: Schema, ref: Any) -> Any:
    """What a local `$ref` points to, or None."""
    origin, *steps = str(ref).split("/")
    found: Any = root if origin == "#" else None
    for step in steps:
        if isinstance(found, list):
            found = {str(index): it for index, it in enumerate(found)}
        key = step.replace("~1", "/").replace("~0", "~")
        found = found.get(key) if isinstance(found, dict) else None
    return found


def listed(schema: Schema, keyword: str) -> list[Any]:
    return found if isinstance(found := schema.get(keyword), list) else []


def properties(schema: Schema) -> dict[str, Any]:
    """With the required keys that it does not describe."""
    found = schema.get("properties")
    return (found if isinstance(found, dict) else {}) | {
        key: {} for key in required(schema) if not isinstance(found, dict) or key not in found
    }


def required(schema: Schema) -> list[str]:
    return [it for it in listed(schema, "required") if isinstance(it, str)]


def choices(schema: Schema) -> list[Any]:
    if kinds := listed(schema, "type"):
        return [{"type": it} if it == "null" else {**schema, "type": it} for it in kinds]
    return [it for keyword in ("anyOf", "oneOf", "allOf") for it in listed(schema, keyword)]


def is_null(schema: Any) -> bool:
    return isinstance(schema, dict) and schema.get("type") == "null"


def as_one_object(root: Schema) -> Schema:
    """A tool has one list of parameters, so a choice or a blend of objects gives all of theirs."""
    variants: dict[str, list[Any]] = {}
    always: list[str] = []
    merged: Schema = {}
    for part, is_certain in _parts(root):
        for key, inner in properties(part).items():
            if inner not in variants.setdefault(key, []) and inner != {}:
                variants[key].append(inner)
        always += required(part) if is_certain else []
        merged |= {
            it: part[it] for it in ("additionalProperties", "patternProperties") if it in part
        }
    fields = {
        key: it[0] if len(it) == 1 else {"anyOf": it} if it else {} for key, it in variants.items()
    }
    return merged | {"properties": fields, "required": always}


def _parts(root: Schema) -> Iterator[tuple[Schema, bool]]:
    pending: list[tuple[Any, bool]] = [(root, True)]
    seen = set()
    for part, is_certain in pending:
        if isinstance(part, dict) and id(part) not in seen:
            seen.add(id(part))
            yield part, is_certain
            blended = [target(root, part.get("$ref")), *listed(part, "allOf")]
            pending += ((it, is_certain) for it in blended)
            pending += ((it, False) for it in (*listed(part, "anyOf"), *listed(part, "oneOf")))


def described(root: Schema, schema: Any) -> Schema:
    """The schema, over what it only wraps: a `$ref`'s target, or the one choice besides null."""
    merged: Schema = {}
    for _ in range(MAX_DEPTH):
        if not isinstance(schema, dict):
            break
        merged = schema | merged
        others = [it for it in choices(schema) if not is_null(it)]
        schema = others[0] if len(others) == 1 else target(root, schema.get("$ref"))
    return merged


def bounds(schema: Schema) -> Schema:
    """The keywords that narrow a value beyond its type."""
    return {it: schema[it] for it in _BOUNDS if schema.get(it) is not None}


def quoted(root: Schema, schema: Any) -> str | None:
    """The schema as JSON that needs no other, or None if it says nothing or is too long."""
    parts = count()

    def inlined(it: Any, within: tuple[str, ...], depth: int) -> Any:
        if next(parts) > _MOST_PARTS_QUOTED or depth > MAX_DEPTH:
            raise OverflowError
        if isinstance(it, list):
            return [inlined(item, within, depth + 1) for item in it]
        if not isinstance(it, dict):
            return it
        if isinstance(ref := it.get("$ref"), str):
            return {} if ref in within else inlined(target(root, ref) or {}, (*within, ref), depth)
        return {key: inlined(item, within, depth + 1) for key, item in it.items()}

    try:
        whole = inlined(schema, (), 0)
    except OverflowError:
        return None
    if not isinstance(whole, dict) or not whole.keys() - _NOT_QUOTED:
        return None
    kept = {key: it for key, it in whole.items() if key not in _NOT_QUOTED}
    text = json.dumps(kept, ensure_ascii=False, separators=(",", ":"))
    return text if len(text) <= _LONGEST_QUOTE else None
