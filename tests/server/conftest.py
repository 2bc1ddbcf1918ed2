import pytest

from tests.server.shop import Shop
from touba.server import chores, streams


@pytest.fixture
def shop(project, monkeypatch):
    monkeypatch.setattr(chores, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(chores, "FIRST_PAUSE_SECONDS", 0.02)
    monkeypatch.setattr(streams, "POLL_SECONDS", 0.02)
    made = Shop(project)
    yield made
    made.close()
