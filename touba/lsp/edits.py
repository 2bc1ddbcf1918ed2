"""Changes that the server offers: formatting, and the compiler's fixes."""

from collections import defaultdict

from lsprotocol import types

from touba.compiler.report import Fix
from touba.diagnostics import Diagnostic
from touba.lsp.diagnostics import Converter
from touba.lsp.text import Text
from touba.lsp.workspace import Workspace
from touba.syntax.formatter import format_tree


def formatting(workspace: Workspace, file: str) -> list[types.TextEdit]:
    tree, text = workspace.tree(file), workspace.text(file)
    if tree.diagnostics or (formatted := format_tree(tree)) == text.source:
        return []
    return [types.TextEdit(types.Range(types.Position(0, 0), text.end), formatted)]


def quick_fixes(workspace: Workspace, file: str, wanted: types.Range) -> list[types.CodeAction]:
    """One action for each fault on the lines of `wanted`."""
    convert = Converter(workspace)
    fixes: dict[Diagnostic, list[Fix]] = defaultdict(list)
    for fix in workspace.analysis(file).compilation.fixes:
        span = fix.diagnostic.primary.span
        in_range = span.line - 1 <= wanted.end.line and wanted.start.line < span.end_line
        if in_range and convert.file(span.file) == file:
            fixes[fix.diagnostic].append(fix)
    actions = []
    for fault, lines in fixes.items():
        changes: dict[str, list[types.TextEdit]] = defaultdict(list)
        for fix in lines:
            target = convert.file(fix.file)
            changes[workspace.uri(target)].append(_insertion(convert.text(target), fix))
        action = types.CodeAction(
            title="Add " + " and ".join(f"`{fix.text.strip()}`" for fix in reversed(lines)),
            kind=types.CodeActionKind.QuickFix,
            diagnostics=[convert.diagnostic(fault)],
            edit=types.WorkspaceEdit(changes=dict(changes)),
        )
        actions.append(action)
    return actions


def _insertion(text: Text, fix: Fix) -> types.TextEdit:
    at = text.position(fix.before_line, 1)
    at_the_end = fix.before_line > len(text.lines)
    line = text.line_break + fix.text if at_the_end else fix.text + text.line_break
    return types.TextEdit(types.Range(at, at), line)
