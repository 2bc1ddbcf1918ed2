"""Getting a program, from source or from AIR."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from touba.air import codec
from touba.air.check import Checked, check
from touba.diagnostics import Diagnostic, ToubaError
from touba.documents.files import write_atomically

StrPath = str | PathLike[str]


class Program:
    """A checked program. Get one from `touba.compile` or `touba.load`."""

    def __init__(self, checked: Checked, warnings: tuple[Diagnostic, ...] = ()) -> None:
        self._checked = checked
        self.warnings = warnings

    def save(self, path: StrPath) -> None:
        """Write its AIR, as `toubac compile -o` does."""
        write_atomically(Path(path), [codec.encode(self._checked.program)])

    def __repr__(self) -> str:
        return f"<touba.Program {self._checked.program.module}>"


def compile(path: StrPath, *, roots: Iterable[StrPath] = ()) -> Program:
    """Compile a `.tb` file and its imports. Errors raise ToubaError, with `diagnostics`."""
    from touba.compiler import compile_source

    compilation = compile_source(Path(path), roots=[Path(root) for root in roots])
    if compilation.program is None:
        message = f"{path} does not compile"
        raise ToubaError("CompileFailed", message, diagnostics=compilation.diagnostics)
    return Program(check(compilation.program), tuple(compilation.diagnostics))


def load(path: StrPath) -> Program:
    """Read an AIR file, and check it again."""
    return Program(codec.read(Path(path)))
