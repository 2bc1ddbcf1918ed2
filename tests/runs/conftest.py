from typing import NamedTuple

import pytest
import typer
from typer.testing import CliRunner

from touba.cli.commands import deciding, erase, runs


class Printed(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command():
    """`approve`, `reject`, `answer`, `erase` and `runs`, in this process."""
    app = typer.Typer()
    app.add_typer(runs.runs_app, name="runs")
    app.command("erase")(erase.erase_command)
    for name in ("approve", "reject", "answer"):
        app.command(name)(getattr(deciding, f"{name}_command"))

    def invoke(*words):
        done = CliRunner().invoke(app, words, catch_exceptions=False)
        return Printed(done.exit_code, done.stdout, done.stderr)

    return invoke
