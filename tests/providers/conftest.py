import os

import pytest

from tests.providers.clerk import hire
from tests.providers.servers import ModelServer


@pytest.fixture(autouse=True)
def no_vendor_settings(monkeypatch):
    for name in [it for it in os.environ if it.startswith(("OPENAI_", "ANTHROPIC_"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def desk(project):
    hire(project)
    return project


@pytest.fixture(params=["openai", "responses", "anthropic"])
def server(request):
    with ModelServer(request.param) as server:
        yield server


@pytest.fixture
def openai_server():
    with ModelServer("openai") as server:
        yield server


@pytest.fixture
def no_back_off(monkeypatch):
    monkeypatch.setattr("touba.providers.pool.FIRST_BACK_OFF_SECONDS", 0)
