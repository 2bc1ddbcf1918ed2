"""`touba mcp`."""

import signal
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from touba.cli import run_options as option
from touba.cli.backend import BackendOptions, StateOption
from touba.cli.host_options import HostOption
from touba.cli.reporting import SealKeyOption, TraceOutOption, trace_writer
from touba.cli.terminal import note, print_diagnostics
from touba.diagnostics import printable
from touba.runs.sqlite.state import DEFAULT_PATH

if TYPE_CHECKING:
    from touba.api.result import Result
    from touba.scaffold.importing import Imported

mcp_app = typer.Typer(
    help="Govern an MCP server's tools, or serve an agent's.", no_args_is_help=True
)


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


@mcp_app.command("serve")
def serve_command(
    program: option.ProgramArgument,
    agent: Annotated[str, typer.Option(metavar="NAME", help="Whose rights the client gets.")],
    host: HostOption = None,
    whom: option.For = None,
    initiator: option.Initiator = None,
    state: StateOption = None,
    run_id: Annotated[
        str | None, typer.Option(metavar="ID", help="Reopen this session on each connection.")
    ] = None,
    trace_out: TraceOutOption = None,
    seal_key: SealKeyOption = None,
) -> None:
    """Offer an agent's capabilities to an MCP client, on stdin and stdout, behind the guard."""
    from touba.api import Host, Program, Runtime
    from touba.cli.programs import open_program
    from touba.integrations.mcp_gateway import serve

    # A handler may change the folder, and whoever approves works in another.
    state, trace_out, seal_key = (it and it.absolute() for it in (state, trace_out, seal_key))
    place = BackendOptions(state=state or DEFAULT_PATH.absolute())
    trace_writer(trace_out, seal_key, [program, place.state])
    principal = option.principal_of(whom)
    with Runtime(Program(open_program(program)), Host(host), state=state) as runtime:
        print_diagnostics(runtime.warnings)
        if seal_key:
            runtime._backend.engines.hide(seal_key)
        session = runtime.session(agent, principal=principal, run_id=run_id, initiator=initiator)
        endings = signal.SIGTERM, signal.SIGHUP  # A client may end its server so.
        for number in endings:
            signal.signal(number, signal.default_int_handler)
        try:
            with suppress(KeyboardInterrupt):
                serve(session, lambda result: _say_how_to_decide(result, place))
        finally:
            for number in endings:
                signal.signal(number, signal.SIG_IGN)
            if trace_out:
                runtime.close()  # So that the trace shows how the calls under way ended.
                session.save_trace(trace_out, seal_key=seal_key)


def _say_how_to_decide(result: "Result", place: BackendOptions) -> None:
    for request in result.pending:
        ids = result.run_id, request["request_id"]
        if request["kind"] == "input":
            command = place.command("answer", *ids, "--text", "TEXT")
        else:
            roles = (word for role in request["roles"] for word in ("--role", role))
            command = place.command("approve", *ids, "--as", "NAME", *roles)
        note(f"A call waits for a person: {printable(command)}")


def print_imported(imported: "Imported") -> None:
    for report in imported.reports:
        note(f"warning: {report}")
    print("Imported:", *imported.tool_refs, sep="\n  ")
    print("Written:", *imported.files, sep="\n  ")
    print('No tool runs until you review its binding and replace `"effect_contract": null`.')
