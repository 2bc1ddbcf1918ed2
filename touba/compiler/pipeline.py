"""Runs the passes in order. Each runs whatever the earlier ones found."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from attrs import evolve, frozen

from touba.air.check import check
from touba.air.definitions import Program
from touba.compiler.callers import check_callers, check_qualified_callers, find_calls
from touba.compiler.clause_spans import ClauseSpans
from touba.compiler.declarations import link, lower_all
from touba.compiler.modules import load_project
from touba.compiler.names import Namespace, bind_names
from touba.compiler.report import Fix, Report, relocated
from touba.compiler.scopes import check_scopes
from touba.compiler.sources import DiskLoader, Loader, ParseCache
from touba.diagnostics import Diagnostic
from touba.documents.collector import collector_paused


@frozen
class Compilation:
    """Spans in `diagnostics` and `fixes` open from the working directory.

    All other spans name a file from its source root, so that AIR is the same from any folder.
    `paths` and `locate` translate those.
    """

    program: Program | None
    """None if there are errors."""
    diagnostics: tuple[Diagnostic, ...]
    partial: Program
    """Every declaration of every loaded module, errors or not. It must never be run."""
    namespaces: dict[str, Namespace]
    """By module name, the entry first: each one's tree, visible names and uses of them."""
    fixes: tuple[Fix, ...]
    paths: dict[str, str]

    def locate(self, diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
        """Diagnostics about the program, with paths that open from the working directory."""
        return [relocated(diagnostic, self.paths) for diagnostic in diagnostics]


def compile_source(
    entry: Path,
    *,
    roots: Sequence[Path] = (),
    loader: Loader | None = None,
    cache: ParseCache | None = None,
) -> Compilation:
    """Compile `entry` and its imports. Raises ToubaError only if `entry` cannot be read."""
    report = Report()
    with collector_paused():
        project = load_project(entry, roots, loader or DiskLoader(), cache or ParseCache(), report)
        namespaces = bind_names(project, report)
        declarations = lower_all(namespaces.values())
        program = link(namespaces, declarations)
        everything = {ref: declaration.definition for ref, declaration in declarations.items()}
        partial = evolve(program, definitions=everything)
        report.diagnostics += check(partial, ClauseSpans(project.modules.values()).find).diagnostics
        calls = find_calls(declarations)
        check_callers(declarations, calls, report)
        check_qualified_callers(namespaces, declarations, program.definitions)
        check_scopes(declarations, calls, program.definitions, report)

    paths = project.paths
    diagnostics = [relocated(diagnostic, paths) for diagnostic in report.diagnostics]
    diagnostics.sort(key=lambda diagnostic: diagnostic.primary.span[:3])
    fixes = tuple(
        evolve(fix, diagnostic=relocated(fix.diagnostic, paths), file=paths[fix.file])
        for fix in report.fixes
    )
    failed = any(diagnostic.severity == "error" for diagnostic in diagnostics)
    return Compilation(
        None if failed else program, tuple(diagnostics), partial, namespaces, fixes, paths
    )
