"""`toubac compile` and `toubac check`."""

import atexit
import gc
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import typer
from attrs import evolve

from touba.air.encoding import encode
from touba.cli.host_options import (
    HostOption,
    ManifestOption,
    ResourcesOption,
    SecretsOption,
    host_diagnostics,
)
from touba.cli.terminal import note, print_diagnostics
from touba.compiler import Compilation, compile_source
from touba.diagnostics import Diagnostic, ToubaError
from touba.documents.collector import collector_paused
from touba.documents.files import write_atomically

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


@collector_paused()
def compile_command(
    file: SourceArgument,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="OUT", help="Write the AIR here, not to stdout."),
    ] = None,
    root: RootOption = None,
    strict: StrictOption = False,
) -> None:
    """Compile a program and its imports to AIR."""
    compilation = _compile(file, root)
    diagnostics = _judged(compilation.diagnostics, strict)
    _print_with_summary(diagnostics)
    if compilation.program is None or _count_errors(diagnostics):
        raise typer.Exit(1)
    if output and output.is_file() and any(map(output.samefile, compilation.paths.values())):
        message = f"{output} is a source file of this program"
        raise ToubaError("OutputWriteFailed", message, help="Choose another name after `-o`.")
    air = encode(compilation.program)
    if output:
        write_atomically(output, [air])
    else:
        _write_to_stdout(air)


@collector_paused()
def check_command(
    file: SourceArgument,
    root: RootOption = None,
    strict: StrictOption = False,
    style: Annotated[
        Literal["text", "json"], typer.Option("--format", help="How to print the diagnostics.")
    ] = "text",
    host: HostOption = None,
    manifest: ManifestOption = None,
    resources: ResourcesOption = None,
    secrets: SecretsOption = None,
) -> None:
    """Check a program without writing AIR. With host files, also find what they would refuse."""
    compilation = _compile(file, root)
    found = list(compilation.diagnostics)
    if compilation.program and (host or manifest or resources or secrets):
        refusals = host_diagnostics(compilation.program, host, manifest, resources, secrets)
        found += compilation.locate(refusals)
    diagnostics = _judged(found, strict)
    if style == "json":
        print(json.dumps({"diagnostics": [it.to_json() for it in diagnostics]}, indent=2))
    elif diagnostics:
        _print_with_summary(diagnostics)
    else:
        note(f"No problems found in {file}.")
    if _count_errors(diagnostics):
        raise typer.Exit(1)


def _compile(file: Path, roots: list[Path] | None) -> Compilation:
    # Python's last collections would walk every module, and no user's finalizer waits on them.
    atexit.register(gc.freeze)
    return compile_source(file, roots=roots or ())


def _write_to_stdout(air: bytes) -> None:
    try:
        sys.stdout.buffer.write(air)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise  # Typer ends quietly when the reader has gone.
    except OSError as error:
        raise ToubaError("OutputWriteFailed", f"cannot write the AIR: {error.strerror}") from None


def _judged(diagnostics: Sequence[Diagnostic], strict: bool) -> Sequence[Diagnostic]:
    return [evolve(it, severity="error") for it in diagnostics] if strict else diagnostics


def _count_errors(diagnostics: Sequence[Diagnostic]) -> int:
    return sum(diagnostic.severity == "error" for diagnostic in diagnostics)


def _print_with_summary(diagnostics: Sequence[Diagnostic]) -> None:
    if not diagnostics:
        return
    shown = diagnostics
    if len(diagnostics) > _MOST_SHOWN:
        shown = sorted(diagnostics, key=lambda it: it.severity != "error")[:_MOST_SHOWN]
    print_diagnostics(shown)
    if hidden := len(diagnostics) - len(shown):
        note(f"{hidden:,} more are not shown. `toubac check --format json` lists them all.")
    errors = _count_errors(diagnostics)
    counts = {"error": errors, "warning": len(diagnostics) - errors}
    found = " and ".join(f"{n:,} {noun}{'s' * (n > 1)}" for noun, n in counts.items() if n)
    first = min(diagnostics, key=lambda it: it.severity != "error")
    note(f"Found {found}. For more about a code: toubac explain {first.code}")
