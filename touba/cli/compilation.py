"""What the commands that compile source share: their options, and their diagnostics."""

import atexit
import gc
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from attrs import evolve

from touba.cli.terminal import note, print_diagnostics
from touba.diagnostics import Diagnostic
from touba.diagnostics.phrases import counted

if TYPE_CHECKING:
    from touba.compiler import Compilation

_MOST_SHOWN = 1_000

SourceArgument = Annotated[
    Path, typer.Argument(metavar="FILE", help="The entry module, a .tb file.", show_default=False)
]
RootOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--root",
        metavar="DIR",
        help="Another folder to seek imported modules in. Repeatable.",
        exists=True,
        file_okay=False,
    ),
]
StrictOption = Annotated[bool, typer.Option("--strict", help="Treat warnings as errors.")]


def compile_file(file: Path, roots: list[Path] | None) -> "Compilation":
    from touba.compiler import compile_source

    # Python's last collections would walk every module, and no user's finalizer waits on them.
    atexit.register(gc.freeze)
    return compile_source(file, roots=roots or ())


def judged(diagnostics: Sequence[Diagnostic], strict: bool) -> Sequence[Diagnostic]:
    return [evolve(it, severity="error") for it in diagnostics] if strict else diagnostics


def count_errors(diagnostics: Sequence[Diagnostic]) -> int:
    return sum(diagnostic.severity == "error" for diagnostic in diagnostics)


def print_with_summary(diagnostics: Sequence[Diagnostic]) -> None:
    if not diagnostics:
        return
    shown = diagnostics
    if len(diagnostics) > _MOST_SHOWN:
        shown = sorted(diagnostics, key=lambda it: it.severity != "error")[:_MOST_SHOWN]
    print_diagnostics(shown)
    if hidden := len(diagnostics) - len(shown):
        note(f"{hidden:,} more are not shown. `toubac check --format json` lists them all.")
    errors = count_errors(diagnostics)
    counts = {"error": errors, "warning": len(diagnostics) - errors}
    found = " and ".join(counted(n, noun) for noun, n in counts.items() if n)
    first = min(diagnostics, key=lambda it: it.severity != "error")
    note(f"Found {found}. For more about a code: toubac explain {first.code}")
