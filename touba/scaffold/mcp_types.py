"""Touba types for the JSON Schemas of an MCP server's tools."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import chain, count
from typing import Any, NamedTuple

MAX_SCHEMA_DEPTH = 30

_OPTIONAL = "Optional of "
_SCALARS = {"string": "Text", "integer": "Int", "number": "Float", "boolean": "Boolean"}
_BUILT_IN = (*_SCALARS.values(), "Date", "Approval", "List", "Optional")
_COMBINERS = {"$ref", "allOf", "anyOf", "oneOf"}
_WORD = re.compile(r"[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z]+[0-9]*|[0-9]+")
_LONGEST_NAME = 100


class Inexpressible(Exception):
    """The message says where in the schema, and why."""


class Member(NamedTuple):
    """A parameter, a record's field or, with no type, an enum's member."""

    name: str
    type: str


class Declaration(NamedTuple):
    keyword: str
    members: tuple[Member, ...]


def lower_name(text: str) -> str:
    name = "_".join(_words(text)).lower()
    return name if name[:1].isalpha() else f"value_{name}".rstrip("_")


def _upper_name(text: str) -> str:
    name = "".join(word.capitalize() for word in _words(text))
    return name if name[:1].isalpha() else f"Item{name}"


def _words(text: str) -> list[str]:
    unaccented = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return _WORD.findall(unaccented[:_LONGEST_NAME])


class Module:
    """The names and types of the module being written. Equal shapes share one declaration."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.declarations: dict[str, Declaration] = {}
        self.server_names: dict[str, str] = {}
        self._member_names: dict[str, str] = {}
        self._shapes: dict[tuple[Member, ...], str] = {}
        self._taken = {*_BUILT_IN, *reserved}

    def claim(self, hint: str) -> str:
        base = _upper_name(hint)
        options = chain([base], (f"{base}{n}" for n in count(2)))
        self._taken.add(name := next(it for it in options if it not in self._taken))
        return name

    def member_name(self, theirs: str) -> str:
        """One Touba name for each of the server's, so that a flat table maps both ways."""
        if theirs not in self._member_names:
            base = lower_name(theirs)
            options = chain([base], (f"{base}_{n}" for n in count(2)))
            name = next(it for it in options if it not in self.server_names)
            self._member_names[theirs], self.server_names[name] = name, theirs
        return self._member_names[theirs]

    def declare(self, declaration: Declaration, hint: str, name: str | None = None) -> str:
        """`name` is given for a recursive record, whose fields already use it."""
        shape = declaration.members
        if name:
            shape = tuple(Member(it.name, re.sub(rf"\b{name}$", "self", it.type)) for it in shape)
        if shape not in self._shapes:
            name = self._shapes[shape] = name or self.claim(hint)
            self.declarations[name] = declaration
        return self._shapes[shape]

    def reachable(self, types: Iterable[str]) -> dict[str, Declaration]:
        found: dict[str, Declaration] = {}
        pending = list(types)
        for written in pending:
            name = written.rpartition(" ")[2]
            if name in self.declarations and name not in found:
                found[name] = self.declarations[name]
                pending += (member.type for member in found[name].members)
        return found


