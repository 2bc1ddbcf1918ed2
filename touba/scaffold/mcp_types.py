"""Touba types for the JSON Schemas of an MCP server's tools. What has no closer type is `Json`."""

import re
from typing import Any

from touba.air.refs import MAX_INT
from touba.handlers.mcp_values import OTHER_KEYS
from touba.scaffold import mcp_schemas as schemas
from touba.scaffold.declarations import (
    Declaration,
    Member,
    Module,
    UniqueNames,
    enum_of,
    lower_name,
)
from touba.scaffold.mcp_schemas import Schema

_JSON = "Json"
_OPTIONAL = "Optional of "
_SCALARS = {"string": "Text", "integer": "Int", "number": "Float", "boolean": "Boolean"}
_RANGE = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")


class Spellings:
    """One Touba name for each of a tool's, so that its binding's flat table maps both ways."""

    def __init__(self) -> None:
        self.theirs: dict[str, str] = {}
        self._ours: dict[str, str] = {}
        self._names = UniqueNames()

    def name(self, theirs: str, hint: str | None = None) -> str:
        if theirs not in self._ours:
            name = self._names.claim(lower_name(hint or theirs))
            self._ours[theirs], self.theirs[name] = name, theirs
        return self._ours[theirs]


class SchemaReader:
    """Reads one tool's input or output schema."""

    def __init__(self, module: Module, names: Spellings, root: Schema, *, is_input: bool) -> None:
        self._module = module
        self._names = names
        self._root = root
        self._is_input = is_input
        self._resolved: dict[str, str] = {}
        self._resolving: dict[str, str | None] = {}

    def parameters(self) -> tuple[Member, ...]:
        schema = schemas.as_one_object(self._root)
        members = self._members(schema, 0)
        if _has_typed_keys(schema) or (not members and schema.get("additionalProperties")):
            written = _OPTIONAL + self._map(schema, "argument", 0)
            name = self._names.name(OTHER_KEYS, "other_arguments")
            return (*members, Member(name, written, "Any further arguments, by name."))
        return members

    def type_of(self, schema: Any, hint: str, depth: int = 0) -> str:
        if not isinstance(schema, dict) or depth > schemas.MAX_DEPTH:
            return _JSON
        if "properties" in schema and schemas.COMBINERS & schema.keys():
            return _JSON
        if "$ref" in schema:
            return self._referenced(str(schema["$ref"]), depth + 1)
        if enum := self._enum(schema, hint):
            return enum
        if choices := schemas.choices(schema):
            others = [it for it in choices if not schemas.is_null(it)]
            written = self.type_of(others[0], hint, depth + 1) if len(others) == 1 else _JSON
            return written if len(choices) == 1 or written == _JSON else _optional(written)
        written = self._plain(schema, hint, depth)
        return _optional(written) if schema.get("nullable") is True else written

    def _plain(self, schema: Schema, hint: str, depth: int) -> str:
        match schema.get("type", "object" if "properties" in schema else None):
            case "string" if schema.get("format") == "date":
                return "Date"
            case "integer" | "number" if _is_wide(schema):
                return _JSON
            case str(kind) if kind in _SCALARS:
                return _SCALARS[kind]
            case "array":
                items = None if "prefixItems" in schema else schema.get("items")
                return f"List of {self.type_of(items, _singular(hint), depth + 1)}"
            case "object" if _is_record(schema):
                return self._record(schema, hint, depth)
            case "object":
                return self._map(schema, hint, depth)
        return _JSON

    def _members(self, schema: Schema, depth: int) -> tuple[Member, ...]:
        required, members = set(schemas.required(schema)), []
        for key, inner in schemas.properties(schema).items():
            written = self.type_of(inner, key, depth + 1)
            if key not in required:
                written = _optional(written)
            elif self._is_input and written.startswith(_OPTIONAL):
                written = _JSON  # An absent Optional is left out, and this server wants its null.
            members.append(Member(self._names.name(key), written, self._about(inner, written)))
        return tuple(members)

    def _about(self, schema: Any, written: str) -> str:
        """The server's description, and whatever its schema says that the type does not."""
        whole = schemas.described(self._root, schema)
        said = whole.get("description")
        name = written.rpartition(" ")[2]
        more = schemas.bounds(whole)
        if name == "Date":
            more.pop("format", None)
        elif name in self._module.declarations:
            more = {key: it for key, it in more.items() if key not in ("enum", "const")}
        more = {key: it for key, it in more.items() if it not in (MAX_INT, -MAX_INT)}
        rest = schemas.quoted(self._root, schema if name == _JSON else more)
        said = said if isinstance(said, str) else ""
        return f"{said} Schema: {rest}".strip() if rest else said

    def _enum(self, schema: Schema, hint: str) -> str | None:
        parts = schemas.listed(schema, "anyOf") or schemas.listed(schema, "oneOf") or [schema]
        values = [value for part in parts for value in _values(part)]
        texts = list(dict.fromkeys(it for it in values if type(it) is str))
        if not texts or any(it is not None and type(it) is not str for it in values):
            return None
        if not all(it.strip() for it in texts):  # An enum has no blank spelling.
            return _optional("Text") if None in values else "Text"
        enum = enum_of(texts)
        if all(it.spelling is None for it in enum.members):
            # `names` also applies to an enum with no spellings, so these must not clash there.
            names = [(self._names.name(it), it) for it in texts]
            members = (Member(name, spelling=None if name == it else it) for name, it in names)
            enum = Declaration("enum", tuple(members))
        name = self._module.declare(enum, hint)
        return _optional(name) if None in values or schema.get("nullable") is True else name

    def _record(self, schema: Schema, hint: str, depth: int, ref: str = "") -> str:
        record = Declaration("type", self._members(schema, depth))
        return self._module.declare(record, hint, self._resolving.get(ref))

    def _map(self, schema: Schema, hint: str, depth: int) -> str:
        is_uniform = not schema.get("properties") and "patternProperties" not in schema
        values = schema.get("additionalProperties") if is_uniform else None
        return f"Map of {self.type_of(values, _singular(hint), depth + 1)}"

    def _referenced(self, ref: str, depth: int) -> str:
        target, hint = schemas.target(self._root, ref), ref.rpartition("/")[2]
        is_record = isinstance(target, dict) and _is_record(target)
        if ref in self._resolving:  # Recursion, which needs a record's name before its fields.
            if not is_record:
                return _JSON
            name = self._resolving[ref] = self._resolving[ref] or self._module.claim(hint)
            return name
        if ref not in self._resolved:
            self._resolving[ref] = None
            self._resolved[ref] = (
                self._record(target, hint, depth, ref)
                if is_record
                else self.type_of(target, hint, depth)
            )
            del self._resolving[ref]
        return self._resolved[ref]


