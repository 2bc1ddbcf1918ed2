"""`toubac check`."""

import json
from typing import Annotated, Literal

import typer

from touba.cli.compilation import (
    RootOption,
    SourceArgument,
    StrictOption,
    compile_file,
    count_errors,
    judged,
    print_with_summary,
)
from touba.cli.host_options import (
    HostOption,
    ManifestOption,
    ResourcesOption,
    SecretsOption,
    host_diagnostics,
)
from touba.cli.terminal import note
from touba.documents.collector import collector_paused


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
    compilation = compile_file(file, root)
    found = list(compilation.diagnostics)
    if compilation.program and (host or manifest or resources or secrets):
        refusals = host_diagnostics(compilation.program, host, manifest, resources, secrets)
        found += compilation.locate(refusals)
    diagnostics = judged(found, strict)
    if style == "json":
        print(json.dumps({"diagnostics": [it.to_json() for it in diagnostics]}, indent=2))
    elif diagnostics:
        print_with_summary(diagnostics)
    else:
        note(f"No problems found in {file}.")
    if count_errors(diagnostics):
        raise typer.Exit(1)