class SchemaReader:
    """Reads one tool's input or output schema. What can safely be left out goes in `omitted`."""

    def __init__(self, module: Module, root: dict[str, Any], *, is_input: bool) -> None:
        self.omitted: list[str] = []
        self._module = module
        self._root = root
        self._is_input = is_input
        self._resolved: dict[str, str | Inexpressible] = {}
        self._resolving: dict[str, str | None] = {}

    def members(self, schema: dict[str, Any], path: tuple[str, ...] = ()) -> tuple[Member, ...]:
        properties, required = schema.get("properties", {}), schema.get("required", [])
        if not isinstance(properties, dict) or not isinstance(required, list):
            raise _fault(path, "is not a valid schema")
        if _COMBINERS & schema.keys():
            raise _fault(path, "is a choice or a blend of several types")
        if not properties and (schema.get("additionalProperties") or "patternProperties" in schema):
            raise _fault(path, "is an object with free-form keys")
        unlisted = {it: None for it in required if isinstance(it, str) and it not in properties}
        members = []
        for key, inner in (properties | unlisted).items():
            try:
                written = self.type_of(inner, (*path, key), key)
            except Inexpressible as fault:
                if self._is_input and key in required:
                    raise
                self.omitted.append(str(fault))
                continue
            if key not in required:
                written = _optional(written)
            elif self._is_input:  # An absent value is left out, which the server would refuse.
                written = written.removeprefix(_OPTIONAL)
            members.append(Member(self._module.member_name(key), written))
        return tuple(members)

    def type_of(self, schema: Any, path: tuple[str, ...], hint: str, depth: int = 0) -> str:
        if len(path) + depth + len(self._resolving) > MAX_SCHEMA_DEPTH:
            raise _fault(path, "is nested too deeply")
        if not isinstance(schema, dict):
            raise _fault(path, "has no single type")
        if "properties" in schema and _COMBINERS & schema.keys():
            raise _fault(path, "is a choice or a blend of several types")
        if "$ref" in schema:
            return self._referenced(str(schema["$ref"]), path)
        if choices := _choices(schema):
            others = [it for it in choices if not (isinstance(it, dict) and _is_null(it))]
            if len(others) != 1:
                raise _fault(path, "is a choice or a blend of several types")
            written = self.type_of(others[0], path, hint, depth + 1)
            return written if len(choices) == 1 else _optional(written)
        if enum := self._enum(schema, hint):
            return enum
        match schema.get("type", "object" if "properties" in schema else None):
            case "string" if schema.get("format") == "date":
                return "Date"
            case str(kind) if kind in _SCALARS:
                return _SCALARS[kind]
            case "array" if "prefixItems" not in schema:
                item = self.type_of(schema.get("items"), path, _singular(hint), depth + 1)
                return f"List of {item}"
            case "object":
                return self._record(schema, path, hint)
        raise _fault(path, "has no single type")

    def _enum(self, schema: dict[str, Any], hint: str) -> str | None:
        values = schema.get("enum", [schema.get("const")])
        if not isinstance(values, list) or {type(it) for it in values} - {type(None)} != {str}:
            return None
        texts = dict.fromkeys(it for it in values if it is not None)
        members = tuple(Member(self._module.member_name(it), "") for it in texts)
        name = self._module.declare(Declaration("enum", members), hint)
        return _optional(name) if None in values else name

    def _record(
        self, schema: dict[str, Any], path: tuple[str, ...], hint: str, ref: str = ""
    ) -> str:
        if not schema.get("properties"):
            raise _fault(path, "is an object with free-form keys")
        if not (members := self.members(schema, path)):
            raise _fault(path, "has no field that Touba can express")
        return self._module.declare(Declaration("type", members), hint, self._resolving.get(ref))

    def _referenced(self, ref: str, path: tuple[str, ...]) -> str:
        target, hint = self._target(ref), ref.rpartition("/")[2]
        is_record = isinstance(target, dict) and "properties" in target and not _choices(target)
        if ref in self._resolving:  # Recursion, which needs a record's name before its fields.
            if not is_record:
                raise _fault(path, "is recursive, but not through a plain object")
            name = self._resolving[ref] = self._resolving[ref] or self._module.claim(hint)
            return name
        if ref not in self._resolved:
            self._resolving[ref], before = None, len(self._resolved)
            try:
                self._resolved[ref] = (
                    self._record(target, path, hint, ref)
                    if is_record
                    else self.type_of(target, path, hint)
                )
            except Inexpressible as fault:
                if self._resolving[ref]:  # What was read meanwhile may name this one.
                    self._resolved = dict(list(self._resolved.items())[:before])
                self._resolved[ref] = fault
            finally:
                del self._resolving[ref]
        if isinstance(resolved := self._resolved[ref], Inexpressible):
            raise resolved
        return resolved

    def _target(self, ref: str) -> Any:
        origin, *steps = ref.split("/")
        target: Any = self._root if origin == "#" else None
        for step in steps:
            key = step.replace("~1", "/").replace("~0", "~")
            target = target.get(key) if isinstance(target, dict) else None
        return target


def _choices(schema: dict[str, Any]) -> list[Any]:
    if isinstance(kinds := schema.get("type"), list):
        return [{"type": it} if it == "null" else {**schema, "type": it} for it in kinds]
    lists = (schema.get(keyword) for keyword in ("anyOf", "oneOf", "allOf"))
    return [choice for it in lists if isinstance(it, list) for choice in it]


def _is_null(schema: dict[str, Any]) -> bool:
    return schema.get("type") == "null"


def _optional(written: str) -> str:
    return _OPTIONAL + written.removeprefix(_OPTIONAL)


def _singular(hint: str) -> str:
    if hint.endswith("ies"):
        return f"{hint[:-3]}y"
    return hint[:-1] if re.search(r"(?:[^seiu]|[^shx]e)s$", hint) else f"{hint} item"


def _fault(path: tuple[str, ...], problem: str) -> Inexpressible:
    return Inexpressible(f"`{'.'.join(path)}` {problem}" if path else f"the schema {problem}")
