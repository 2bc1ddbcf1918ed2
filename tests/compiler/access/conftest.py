import pytest
import typer
from typer.testing import CliRunner

from touba.cli.commands.access import access_command


@pytest.fixture
def access(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    app.command()(access_command)
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)))
