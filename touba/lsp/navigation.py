"""From a name to its declaration, and back to its uses."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from touba.air.definitions import Callee, Enum, Field, Parameter, Record, Tool
from touba.air.refs import DeclaredType, Ref, TypeRef
from touba.compiler.names import Namespace
from touba.diagnostics import Span
from touba.lsp.text import Place
from touba.lsp.values import Value, binders, meanings, parameter_mentions
from touba.lsp.workspace import Analysis, Workspace
from touba.syntax import Node, SyntaxTree, Token
from touba.syntax import nodes as n

_Part = n.Parameter | n.Field | n.Member


class Target(NamedTuple):
    """What a name stands for."""

    token: Token
    declared: Span | None
    """Its name where it is declared, as the compiler spans it. None for a built-in."""
    ref: Ref | None = None
    type: TypeRef | None = None


def start_of(node: Node | Token) -> Place:
    token = node.first if isinstance(node, Node) else node
    return token.line, token.column


def item_at(tree: SyntaxTree, place: Place) -> n.Item | None:
    index = bisect_right(tree.items, place, key=start_of)
    return tree.items[index - 1] if index else None


def target_at(analysis: Analysis, place: Place) -> Target | None:
    """For a place in the entry module."""
    item = item_at(analysis.names.module.tree, place)
    token = next((it for it in item.tokens() if _is_name_at(it, place)), None) if item else None
    if item is None or token is None:
        return None
    if token.type == "UPPER":
        return _declaration_target(analysis, token)
    if isinstance(item, n.Import):
        home = analysis.compilation.namespaces.get(item.path.text)
        in_path = token in item.path.segments
        return Target(token, home.module.header) if home and in_path else None
    return _value_target(analysis, item, token)


def introduction(analysis: Analysis, target: Target) -> Node | None:
    """The parameter, field or member that a name stands for."""
    span = target.declared
    item = item_at(analysis.trees[span.file], (span.line, span.column)) if span else None
    parts = (it for it in item.walk() if isinstance(it, _Part)) if item else ()
    return next((it for it in parts if it.name.span == span), None)


def _is_name_at(token: Token, place: Place) -> bool:
    line, column = place
    return (
        token.line == line
        and token.type in ("NAME", "UPPER")
        and token.column <= column <= token.column + len(token.value)
    )


def _declaration_target(analysis: Analysis, token: Token) -> Target | None:
    names, span = analysis.names, token.span
    # A name in an item with a syntax error has no mention, but may well be known.
    symbol = names.visible.get(token.value)
    ref = next((it.ref for it in names.mentions if it.span == span), symbol and symbol.ref)
    return Target(token, analysis.declaration(ref).name.span, ref) if ref else None


def _value_target(analysis: Analysis, item: Node, token: Token) -> Target | None:
    ref = next((ref for ref, it in analysis.names.declarations.items() if it is item), None)
    if ref is None:
        return None
    uses = list(_value_uses(analysis, ref, token.value))
    if token in binders(item):
        type_ref = next((it.type for it in uses if it.declared == token.span), None)
        return Target(token, token.span, type=type_ref or _declared_type(analysis, ref, token))
    return next((it for it in uses if it.token is token), None)


def _declared_type(analysis: Analysis, ref: Ref, name: Token) -> TypeRef | None:
    """That of a parameter, a field or a member, which its own declaration need not use."""
    definition = analysis.compilation.partial.definitions[ref]
    if isinstance(definition, Enum):
        return DeclaredType(ref)
    slots: Sequence[Field | Parameter] = ()
    if isinstance(definition, Record | Callee):
        slots = definition.fields if isinstance(definition, Record) else definition.takes
    return next((it.type for it in slots if it.span == name.span), None)


def _value_uses(analysis: Analysis, ref: Ref, name: str) -> Iterator[Target]:
    node = analysis.declaration(ref)
    tokens = {start_of(it): it for it in node.tokens() if it.value == name}
    if not tokens:
        return
    program = analysis.compilation.partial
    trees = analysis.trees
    introduced: dict[Node, list[Token]] = {}
    definition = program.definitions[ref]
    found = meanings(program, definition, name)
    if isinstance(definition, Tool):
        for parameter in (it for it in definition.takes if it.name == name):
            places = (start_of(it) for it in parameter_mentions(node) if it.value == name)
            found |= dict.fromkeys(places, Value(parameter.type, parameter.span))
    for place, value in found.items():
        file, start = value.span.file, (value.span.line, value.span.column)
        declared = None
        if file in trees and (home := item_at(trees[file], start)):
            if home not in introduced:
                named = (it for it in binders(home) if it.value == name)
                introduced[home] = sorted(named, key=start_of)
            index = bisect_left(introduced[home], start, key=start_of)
            declared = next((it.span for it in introduced[home][index : index + 1]), None)
        if place in tokens:
            yield Target(tokens[place], declared, type=value.type)


def references(
    workspace: Workspace, folders: list[Path], analysis: Analysis, target: Target
) -> list[Span]:
    """Each use in the folders, the source roots and the buffers, under its file's real path."""
    if target.declared is None:
        return []
    declared = analysis.located(target.declared)
    found: set[Span] = set()
    for program, modules in _programs_naming(workspace, folders, analysis, target.token.value):
        # Two programs in one workspace may each have a module of the same name.
        if file := next((it for it, real in program.files.items() if real == declared.file), None):
            there = declared._replace(file=file)
            uses = (use for names in modules for use in _uses(program, names, target, there))
            found.update(map(program.located, uses))
    return sorted(found)


def _uses(analysis: Analysis, names: Namespace, target: Target, declared: Span) -> list[Span]:
    if target.ref:
        return [it.span for it in names.mentions if it.ref == target.ref]
    name = target.token.value
    uses = (use for ref in names.declarations for use in _value_uses(analysis, ref, name))
    return [use.token.span for use in uses if use.declared == declared]


def _programs_naming(
    workspace: Workspace, folders: list[Path], analysis: Analysis, name: str
) -> Iterator[tuple[Analysis, list[Namespace]]]:
    """Each module whose text holds `name`, once, under a compilation that has it."""
    on_disk = (file for _, file in workspace.files([*folders, *analysis.roots]))
    files = dict.fromkeys([*workspace.buffers, *on_disk, *analysis.files.values()])
    left = {os.path.realpath(it): it for it in files if name in workspace.text(it).source}

    def claimed(program: Analysis) -> tuple[Analysis, list[Namespace]]:
        modules = program.compilation.namespaces.values()
        return program, [it for it in modules if left.pop(program.files[it.module.file], None)]

    yield claimed(analysis)
    for group in workspace.groups(left.values()):
        if entries := [file for file in group if os.path.realpath(file) in left]:
            yield claimed(workspace.analyse(entries))
