"""`touba python`."""

from pathlib import Path
from typing import Annotated

import typer

from touba.cli.commands.mcp import print_imported

python_app = typer.Typer(help="Govern existing Python functions.", no_args_is_help=True)


@python_app.command("import")
def import_command(
    targets: Annotated[
        list[str],
        typer.Argument(
            metavar="MODULE[:FUNCTION]...", help="A function, or each public one of a module."
        ),
    ],
    host: Annotated[
        Path,
        typer.Option(metavar="DIR", help="The folder of the host files, where modules are sought."),
    ] = Path(),
    module: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The module to write, if not the first one's name."),
    ] = None,
) -> None:
    """Write Touba declarations and draft bindings for functions. This imports their modules."""
    from touba.scaffold.python_import import import_functions

    print_imported(import_functions(targets, host, module))
