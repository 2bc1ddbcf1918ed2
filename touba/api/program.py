"""Getting a program, from source or from AIR."""

from collections.abc import Iterable

from touba.air import codec
from touba.air.check import Checked, check
from touba.api import arguments
from touba.api.arguments import StrPath
from touba.diagnostics import Diagnostic, ToubaError
from touba.documents.files import write_atomically


class Program:
    """A checked program. Get one from `touba.compile` or `touba.load`."""

    def __init__(self, checked: Checked, warnings: tuple[Diagnostic, ...] = ()) -> None:
        self._checked = checked
        self.warnings = warnings

    def save(self, path: StrPath) -> None:
        """Write its AIR, as `toubac compile -o` does."""
        write_atomically(arguments.path("path", path), [codec.encode(self._checked.program)])

    def __repr__(self) -> str:
        return f"<touba.Program {self._checked.program.module}>"


def compile(path: StrPath, *, roots: Iterable[StrPath] = ()) -> Program:
    """Compile a `.tb` file and its imports. Errors raise ToubaError, with `diagnostics`."""
    from touba.compiler import compile_source

    compilation = compile_source(
        arguments.path("path", path), roots=arguments.paths("roots", roots)
    )
    if compilation.program is None:
        message = f"{path} does not compile"
        raise ToubaError("CompileFailed", message, diagnostics=compilation.diagnostics)
    return Program(check(compilation.program), tuple(compilation.diagnostics))


def load(path: StrPath) -> Program:
    """Read an AIR file, and check it again."""
    return Program(codec.read(arguments.path("path", path)))
