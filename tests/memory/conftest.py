import os
from itertools import count
from pathlib import Path

import pytest

from examples.demo_kit.postgres import throwaway_server
from tests.memory.shelves import DSN, Shelf

POSTGRES = Path(__file__).parents[2] / ".services/conda/bin"
_numbers = count()


@pytest.fixture(scope="session")
def postgres_server(tmp_path_factory):
    schema = tmp_path_factory.mktemp("postgres") / "schema.sql"
    schema.write_text("SELECT 1")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(POSTGRES), prepend=os.pathsep)
        with throwaway_server(schema) as server:
            patch.undo()
            yield server


@pytest.fixture
def sqlite(project):
    yield (shelf := Shelf(project.root))
    shelf.close()


@pytest.fixture
def postgres(project, postgres_server, monkeypatch):
    """Each test has a schema of its own."""
    postgres_server.sql(f"CREATE SCHEMA {(schema := f'test_{next(_numbers)}')}")
    dsn = f"{postgres_server.dsn('owner')}?options=-csearch_path%3D{schema}"
    monkeypatch.setenv(DSN, dsn)
    yield (shelf := Shelf(project.root, dsn))
    shelf.close()


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.services)])
def shelf(request):
    return request.getfixturevalue(request.param)
