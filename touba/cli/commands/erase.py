"""`touba erase`."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

from touba.air.refs import name_of
from touba.cli import run_options as option
from touba.cli.backend import BackendOptions, ask_service, placed
from touba.cli.host_options import HostOption, ManifestOption, ResourcesOption
from touba.cli.programs import open_program
from touba.cli.reporting import FormatOption, json_text
from touba.diagnostics import ToubaError, printable
from touba.diagnostics.phrases import counted
from touba.runs.erasure import erase
from touba.runs.service import RunService
from touba.runs.setup import Setup

Yes = Annotated[bool, typer.Option("--yes", help="Erase. Without it, only say what would go.")]


@placed
def erase_command(
    program: option.ProgramArgument,
    whom: option.For = None,
    host: HostOption = None,
    manifest: ManifestOption = None,
    resources: ResourcesOption = None,
    yes: Yes = False,
    format: FormatOption = "text",
    *,
    place: BackendOptions,
) -> None:
    """Erase a principal's stored runs, and their rows in the bundled store."""
    principal = option.principal_of(whom)
    if not (principal and (host or resources)):
        help = "For example: `touba erase app.tb --for customer=c-1 --host . --yes`."
        raise ToubaError(option.INVALID, "erase needs --for and --host", help=help)
    checked = open_program(program)

    async def work(service: RunService) -> dict[str, Any]:
        files = Setup.of(host, manifest, resources, place.secrets).host()
        return await erase(service, checked.program, files, principal, dry_run=not yes)

    erased = ask_service(place, work)
    if format == "json":
        print(json_text({"dry_run": not yes, **erased}, indent=True).decode())
    else:
        print(*map(printable, _lines(place, erased, yes)), sep="\n")


def _lines(place: BackendOptions, erased: dict[str, Any], is_done: bool) -> Iterator[str]:
    yield "Erased:" if is_done else "With --yes, this would erase:"
    for ref, count in erased["rows"].items():
        yield f"  {counted(count, 'row')} of memory {name_of(ref)}"
    if not place.temporal:
        yield f"  {counted(len(erased['runs']), 'run')} in {place.state_file}"
    yield "Touba cannot erase these, so see to them yourself:"
    for ref in erased["not_erased"]["memories"]:
        yield f"  memory {name_of(ref)}, which is on another backend, or is shared"
    for run_id in erased["not_erased"]["runs"]:
        yield f"  a run on Temporal: {place.command('runs', 'delete', run_id)}"
    yield "  traces and seals, which name the principal"
    yield "  backups, and runs that are kept anywhere else"
