"""Runs the passes in order. Each runs whatever the earlier ones found."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from attrs import evolve, frozen

from touba.air.check import check
from touba.air.definitions import Definition, Program
from touba.air.labels import has_labels
from touba.air.refs import Ref
from touba.compiler.callers import (
    check_callers,
    check_qualified_callers,
    find_calls,
    qualified_callers,
)
from touba.compiler.clause_spans import ClauseSpans
from touba.compiler.declarations import Declarations, link, lower_all, run_limits
from touba.compiler.modules import Project, load_project
from touba.compiler.names import Mention, Namespace, bind_names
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
    """None if there are errors, or several entry modules."""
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
    others: Sequence[Path] = (),
) -> Compilation:
    """Compile `entry` and its imports. Raises ToubaError only if an entry cannot be read.

    `others` are more entry modules, with the same roots and names of their own. Their faults are
    reported too, and a module that several of them import is checked once.
    """
    report, entries = Report(), [entry, *others]
    with collector_paused():
        project = load_project(
            entries, roots, loader or DiskLoader(), cache or ParseCache(), report
        )
        namespaces = bind_names(project, report)
        declarations = lower_all(namespaces.values())
        main = project.entries[0].name
        linked = link([namespaces[it.name] for it in project.entries], declarations)
        program = Program(f"module:{main}", linked, run_limits(namespaces, main, linked))
        everything = {ref: declaration.definition for ref, declaration in declarations.items()}
        partial = evolve(program, definitions=everything)
        report.diagnostics += check(partial, ClauseSpans(project.modules.values()).find).diagnostics
        calls = find_calls(declarations)
        check_callers(declarations, calls, report)
        check_scopes(declarations, calls, linked, report)
        _check_each_program(project, namespaces, declarations, partial, report)

    paths = project.paths
    diagnostics = [relocated(diagnostic, paths) for diagnostic in report.diagnostics]
    diagnostics.sort(key=lambda diagnostic: diagnostic.primary.span[:3])
    fixes = tuple(
        evolve(fix, diagnostic=relocated(fix.diagnostic, paths), file=paths[fix.file])
        for fix in report.fixes
    )
    failed = any(diagnostic.severity == "error" for diagnostic in diagnostics)
    return Compilation(
        None if failed or others else program, tuple(diagnostics), partial, namespaces, fixes, paths
    )


def _check_each_program(
    project: Project,
    namespaces: dict[str, Namespace],
    declarations: Declarations,
    partial: Program,
    report: Report,
) -> None:
    """The checks whose verdict on a module depends on the entry module that loads it."""
    callers = qualified_callers(declarations)
    if not callers and not has_labels(partial):
        return
    faulty = {it.file for it in report.diagnostics if it.severity == "error"}
    labelled: dict[Ref, Definition] = {}
    for entry in project.entries:
        loaded = {name: namespaces[name] for name in project.loaded_by(entry)}
        linked = link([namespaces[entry.name]], declarations)
        check_qualified_callers(callers, loaded, linked)
        is_sound = faulty.isdisjoint(it.module.file for it in loaded.values())
        if is_sound and has_labels(evolve(partial, definitions=linked)):
            labelled |= linked
    if labelled:
        from touba.compiler.labels import flow_diagnostics

        report.diagnostics += flow_diagnostics(evolve(partial, definitions=labelled))
    for agent, caller, node in callers:
        if caller in declarations:
            agent.names.mentions.append(Mention(caller, node.name.span))
