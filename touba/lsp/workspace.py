"""The open buffers, and the compilation of each as an entry module."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

from attrs import frozen
from lsprotocol import types
from pygls.uris import from_fs_path, to_fs_path

from touba.air.refs import Ref, module_of
from touba.compiler import Compilation, DiskLoader, ParseCache, compile_source
from touba.compiler.names import Namespace
from touba.compiler.sources import source_root
from touba.diagnostics import Diagnostic, Span, ToubaError
from touba.lsp.text import Text
from touba.syntax import SyntaxTree
from touba.syntax import nodes as n
from touba.syntax.discovery import source_files
from touba.syntax.limits import MAX_SOURCE_BYTES


def path_of(uri: str) -> str:
    path = to_fs_path(uri)
    if path and "\0" not in path:
        return os.path.abspath(path)
    # A buffer that is not a file, such as a new one, gets a folder that holds nothing else.
    return os.path.join(os.path.abspath(os.devnull), quote(uri, safe=""), "main.tb")


@frozen
class Buffer:
    uri: str
    text: Text
    version: int | None


@frozen(eq=False, slots=False)
class Analysis:
    entries: list[str]
    compilation: Compilation
    roots: list[Path]
    sought: dict[str, str | None]
    """The real path of each file that the compiler looked for, with any text that it read."""

    @cached_property
    def files(self) -> dict[str, str]:
        """The real path of each file, by the name that spans give it."""
        return {name: os.path.realpath(path) for name, path in self.compilation.paths.items()}

    @cached_property
    def trees(self) -> dict[str, SyntaxTree]:
        """By the name that spans give the file."""
        return {it.module.file: it.module.tree for it in self.compilation.namespaces.values()}

    @cached_property
    def faults(self) -> dict[str, list[Diagnostic]]:
        """By their file's real path."""
        real = {path: self.files[name] for name, path in self.compilation.paths.items()}
        faults = defaultdict(list)
        for fault in self.compilation.diagnostics:
            faults[real[fault.file]].append(fault)
        return dict(faults)

    @property
    def names(self) -> Namespace:
        return next(iter(self.compilation.namespaces.values()))

    def declaration(self, ref: Ref) -> n.Declaration:
        return self.compilation.namespaces[module_of(ref)].declarations[ref]

    def located(self, span: Span) -> Span:
        """The span with its file's real path, so that it compares across compilations."""
        return span._replace(file=self.files[span.file])


class _Loader:
    def __init__(self, buffers: dict[str, Buffer]) -> None:
        self._buffers = buffers
        self._real: dict[Path, str] = {}
        self.sought: dict[str, str | None] = {}

    def find(self, path: Path) -> Path | None:
        real = self._real_path(path)
        self.sought.setdefault(real, None)
        return Path(real) if real in self._buffers or os.path.isfile(real) else None

    def read(self, path: Path) -> str | None:
        real = self._real_path(path)
        if buffer := self._buffers.get(real):
            source = buffer.text.source
            self.sought[real] = source if len(source) <= MAX_SOURCE_BYTES else None
        elif os.path.isfile(path):
            self.sought[real] = DiskLoader().read(path)
        else:
            return ""
        return self.sought[real]

    def _real_path(self, path: Path) -> str:
        if path not in self._real:
            self._real[path] = os.path.realpath(path)
        return self._real[path]


