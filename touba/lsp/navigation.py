"""From a name to its declaration, and back to its uses."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from touba.air.refs import Ref, TypeRef
from touba.compiler.names import Namespace
from touba.diagnostics import Span, ToubaError
from touba.lsp.text import Place
from touba.lsp.values import binders, meanings
from touba.lsp.workspace import Analysis, Workspace, module_name
from touba.syntax import Node, SyntaxTree, Token
from touba.syntax import nodes as n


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
        return Target(token, token.span, type=type_ref)
    return next((it for it in uses if it.token is token), None)


def _value_uses(analysis: Analysis, ref: Ref, name: str) -> Iterator[Target]:
    tokens = {start_of(it): it for it in analysis.declaration(ref).tokens() if it.value == name}
    if not tokens:
        return
    program = analysis.compilation.partial
    trees = {it.module.file: it.module.tree for it in analysis.compilation.namespaces.values()}
    introduced: dict[Node, list[Token]] = {}
    for place, value in meanings(program, program.definitions[ref], name).items():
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
    for program, names in _modules_naming(workspace, folders, analysis, target.token.value):
        # Two programs in one workspace may each have a module of the same name.
        paths = program.compilation.paths
        files = [it for it, path in paths.items() if os.path.realpath(path) == declared.file]
        if files:
            there = declared._replace(file=files[0])
            found.update(map(program.located, _uses(program, names, target, there)))
    return sorted(found)


def _uses(analysis: Analysis, names: Namespace, target: Target, declared: Span) -> list[Span]:
    if target.ref:
        return [it.span for it in names.mentions if it.ref == target.ref]
    name = target.token.value
    uses = (use for ref in names.declarations for use in _value_uses(analysis, ref, name))
    return [use.token.span for use in uses if use.declared == declared]


def _modules_naming(
    workspace: Workspace, folders: list[Path], analysis: Analysis, name: str
) -> Iterator[tuple[Analysis, Namespace]]:
    """Each module whose text holds `name`, once, with a compilation that has it."""
    on_disk = (file for _, file in workspace.files([*folders, *analysis.roots]))
    trees = {}
    for file in dict.fromkeys([*workspace.buffers, *on_disk]):
        if name in workspace.text(file).source:
            with suppress(ToubaError):
                trees[file] = workspace.tree(file)
    left = {os.path.realpath(file) for file in trees}
    # Compiling an importer covers all that it imports, so take first the files that none imports.
    items = [item for tree in trees.values() for item in tree.items]
    imported = {item.path.text for item in items if isinstance(item, n.Import)}
    entries = sorted(trees, key=lambda file: module_name(trees[file]) in imported)
    others = (workspace.analysis(file) for file in entries if os.path.realpath(file) in left)
    for program in chain([analysis], others):
        for names in program.compilation.namespaces.values():
            if (real := program.located(names.module.header).file) in left:
                left.remove(real)
                yield program, names
