"""`touba mcp`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from touba.cli.terminal import note

if TYPE_CHECKING:
    from touba.scaffold.importing import Imported

mcp_app = typer.Typer(help="Govern the tools of an MCP server.", no_args_is_help=True)


@mcp_app.command("import", context_settings={"allow_interspersed_args": False})
def import_command(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="-- COMMAND...", help="What starts the server.")
    ] = None,
    url: Annotated[
        str | None,
        typer.Option("--url", metavar="URL", help="Reach the server by HTTP, with no command."),
    ] = None,
    bearer: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The variable that holds the token for `--url`."),
    ] = None,
    host: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for the module and the host files.")
    ] = Path(),
    module: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The module to write, if not the server's name."),
    ] = None,
    memory: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Declare a memory that the tools read or write."),
    ] = None,
    env: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="A setting for the server. Repeatable."),
    ] = None,
    secret: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A variable to pass on as a secret. Repeatable."),
    ] = None,
) -> None:
    """Write Touba declarations and draft bindings for a server's tools."""
    from touba.scaffold.mcp_import import import_server

    imported = import_server(
        command or (),
        host,
        module=module,
        memory=memory,
        env=env or (),
        secrets=secret or (),
        url=url,
        bearer=bearer,
    )
    print_imported(imported)
    if memory:
        print(f"Check each `uses memory {memory}` too: `read` is only the server's own claim.")


def print_imported(imported: "Imported") -> None:
    for report in imported.reports:
        note(f"warning: {report}")
    print("Imported:", *imported.tool_refs, sep="\n  ")
    print("Written:", *imported.files, sep="\n  ")
    print('No tool runs until you review its binding and replace `"effect_contract": null`.')