class Workspace:
    """Files are known by their real path, so that a link to an open file sees its buffer."""

    def __init__(self, roots: Sequence[Path] = ()) -> None:
        self.roots = [Path(os.path.abspath(root)) for root in roots]
        self.encoding = "utf-16"
        self.buffers: dict[str, Buffer] = {}
        self.analyses: dict[str, Analysis] = {}
        """For each open buffer that has one, an analysis that is up to date. Some are shared."""
        self._trees = ParseCache()

    def file(self, uri: str) -> str:
        return os.path.realpath(path_of(uri))

    def uri(self, file: str) -> str:
        buffer = self.buffers.get(file)
        return buffer.uri if buffer else from_fs_path(file) or ""

    def put(self, uri: str, source: str, version: int | None = None) -> None:
        file = self.file(uri)
        self.buffers[file] = Buffer(uri, Text(source, self.encoding), version)
        self._replaced(file, source)

    def close(self, uri: str) -> None:
        file = self.file(uri)
        self.buffers.pop(file, None)
        self._replaced(file, self.text(file).source if os.path.isfile(file) else None)

    def changed(self, uris: Iterable[str]) -> None:
        """Forget whatever depends on these files, or on anything in these folders."""
        paths = {self.file(uri) for uri in uris}
        current = set(self.analyses.values())
        sought = {file for analysis in current for file in analysis.sought}
        touched = {it for it in sought if not paths.isdisjoint(_with_folders(it))}
        self._forget({it for it in current if not touched.isdisjoint(it.sought)})

    def _replaced(self, file: str, source: str | None) -> None:
        """Opening or closing a saved file changes nothing for the files that import it."""
        users = (it for it in set(self.analyses.values()) if file in it.sought)
        self._forget({it for it in users if it.sought[file] != source or file in it.entries})

    def _forget(self, stale: set[Analysis]) -> None:
        if stale:
            self.analyses = {file: it for file, it in self.analyses.items() if it not in stale}

    def text(self, file: str) -> Text:
        if buffer := self.buffers.get(file):
            return buffer.text
        with suppress(ToubaError):
            return Text(_Loader({}).read(Path(file)) or "", self.encoding)
        return Text("", self.encoding)

    def locations(self, spans: Sequence[Span]) -> list[types.Location]:
        """For spans that name their file by its real path."""
        texts = {file: self.text(file) for file in {span.file for span in spans}}
        return [types.Location(self.uri(it.file), texts[it.file].range(it)) for it in spans]

    def tree(self, file: str) -> SyntaxTree:
        """Raises ToubaError if the file is closed and cannot be read."""
        entry = self._entry(file)
        name = entry.relative_to(source_root(entry)).as_posix()
        return self._trees.tree(_Loader(self.buffers), entry, name)

    def analysis(self, file: str) -> Analysis:
        """That of one file alone. Raises ToubaError if the file is closed and cannot be read."""
        known = self.analyses.get(file)
        return known if known and known.entries == [file] else self.analyse([file])

    def analyse(self, files: list[str]) -> Analysis:
        """For one of the `groups`."""
        entry, *others = map(self._entry, files)
        roots, loader = self._roots(files[0]), _Loader(self.buffers)
        compilation = compile_source(
            entry, roots=roots[1:], loader=loader, cache=self._trees, others=others
        )
        analysis = Analysis(files, compilation, roots, loader.sought)
        if all(file in self.buffers for file in files):
            self.analyses |= dict.fromkeys(files, analysis)
        return analysis

    def groups(self, files: Iterable[str]) -> list[list[str]]:
        """The files that can be analysed together, so that what they import is checked once."""
        together: dict[object, list[str]] = defaultdict(list)
        for file in files:
            roots, entry = self._roots(file), self._entry(file)
            relative = module_name(self.tree(file)).replace(".", os.sep) + ".tb"
            # A module that is not where its name says may share that name with another.
            is_in_place = any(root / relative == entry for root in roots)
            together[tuple(roots) if is_in_place else file].append(file)
        return list(together.values())

    def _roots(self, file: str) -> list[Path]:
        entry = self._entry(file)
        first = source_root(entry)
        implied = _implied_roots(entry, self.tree(file)) if first.name != "src" else []
        return list(dict.fromkeys([first, *implied, *self.roots]))

    def files(self, folders: Sequence[Path]) -> Iterator[tuple[Path, str]]:
        """Each source file under the folders, saved or not, with its folder."""
        for folder in folders:
            real = Path(os.path.realpath(folder))
            unsaved = (it for it in self.buffers if it.startswith(os.path.join(real, "")))
            for file in dict.fromkeys([*map(str, source_files(real)), *unsaved]):
                yield real, file

    def _entry(self, file: str) -> Path:
        # Imports are sought beside the path that was opened, even if that is a link.
        buffer = self.buffers.get(file)
        return Path(path_of(buffer.uri) if buffer else file)


def _with_folders(path: str) -> Iterator[str]:
    yield path
    while path != (path := os.path.dirname(path)):
        yield path


def module_name(tree: SyntaxTree) -> str:
    return next((it.path.text for it in tree.items if isinstance(it, n.Module)), "")


def _implied_roots(entry: Path, tree: SyntaxTree) -> list[Path]:
    """`module a.b` in `X/a/b.tb` is a library of a program whose root is X."""
    segments = tuple(module_name(tree).split("."))
    if entry.with_suffix("").parts[-len(segments) :] == segments:
        return [entry.parents[len(segments) - 1]]
    return []
