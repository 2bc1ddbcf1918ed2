"""`touba init` and `touba bind`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from touba.cli.run_options import ProgramArgument
from touba.cli.terminal import note, print_diagnostics, print_error
from touba.diagnostics import ToubaError, printable

if TYPE_CHECKING:
    from touba.scaffold.binding import Bound

_LINES = {
    "added": "  + {subject}: {detail}",
    "widened": "  + {subject}: widened with {detail}",
    "kept": "  = {subject}: {detail}",
    "surplus": "  ? {subject}: this program does not need {detail}",
}


def init_command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or existing folder.")],
) -> None:
    """Create a small project that runs at once."""
    from touba.scaffold.starting import FILES, start_project

    start_project(folder)
    _say(f"Created in {folder}:")
    for name, purpose in FILES.items():
        _say(f"  {name:22}{purpose}")
    _say("Next:")
    if folder != Path():
        _say(f"  cd {shlex.quote(f'./{folder}' if str(folder)[0] == '-' else str(folder))}")
    _say("  touba exec main.tb --host . --trace-out trace.json")
    _say("  touba inspect trace.json")
    visit = '--entry Visit --for customer=ada --inputs-json \'{"fact": "Likes tea"}\''
    _say(f"  touba exec main.tb --host . {visit}")
    _say("  toubac access main.tb")


def bind_command(
    program: ProgramArgument,
    host: Annotated[
        Path,
        typer.Option(metavar="DIR", help="The folder of the host files and handlers.py, often `.`"),
    ],
    widen: Annotated[
        bool, typer.Option("--widen", help="Also add missing grants to existing entries.")
    ] = False,
    store: Annotated[
        bool,
        typer.Option("--store", help="Also keep new shared memories in the bundled store."),
    ] = False,
) -> None:
    """Write the grants and handlers that a program needs.

    It only adds: the least grants, and for each new tool the bundled store or a typed skeleton.
    Exits 0 when the host fits the program, 1 when a grant was withheld or a refusal remains, and
    2 for an invalid file.
    """
    from touba.cli.host_options import host_diagnostics
    from touba.cli.programs import open_program
    from touba.scaffold.binding import bind

    compiled = open_program(program).program
    bound = bind(compiled, host, widen=widen, store=store)
    _report(bound)
    if withheld := [it for it in bound.changes if it.action == "withheld"]:
        for it in withheld:
            print_error(
                ToubaError("GrantsWithheld", f"in {it.file}, {it.subject} needs {it.detail}")
            )
        note("  help: To allow what is listed, add it by hand or pass --widen.")
        raise typer.Exit(1)
    remaining = host_diagnostics(compiled, host, None, None, None)
    if remaining:
        print_diagnostics(remaining)
    raise typer.Exit(int(any(it.severity == "error" for it in remaining)))


def _report(bound: "Bound") -> None:
    shown = [it for it in bound.changes if it.action in _LINES]
    for file in dict.fromkeys([*(it.file for it in shown), *bound.written]):
        _say(str(file))
        lines = [_LINES[it.action].format_map(it._asdict()) for it in shown if it.file == file]
        for line in lines or ["  + no entries are needed yet"]:
            _say(line)
    if not bound.written:
        _say("No file was changed.")
    if bound.unreached:
        _say(f"Not bound, since no skill or strategy reaches them: {', '.join(bound.unreached)}")
    if bound.store_offers:
        _say("The bundled store could serve these with no code. `--store` does so for new tools:")
        for ref, operation in bound.store_offers.items():
            _say(f'  {ref}: "handler": {{"kind": "store", "operation": "{operation}"}}')
        _say('  and for their memory: "provider": "touba.sqlite", "config": {"path": "memory.db"}')
    if bound.may_have_effects:
        _say(
            'If a new tool changes the outside world, set its "effect_contract" to '
            f"`external_write`: {', '.join(bound.may_have_effects)}"
        )


def _say(line: str) -> None:
    print(printable(line), flush=True)
