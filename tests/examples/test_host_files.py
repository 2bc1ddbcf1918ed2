import shutil

import pytest

from tests.examples.demos import ROOT
from tests.scaffold.commands import invoke


@pytest.mark.parametrize("name", ["http_memory", "postgres_memory", "vector_memory"])
def test_an_example_grants_exactly_what_it_needs(name, tmp_path):
    folder = shutil.copytree(ROOT / "examples" / name, tmp_path / name)
    [program] = folder.glob("*.tb")
    done = invoke("bind", program, "--host", folder)
    assert (done.exit_code, done.stdout) == (0, "No file was changed.\n")
