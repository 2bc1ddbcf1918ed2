"""`toubac compile`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from touba.air.encoding import encode
from touba.cli.compilation import (
    RootOption,
    SourceArgument,
    StrictOption,
    compile_file,
    count_errors,
    judged,
    print_with_summary,
)
from touba.diagnostics import ToubaError
from touba.documents.collector import collector_paused
from touba.documents.files import write_atomically


@collector_paused()
def compile_command(
    file: SourceArgument,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="OUT", help="Write the AIR here, not to stdout."),
    ] = None,
    root: RootOption = None,
    strict: StrictOption = False,
    out: Annotated[Path | None, typer.Option("--out", hidden=True)] = None,
    stdout: Annotated[bool, typer.Option("--stdout", hidden=True)] = False,
) -> None:
    """Compile a program and its imports to AIR."""
    if output and out:
        message = "`--out` is another name for `--output`, and both were given"
        raise ToubaError("ArgumentsInvalid", message, help="Keep one.")
    output = output or out
    compilation = compile_file(file, root)
    diagnostics = judged(compilation.diagnostics, strict)
    print_with_summary(diagnostics)
    if compilation.program is None or count_errors(diagnostics):
        raise typer.Exit(1)
    if output and output.is_file() and any(map(output.samefile, compilation.paths.values())):
        message = f"{output} is a source file of this program"
        raise ToubaError("OutputWriteFailed", message, help="Choose another name after `-o`.")
    air = encode(compilation.program)
    if output:
        write_atomically(output, [air])
    if stdout or not output:
        sys.stdout.buffer.write(air)
