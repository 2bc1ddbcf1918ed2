"""Finds and parses the entry module and everything that it imports."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from attrs import Factory, define

from touba.compiler.report import Report
from touba.compiler.sources import Loader, ParseCache, source_root
from touba.diagnostics import Diagnostic, Label, Span, ToubaError
from touba.diagnostics.phrases import either, quoted, route
from touba.syntax import SyntaxTree
from touba.syntax import nodes as n
from touba.syntax.scanner import ITEM_WORDS


@define(eq=False)
class Module:
    name: str
    file: str
    """The path from its source root, as spans name it."""
    tree: SyntaxTree
    header: Span
    imports: list[n.Import] = Factory(list)
    run_limits: n.RunLimits | None = None
    declarations: list[n.Declaration] = Factory(list)


@define
class Project:
    modules: dict[str, Module] = Factory(dict)
    """By name, the entry modules first."""
    entries: list[Module] = Factory(list)
    paths: dict[str, str] = Factory(dict)
    """Each file as spans name it, with a path that opens from the working directory."""

    def loaded_by(self, entry: Module) -> dict[str, Module]:
        """An entry module, and all that it imports in turn."""
        pending, loaded = [entry], {entry.name: entry}
        while pending:
            for line in pending.pop().imports:
                name = line.path.text
                if name not in loaded and name in self.modules:
                    loaded[name] = self.modules[name]
                    pending.append(loaded[name])
        return loaded


def load_project(
    entries: Sequence[Path],
    roots: Sequence[Path],
    loader: Loader,
    cache: ParseCache,
    report: Report,
) -> Project:
    search = _Search([source_root(entries[0]), *roots], loader, cache, report)
    search.load_all(entries)
    seen: set[str] = set()
    for entry in search.project.entries:
        if entry.name not in seen:
            _report_cycles(entry, search.project, seen, report)
    return search.project


class _Search:
    def __init__(self, roots: list[Path], loader: Loader, cache: ParseCache, report: Report):
        self.project = Project()
        self._roots, self._loader, self._cache, self._report = roots, loader, cache, report
        self._loaded: dict[Path, Module] = {}
        self._pending: list[Module] = []
        self._candidates: dict[str, list[Module]] = {}

    def load_all(self, entries: Sequence[Path]) -> None:
        for entry in entries:
            file = _as_text(Path(os.path.relpath(entry, self._roots[0])))
            tree = self._cache.tree(self._loader, entry, file)
            module = self._add(self._loader.find(entry) or entry, entry, file, tree, "main")
            self.project.entries.append(module)
        for module in self._pending:  # It grows as imports are found.
            for line in module.imports:
                name = line.path.text
                if name not in self._candidates:
                    self._candidates[name] = list(self._seek(name))
        for module in self.project.modules.values():
            for line in module.imports:
                if line.path.text not in self.project.modules:
                    self._not_found(line)

    def _seek(self, name: str) -> Iterator[Module]:
        """Every root is searched, so that a second module of that name is seen, not hidden."""
        for root in self._roots:
            path = root / _file_of(name)
            if identity := self._loader.find(path):
                yield self._loaded.get(identity) or self._load(identity, path, name)

    def _load(self, identity: Path, path: Path, name: str) -> Module:
        file = _file_of(name)
        if file in self.project.paths:
            file = _as_text(identity)
        try:
            tree = self._cache.tree(self._loader, path, file)
        except ToubaError as error:
            place = Label(Span(file, 1, 1, 1, 1))
            fault = Diagnostic(error.code, error.message, place, help=error.help)
            tree = SyntaxTree((), (), (fault,), complete=False)
        return self._add(identity, path, file, tree, name)

    def _add(self, identity: Path, path: Path, file: str, tree: SyntaxTree, sought: str) -> Module:
        self._report.diagnostics += tree.diagnostics
        module = self._loaded[identity] = _read_header(tree, file, sought, self._report)
        self.project.paths[file] = str(path)
        first = self.project.modules.setdefault(module.name, module)
        if first is module:
            self._pending.append(module)
        else:
            self._report.error(
                "DuplicateProjectModule",
                f"two files declare the module {quoted(module.name)}",
                module.header,
                Label(first.header, "the other one"),
                help="Rename one of the modules, or leave out its source root.",
            )
        return module

    def _not_found(self, line: n.Import) -> None:
        name = line.path.text
        others = self._candidates[name]
        places = either(str(root / _file_of(name)) for root in self._roots)
        self._report.error(
            "ImportModuleNotFound",
            f"there is no module {quoted(name)}",
            line.path.span,
            *(Label(it.header, f"its file declares {quoted(it.name)} instead") for it in others),
            help="Make the `module` line and the import agree."
            if others
            else f"There is no file {places}. Add another source root with `--root`.",
        )


def _as_text(path: Path) -> str:
    """A file's name need not be UTF-8, but AIR and traces, which hold it in spans, must be."""
    return path.as_posix().encode(errors="backslashreplace").decode()


