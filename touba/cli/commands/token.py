"""`touba token create` and `touba token revoke`."""

from pathlib import Path
from typing import Annotated

import typer

from touba.diagnostics import ToubaError
from touba.server.people import RIGHTS, create_token, revoke_token

token_app = typer.Typer(
    help="Say who may use the server.", no_args_is_help=True, rich_markup_mode=None
)

NameArgument = Annotated[
    str, typer.Argument(metavar="NAME", help="The name under which its holder starts and signs.")
]
FolderOption = Annotated[
    Path, typer.Option("--host", metavar="DIR", help="The folder that holds touba.people.json.")
]


@token_app.command("create")
def create_command(
    name: NameArgument,
    can: Annotated[
        list[str], typer.Option(metavar="RIGHT", help="`run`, `decide` or `audit`. Repeatable.")
    ],
    role: Annotated[
        list[str] | None,
        typer.Option("--role", metavar="ROLE", help="A role that its holder has. Repeatable."),
    ] = None,
    host: FolderOption = Path(),
) -> None:
    """Print a new bearer token. Only its hash is kept, so it cannot be shown again."""
    if not set(can) <= set(RIGHTS):
        message = "--can takes `run`, `decide` or `audit`"
        help = "Repeat it for each right. A role, such as `manager`, goes after --role."
        raise ToubaError("ArgumentsInvalid", message, help=help)
    print(create_token(host, name, [it for it in RIGHTS if it in can], role or ()))


@token_app.command("revoke")
def revoke_command(name: NameArgument, host: FolderOption = Path()) -> None:
    """Withdraw a token. A server that is running refuses it at once."""
    revoke_token(host, name)
