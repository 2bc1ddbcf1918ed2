"""Writing AIR: a line for each key of a definition, and for each simple statement."""

import json
from collections.abc import Callable
from functools import cache
from typing import Any, get_args

import attrs

from touba.air.definitions import Definition, Program, Request, Schedule
from touba.air.expressions import Expression
from touba.air.refs import MemoryAccess
from touba.air.statements import Approve, Branch, Case, For, If, Match, Statement, While
from touba.diagnostics import Span
from touba.documents.shapes import kind_tag

SCHEMA_VERSION = "touba-air-tree-v1"

_DEFINITIONS = get_args(Definition)
_TAGGED = {*_DEFINITIONS, *get_args(Statement), *get_args(Expression), Schedule, Request}
_SPREAD = {*_DEFINITIONS, If, Branch, Match, Case, For, While, Approve}


@cache
def _layout(cls: Any) -> tuple[dict[str, Any], tuple[str, ...], bool]:
    """A class's `kind` key if it has one, the fields that it writes, and whether it has a span."""
    names = [field.name for field in attrs.fields(cls)]
    left_out = ("span", "ref") if cls in _DEFINITIONS else ("span",)
    return (
        {"kind": kind_tag(cls)} if cls in _TAGGED else {},
        tuple(name for name in names if name not in left_out),
        "span" in names and cls is not MemoryAccess,
    )


def _keys(node: Any) -> dict[str, Any]:
    tag, names, _ = _layout(node.__class__)
    keys = tag.copy()
    for name in names:
        keys[name] = getattr(node, name)
    return keys


def _placed_keys(node: Any) -> dict[str, Any]:
    keys = _keys(node)
    if _layout(node.__class__)[2]:
        span: Span = node.span
        keys["span"] = f"{span.line}:{span.column}-{span.end_line}:{span.end_column}"
    return keys


def _writer(keys: Callable[[Any], dict[str, Any]]) -> Callable[[Any], str]:
    # Not orjson, which stops at a depth that legal programs pass.
    return json.JSONEncoder(ensure_ascii=False, check_circular=False, default=keys).encode


_one_line = _writer(_placed_keys)
_without_spans = _writer(_keys)


def encode(program: Program) -> bytes:
    definitions = [
        f'"{ref}": ' + _object(_placed_keys(it) | {"file": it.span.file}, "\n    ")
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
        if type(value) is tuple and (not value or type(value[0]) is not str):
            lines.append(f'"{key}": {_nodes(value, margin + "  ")}')
        else:
            lines.append(f'"{key}": {_one_line(value)}')
    return _bracket("{}", lines, margin)


def _nodes(nodes: tuple[Any, ...], margin: str) -> str:
    lines = []
    for node in nodes:
        is_spread = type(node) in _SPREAD
        lines.append(_object(_placed_keys(node), margin + "  ") if is_spread else _one_line(node))
    return _bracket("[]", lines, margin)


def digest(program: Program) -> str:
    """Identifies what a program does: its layout, comments and file names play no part."""
    from hashlib import sha256

    hasher = sha256(f"{SCHEMA_VERSION} {program.module} {_without_spans(program.limits)}".encode())
    for ref, definition in program.definitions.items():
        hasher.update(f"\n{ref} {_unplaced(definition)}".encode())
    return f"sha256:{hasher.hexdigest()}"


def _unplaced(node: Any) -> str:
    """Blocks are walked here, since the encoder would spend more stack on each level."""
    if type(node) not in _SPREAD:
        return _without_spans(node)
    keys = _keys(node)
    nested: list[str] = []
    for key, value in keys.items():
        if type(value) is tuple and any(type(it) in _SPREAD for it in value):
            nested += map(_unplaced, value)
            keys[key] = len(value)
    return _without_spans(keys) + "".join(nested)
