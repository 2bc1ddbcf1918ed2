"""The options that name a host's files."""

import time
from pathlib import Path
from typing import Annotated

import typer

from touba.air.definitions import Program
from touba.diagnostics import Diagnostic, ToubaError

HostOption = Annotated[
    Path | None,
    typer.Option(
        "--host",
        metavar="DIR",
        help="Folder of touba.manifest.json, touba.resources.json and touba.secrets.json.",
    ),
]
ManifestOption = Annotated[
    Path | None,
    typer.Option("--manifest", metavar="FILE", help="Handlers and their grants."),
]
ResourcesOption = Annotated[
    Path | None,
    typer.Option(
        "--resource-bindings",
        "--resources",
        metavar="FILE",
        help="Backends of memories, and models of agents.",
    ),
]
SecretsOption = Annotated[
    Path | None,
    typer.Option(
        "--secrets",
        metavar="FILE",
        help="Where each secret comes from. Default: the environment.",
    ),
]


def host_diagnostics(
    program: Program,
    host: Path | None,
    manifest: Path | None,
    resources: Path | None,
    secrets: Path | None,
) -> list[Diagnostic]:
    """The faults of the host's files, and the refusals that they make certain."""
    from touba.air.check import check
    from touba.engine import check_host
    from touba.guard.preflight import preflight
    from touba.host.files import HostPaths, load_host
    from touba.host.matching import mismatches
    from touba.host.triggers import trigger_diagnostics
    from touba.providers import binding_diagnostics

    paths = HostPaths.find(host, manifest, resources, secrets)
    try:
        files = load_host(paths)
    except ToubaError as error:
        if not error.diagnostics:
            raise
        return list(error.diagnostics)
    return [
        *files.warnings,
        *mismatches(program, files),
        *trigger_diagnostics(program, files),
        *binding_diagnostics(program, files),
        *preflight(program, files, time.time()),
        *check_host(check(program), files),
    ]
