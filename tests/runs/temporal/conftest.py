import os

import pytest

from tests.runs.temporal.cluster import Cluster, InProcess, dev_server


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("TEMPORAL_", "TOUBA_CODEC"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "temporal.toml"))
    (tmp_path / "temporal.toml").touch()


@pytest.fixture(scope="session")
def address(tmp_path_factory):
    with dev_server(tmp_path_factory.mktemp("temporal") / "server.log") as address:
        yield address


@pytest.fixture
def cluster(project, address):
    cluster = Cluster(project, address)
    yield cluster
    cluster.stop()


@pytest.fixture
def local(project, address):
    return InProcess(project, address)


@pytest.fixture
def run(local, monkeypatch):
    """An id of this test's own, which is also its task queue's name."""
    monkeypatch.setenv("TEMPORAL_TASK_QUEUE", local.settings.task_queue)
    return local.settings.task_queue
