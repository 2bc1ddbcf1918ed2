"""The `toubac` and `touba` commands."""

import sys
from importlib import import_module

# Command name -> "module:function" in this package, in the order of `--help`.
TOUBAC_COMMANDS = {
    "compile": "compiling:compile_command",
    "check": "compiling:check_command",
    "access": "access:access_command",
    "fmt": "editing:fmt_command",
    "explain": "explain:explain_command",
    "lsp": "editing:lsp_command",
}
TOUBA_COMMANDS = {
    "init": "scaffolding:init_command",
    "bind": "scaffolding:bind_command",
    "exec": "executing:exec_command",
    "inspect": "auditing:inspect_command",
    "lineage": "auditing:lineage_command",
    "runs": "runs:runs_app",
    "approve": "deciding:approve_command",
    "reject": "deciding:reject_command",
    "answer": "deciding:answer_command",
    "resume": "executing:resume_command",
    "worker": "worker:worker_command",
    "mcp": "mcp:mcp_app",
    "sdk": "sdk:sdk_app",
    "compile": "compiling:compile_command",
    "run": "executing:exec_command",
}
ALIASES = {"touba compile": "toubac compile", "touba run": "touba exec"}


def toubac() -> None:
    _main("toubac", "Compile and check Touba source.", TOUBAC_COMMANDS)


def touba() -> None:
    _main("touba", "Run Touba programs, and audit what they did.", TOUBA_COMMANDS)


def _main(program: str, summary: str, commands: dict[str, str]) -> None:
    import typer

    from touba.cli.terminal import print_error, version_option
    from touba.diagnostics import ToubaError

    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback(help=summary)(version_option)
    # Start-up time is mostly imports, so load only the command that was asked for.
    asked = [name for name in sys.argv[1:2] if name in commands]
    for name in asked or commands:
        module, _, attribute = commands[name].partition(":")
        command = getattr(import_module(f"{__name__}.{module}"), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            original = ALIASES.get(f"{program} {name}")
            app.command(name, short_help=original and f"The same as `{original}`.")(command)
    try:
        app(prog_name=program)
    except ToubaError as error:
        print_error(error)
        sys.exit(2)
