"""The scaffolding commands, called in this process."""

import typer
from typer.testing import CliRunner

from touba.cli.commands.scaffolding import bind_command, init_command
from touba.cli.host_options import host_diagnostics

app = typer.Typer()
app.command("init")(init_command)
app.command("bind")(bind_command)


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def bind(project, *options):
    return invoke("bind", project.root / "desk.tb", "--host", project.root, *options)


def refusals(project):
    """The errors of `toubac check --host`."""
    found = host_diagnostics(project.program()._checked.program, project.root, None, None, None)
    return [it.code for it in found if it.severity == "error"]


def snapshot(folder):
    files = (it for it in folder.rglob("*") if it.is_file())
    return {it: (it.read_bytes(), it.stat().st_ino) for it in files}