def _values(schema: Any) -> list[Any]:
    """All that a schema allows, or a stand-in that is no text if it does not list them."""
    if schemas.is_null(schema):
        return [None]
    if isinstance(schema, dict) and "const" in schema:
        return [schema["const"]]
    return (isinstance(schema, dict) and schemas.listed(schema, "enum")) or [False]


def _is_record(schema: Schema) -> bool:
    fields = schema.get("properties")
    is_plain = not schemas.COMBINERS & schema.keys() and schema.get("type", "object") == "object"
    return is_plain and isinstance(fields, dict) and bool(fields) and not _has_typed_keys(schema)


def _has_typed_keys(schema: Schema) -> bool:
    """Many servers leave every object open, so only a type for further keys shows a use."""
    others = schema.get("additionalProperties")
    return bool(schema.get("patternProperties") or (isinstance(others, dict) and others))


def _is_wide(schema: Schema) -> bool:
    """Whether it is a whole number that an Int may not hold."""
    limits = (schema.get(it) for it in _RANGE) if schema["type"] == "integer" else ()
    is_past = any(isinstance(it, int | float) and abs(it) > MAX_INT for it in limits)
    return is_past or schema.get("format") in ("int64", "uint64")


def _optional(written: str) -> str:
    return _OPTIONAL + written.removeprefix(_OPTIONAL)


def _singular(hint: str) -> str:
    if hint.endswith("ies"):
        return f"{hint[:-3]}y"
    return hint[:-1] if re.search(r"(?:[^seiu]|[^shx]e)s$", hint) else f"{hint} item"
