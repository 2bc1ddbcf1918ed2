"""What is released is permanent. `UPDATE_SNAPSHOTS=1` adds lines to the snapshot, and no more."""

import os
import re
from pathlib import Path

import httpx
import pytest

from tests.product.surface import REQUIRED, surface
from tests.project import DESK, FETCH_ONE, Project

SNAPSHOT = Path(__file__).parents[2] / "fixtures/surface.txt"


def routes(project):
    project.source(DESK, FETCH_ONE)
    project.bind("Fetch", "read")
    project.save()
    with project.start("touba", "serve", "desk.tb", "--host", ".", "--port", "0") as server:
        try:
            listening = (re.search(r"http://[\d.]+:\d+", line) for line in server.stderr)
            url = next(filter(None, listening))[0]
            paths = httpx.get(f"{url}/openapi.json", timeout=60).json()["paths"]
        finally:
            server.kill()
    return {f"route {method.upper()} {path}" for path in paths for method in paths[path]}


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    return {*surface(), *routes(Project(tmp_path_factory.mktemp("served")))}


def recorded():
    return set(SNAPSHOT.read_text().splitlines())


def breaks(released, today):
    """What is gone, and what an old caller must now give. A parameter may become optional."""
    optional = {line.partition(" = ")[0] for line in today}
    gone = {line for line in released - today if line.removesuffix(REQUIRED) not in optional}
    demanded = {
        line
        for line in today - released
        if line.endswith(REQUIRED) and line.partition(":")[0] in released
    }
    return sorted(gone | demanded)


def test_nothing_that_was_released_is_gone_or_stricter(today):
    assert breaks(recorded(), today) == []


def test_the_snapshot_holds_every_public_name(today):
    if os.environ.get("UPDATE_SNAPSHOTS") and not breaks(recorded(), today):
        SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(recorded() | today)))
    assert sorted(today - recorded()) == []


@pytest.mark.parametrize(
    ("old", "new", "broken"),
    [
        ({"f: a = 1"}, {"f: a = 1", "f: b = 2", "g", "g: a required"}, []),
        ({"f: a required"}, {"f: a = 1"}, []),
        ({"f: a = 1"}, set(), ["f: a = 1"]),
        ({"f: a = 1"}, {"f: a = 2"}, ["f: a = 1"]),
        ({"f: #1 a required"}, {"f: #1 b = 0", "f: #2 a = 0"}, ["f: #1 a required"]),
        (set(), {"f: a required"}, ["f: a required"]),
    ],
)
def test_what_counts_as_a_break(old, new, broken):
    assert breaks({"f", *old}, {"f", *new}) == broken