def _file_of(module_name: str) -> str:
    return module_name.replace(".", "/") + ".tb"


def _read_header(tree: SyntaxTree, file: str, fallback_name: str, report: Report) -> Module:
    """Sort a file's items, and check their order: module, imports, limits, declarations."""
    module = Module(fallback_name, file, tree, Span(file, 1, 1, 1, 1))
    headers = [item for item in tree.items if isinstance(item, n.Module)]
    if headers:
        module.name, module.header = headers[0].path.text, headers[0].span
    elif tree.complete and not any(map(_may_be_header, tree.items)):
        help = f"Start the file with a line such as `module {fallback_name}`."
        report.error("MissingModule", "this file names no module", module.header, help=help)
    for again in headers[1:]:
        report.repeated("DuplicateModule", "the `module` line", again.span, module.header)

    before_header = bool(headers)
    for item in tree.items:
        misplaced = before_header or bool(module.declarations)
        if isinstance(item, n.Module):
            before_header = False
        elif isinstance(item, n.Import):
            module.imports.append(item)
            if misplaced or module.run_limits:
                help = "Put imports right after the `module` line."
                message = "this import is out of place"
                report.error("ImportPlacementInvalid", message, item.span, help=help)
        elif isinstance(item, n.RunLimits):
            _place_limits(module, item, misplaced, report)
        elif not isinstance(item, n.Broken):
            module.declarations.append(item)
    return module


def _may_be_header(item: n.Item) -> bool:
    """Whether this item has a syntax error, and is not plainly something else."""
    word = item.first.value
    return isinstance(item, n.Broken) and (word == "module" or word not in ITEM_WORDS)


def _place_limits(module: Module, item: n.RunLimits, misplaced: bool, report: Report) -> None:
    if module.run_limits:
        report.repeated("InvalidRunLimits", "`limits run`", item.span, module.run_limits.span)
        return
    module.run_limits = item
    if misplaced:
        help = "Put it after the `module` line and the imports, before any declaration."
        report.error("InvalidRunLimits", "`limits run` is out of place", item.span, help=help)


def _report_cycles(entry: Module, project: Project, seen: set[str], report: Report) -> None:
    def edges(module: Module) -> Iterator[tuple[str, n.Import]]:
        return iter({line.path.text: line for line in reversed(module.imports)}.items())

    trail, pending = [entry.name], [edges(entry)]
    depths = {entry.name: 0}
    seen.add(entry.name)
    while pending:
        name, line = next(pending[-1], ("", None))
        if line is None:
            pending.pop()
            del depths[trail.pop()]
        elif name in depths:
            report.error(
                "ImportCycleDetected",
                f"modules import each other: {route([*trail[depths[name] :], name])}",
                line.span,
                help="Move what they share to a module that imports none of them.",
            )
        elif name in project.modules and name not in seen:
            seen.add(name)
            depths[name] = len(trail)
            trail.append(name)
            pending.append(edges(project.modules[name]))
