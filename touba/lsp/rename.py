"""Renames a declaration or a value wherever it is used, unless that would change a program."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from lsprotocol import types

from touba.air.refs import CONTAINERS
from touba.compiler.names import BUILTIN_TYPES
from touba.diagnostics import Diagnostic, Span
from touba.lsp.navigation import Target, item_at, programs_naming, references
from touba.lsp.text import Text
from touba.lsp.values import binders
from touba.lsp.workspace import Analysis, Workspace
from touba.syntax import nodes as n

_CAPITALISED, _LOWER_CASE = re.compile("[A-Z][A-Za-z0-9_]*"), re.compile("[a-z_][A-Za-z0-9_]*")
_TAKEN = {*BUILTIN_TYPES, *CONTAINERS, "true", "false"}

_Edits = dict[str, dict[Span, str]]
"""By file, the new text of each span."""


class RenameRefused(Exception):
    """Its text tells the user why."""


def rename(
    workspace: Workspace, folders: list[Path], analysis: Analysis, target: Target | None, name: str
) -> types.WorkspaceEdit:
    # A module is left alone, as its name is also its file's.
    if not (target and target.declared and (target.ref or target.type or _is_own(target))):
        raise RenameRefused("There is no declaration or value to rename here.")
    if name == target.token.value:
        return types.WorkspaceEdit(changes={})
    if not (_CAPITALISED if target.ref else _LOWER_CASE).fullmatch(name):
        start = "a capital" if target.ref else "a lower-case letter"
        raise RenameRefused(f"Start with {start}, and use only ASCII letters, digits and `_`.")
    if name in _TAKEN:
        raise RenameRefused(f"`{name}` is built into the language.")
    declared = analysis.located(target.declared)
    edits: _Edits = defaultdict(dict)
    for span in [declared, *references(workspace, folders, analysis, target)]:
        edits[span.file][span] = name
    if broken := next((file for file in edits if workspace.tree(file).diagnostics), None):
        raise RenameRefused(f"{Path(broken).name} does not parse, so some uses could be missed.")
    if home := item_at(workspace.tree(declared.file), (declared.line, declared.column)):
        _refuse_a_hidden_name(home, name)
        _keep_pinned_key(home, declared, edits[declared.file])
    _refuse_new_errors(workspace, folders, analysis, target.token.value, edits)
    texts = {file: workspace.text(file) for file in edits}
    return types.WorkspaceEdit(
        changes={
            workspace.uri(file): [types.TextEdit(texts[file].range(it), new[it]) for it in new]
            for file, new in edits.items()
        }
    )


def _is_own(target: Target) -> bool:
    return target.declared == target.token.span


def _refuse_a_hidden_name(home: n.Item, name: str) -> None:
    """The name in a comprehension may hide another, so the compiler would not object."""
    used = {it.token.value for it in home.walk() if isinstance(it, n.Local)}
    if name in used or any(it.value == name for it in binders(home)):
        raise RenameRefused(f"`{name}` is already used in this declaration.")


def _keep_pinned_key(home: n.Item, declared: Span, changes: dict[Span, str]) -> None:
    """In `pins customer`, the parameter's name is also that of the principal's key."""
    for pin in (it for it in home.walk() if isinstance(it, n.Pin) and it.key is it.parameter):
        if (span := pin.span._replace(file=declared.file)) in changes:
            changes[span] += f" as {pin.key.value}"


def _refuse_new_errors(
    workspace: Workspace, folders: list[Path], analysis: Analysis, old: str, edits: _Edits
) -> None:
    """A name can clash, and a call with no `with` lines passes its arguments by name."""
    trial = workspace.with_texts({it: _edited(workspace.text(it), edits[it]) for it in edits})
    for program, _ in programs_naming(workspace, folders, analysis, old):
        before = Counter(map(_identity, _errors(program)))
        for error in _errors(trial.analyse(program.entries)):
            before[_identity(error)] -= 1
            if before[_identity(error)] < 0:
                place = f"{Path(error.file).name}, line {error.line}"
                raise RenameRefused(f"That would break {place}: {error.message}.")


def _errors(analysis: Analysis) -> Iterator[Diagnostic]:
    return (it for it in analysis.compilation.diagnostics if it.severity == "error")


def _identity(error: Diagnostic) -> tuple[str, str, int]:
    return error.code, error.file, error.line


def _edited(text: Text, changes: dict[Span, str]) -> str:
    lines = text.lines.copy()
    for span in sorted(changes, reverse=True):
        line = lines[span.line - 1]
        lines[span.line - 1] = line[: span.column - 1] + changes[span] + line[span.end_column - 1 :]
    return "\n".join(lines)
