import shutil

import pytest

from examples.demo_kit.steps import Shell
from examples.http_memory.demo import CONSULT, CONTRIBUTE, running_wiki
from tests.examples.demos import append_from_two_processes, result_of, run_readme

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")


def test_the_demo():
    done = run_readme("http_memory")
    assert done.returncode == 0, done.stdout + done.stderr
    assert '[\n  "Tag on Tuesdays",\n  "Never on Fridays"\n]' in done.stdout
    assert "revision:2" in done.stdout
    assert "error[ResourceBindingSecretMissing]" in done.stdout


def test_two_processes_making_20_appends_each_keep_40():
    title = "a/../b?c#d"
    with running_wiki() as shell:
        lines, revisions = append_from_two_processes(
            lambda lines: shell.run(CONTRIBUTE, title=title, lines=lines)
        )
        impostor = Shell(shell.folder, {"WIKI_TOKEN": "a-wrong-token"})
        refused = impostor.run(CONTRIBUTE, title=title, lines=["x"])
        page = result_of(shell.run(CONSULT, title=title))
    assert "Http401" in refused.stderr
    assert len(page) == 40
    assert [page[revision - 1] for revision in revisions] == lines
