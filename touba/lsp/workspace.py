"""The open buffers, and the compilation of each as an entry module."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from attrs import frozen
from lsprotocol import types
from pygls.uris import from_fs_path, to_fs_path

from touba.air.refs import Ref, module_of
from touba.compiler import Compilation, DiskLoader, ParseCache, compile_source
from touba.compiler.names import Namespace
from touba.compiler.sources import source_root
from touba.diagnostics import Span, ToubaError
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


@frozen
class Analysis:
    compilation: Compilation
    roots: list[Path]
    sought: set[str]
    """The real path of each file that the compiler looked for, found or not."""

    @property
    def names(self) -> Namespace:
        return next(iter(self.compilation.namespaces.values()))

    def declaration(self, ref: Ref) -> n.Declaration:
        return self.compilation.namespaces[module_of(ref)].declarations[ref]

    def located(self, span: Span) -> Span:
        """The span with its file's real path, so that it compares across compilations."""
        return span._replace(file=os.path.realpath(self.compilation.paths[span.file]))


class _Loader:
    def __init__(self, buffers: dict[str, Buffer]) -> None:
        self._buffers = buffers
        self._real: dict[Path, str] = {}

    @property
    def sought(self) -> set[str]:
        return set(self._real.values())

    def find(self, path: Path) -> Path | None:
        real = self._real_path(path)
        return Path(real) if real in self._buffers or os.path.isfile(real) else None

    def read(self, path: Path) -> str | None:
        if buffer := self._buffers.get(self._real_path(path)):
            source = buffer.text.source
            return source if len(source) <= MAX_SOURCE_BYTES else None
        return DiskLoader().read(path) if os.path.isfile(path) else ""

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
        """Those of the open buffers that are up to date."""
        self._trees = ParseCache()

    def file(self, uri: str) -> str:
        return os.path.realpath(path_of(uri))

    def uri(self, file: str) -> str:
        buffer = self.buffers.get(file)
        return buffer.uri if buffer else from_fs_path(file) or ""

    def put(self, uri: str, source: str, version: int | None = None) -> None:
        self.buffers[self.file(uri)] = Buffer(uri, Text(source, self.encoding), version)
        self.changed(uri)

    def close(self, uri: str) -> None:
        self.buffers.pop(self.file(uri), None)
        self.changed(uri)

    def changed(self, uri: str) -> None:
        """Forget whatever depends on a file, or on anything in a folder."""
        path = self.file(uri)
        inside = path + os.sep
        self.analyses = {
            entry: analysis
            for entry, analysis in self.analyses.items()
            if path not in analysis.sought
            and not any(it.startswith(inside) for it in analysis.sought)
        }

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
        """Raises ToubaError if the file is closed and cannot be read."""
        if known := self.analyses.get(file):
            return known
        entry, loader = self._entry(file), _Loader(self.buffers)
        first = source_root(entry)
        implied = _implied_roots(entry, self.tree(file)) if first.name != "src" else []
        roots = list(dict.fromkeys([first, *implied, *self.roots]))
        compilation = compile_source(entry, roots=roots[1:], loader=loader, cache=self._trees)
        analysis = Analysis(compilation, roots, loader.sought)
        if file in self.buffers:
            self.analyses[file] = analysis
        return analysis

    def files(self, folders: Sequence[Path]) -> Iterator[tuple[Path, str]]:
        """Each source file under the folders, saved or not, with its folder."""
        for folder in folders:
            real = Path(os.path.realpath(folder))
            unsaved = (it for it in self.buffers if Path(it).is_relative_to(real))
            for file in dict.fromkeys([*map(str, source_files(real)), *unsaved]):
                yield real, file

    def _entry(self, file: str) -> Path:
        # Imports are sought beside the path that was opened, even if that is a link.
        buffer = self.buffers.get(file)
        return Path(path_of(buffer.uri) if buffer else file)


def module_name(tree: SyntaxTree) -> str:
    return next((it.path.text for it in tree.items if isinstance(it, n.Module)), "")


def _implied_roots(entry: Path, tree: SyntaxTree) -> list[Path]:
    """`module a.b` in `X/a/b.tb` is a library of a program whose root is X."""
    segments = tuple(module_name(tree).split("."))
    if entry.with_suffix("").parts[-len(segments) :] == segments:
        return [entry.parents[len(segments) - 1]]
    return []
