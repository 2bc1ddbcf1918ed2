import pytest

from tests.server.shop import Shop
from touba.server import queue, streams


@pytest.fixture
def shop(project, monkeypatch):
    monkeypatch.setattr(queue, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(queue, "FIRST_PAUSE_SECONDS", 0.02)
    monkeypatch.setattr(streams, "POLL_SECONDS", 0.02)
    made = Shop(project)
    yield made
    made.close()
