"""Writing AIR: a line for each key of a definition, and for each simple statement."""

import json
from collections.abc import Callable
from functools import cache, lru_cache, partial
from json.encoder import encode_basestring
from typing import Any, NamedTuple, get_args

import attrs

from touba.air.definitions import Definition, Program, Request, Schedule
from touba.air.expressions import Expression
from touba.air.refs import OMITTED_AT_DEFAULT, MemoryAccess, TypeRef
from touba.air.statements import Approve, Branch, Case, For, If, Match, Statement, While
from touba.air.type_text import type_text
from touba.documents.shapes import kind_tag

SCHEMA_VERSION = "touba-air-tree-v1"

_DEFINITIONS = get_args(Definition)
_TAGGED = {*_DEFINITIONS, *get_args(Statement), *get_args(Expression), Schedule, Request}
_TYPES = frozenset(get_args(TypeRef))
_SPREAD = {*_DEFINITIONS, If, Branch, Match, Case, For, While, Approve}
_type_text = lru_cache(maxsize=1024)(type_text)


class _Layout(NamedTuple):
    tag: dict[str, Any]
    """The `kind` key, if the class has one."""
    names: tuple[str, ...]
    extensions: dict[str, Any]
    """The fields that are written only when they are used, with their defaults."""
    has_span: bool


@cache
def _layout(cls: Any) -> _Layout:
    fields = attrs.fields_dict(cls)
    extensions = {
        it.name: it.default for it in fields.values() if OMITTED_AT_DEFAULT in it.metadata
    }
    left_out = ("span", *extensions, *(["ref"] if cls in _DEFINITIONS else []))
    return _Layout(
        {"kind": kind_tag(cls)} if cls in _TAGGED else {},
        tuple(name for name in fields if name not in left_out),
        extensions,
        "span" in fields and cls is not MemoryAccess,
    )


def _keys(node: Any, placed: bool = True) -> dict[str, Any]:
    tag, names, extensions, has_span = _layout(node.__class__)
    keys = tag.copy()
    for name in names:
        value = getattr(node, name)
        keys[name] = _type_text(value) if type(value) in _TYPES else value
    for name, default in extensions.items():
        if (value := getattr(node, name)) != default:
            keys[name] = value
    if has_span and placed:
        _, line, column, end_line, end_column = node.span
        keys["span"] = f"{line}:{column}-{end_line}:{end_column}"
    return keys


def _writer(keys: Callable[[Any], dict[str, Any]]) -> Callable[[Any], str]:
    # Not orjson, which stops at a depth that legal programs pass.
    return json.JSONEncoder(ensure_ascii=False, check_circular=False, default=keys).encode


_one_line = _writer(_keys)
_without_spans = _writer(partial(_keys, placed=False))


def encode(program: Program) -> bytes:
    definitions = [
        f'"{ref}": ' + _object(_keys(it) | {"file": it.span.file}, "\n    ")
        for ref, it in program.definitions.items()
    ]
    lines = [
        f'"air_schema_version": "{SCHEMA_VERSION}"',
        f'"module": {_one_line(program.module)}',
        f'"limits": {_one_line(program.limits)}',
        '"definitions": ' + _bracket("{}", definitions, "\n  "),
    ]
    return (_bracket("{}", lines, "\n") + "\n").encode()


def _bracket(pair: str, lines: list[str], margin: str) -> str:
    inner = margin + "  "
    return f"{pair[0]}{inner}{(',' + inner).join(lines)}{margin}{pair[1]}" if lines else pair


def _object(keys: dict[str, Any], margin: str) -> str:
    lines = []
    for key, value in keys.items():
        # Setting up the encoder costs more than writing a plain value.
        if type(value) is str:
            text = encode_basestring(value)
        elif value is None:
            text = "null"
        elif type(value) is not tuple:
            text = _one_line(value)
        elif not value or type(value[0]) is str:
            text = f"[{', '.join(map(encode_basestring, value))}]"
        else:
            text = _nodes(value, margin + "  ")
        lines.append(f'"{key}": {text}')
    return _bracket("{}", lines, margin)


def _nodes(nodes: tuple[Any, ...], margin: str) -> str:
    lines = [
        _object(_keys(it), margin + "  ") if type(it) in _SPREAD else _one_line(_keys(it))
        for it in nodes
    ]
    return _bracket("[]", lines, margin)


def digest(program: Program) -> str:
    """Identifies what a program does: its layout, comments and file names play no part."""
    from hashlib import sha256

    hasher = sha256(f"{SCHEMA_VERSION} {program.module} {_without_spans(program.limits)}".encode())
    for ref in sorted(program.definitions):  # Tools that store JSON may reorder an object's keys.
        hasher.update(f"\n{ref} {_unplaced(program.definitions[ref])}".encode())
    return f"sha256:{hasher.hexdigest()}"


def _unplaced(node: Any) -> str:
    """Blocks are walked here, since the encoder would spend more stack on each level."""
    if type(node) not in _SPREAD:
        return _without_spans(node)
    keys = _keys(node, placed=False)
    nested: list[str] = []
    for key, value in keys.items():
        if type(value) is tuple and any(type(it) in _SPREAD for it in value):
            nested += map(_unplaced, value)
            keys[key] = len(value)
    return _without_spans(keys) + "".join(nested)
