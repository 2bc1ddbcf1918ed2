"""`touba init`."""

import pytest

import touba
from tests.scaffold.commands import invoke, snapshot
from touba.scaffold.starting import FILES


def test_the_project_runs_from_any_folder_and_has_the_least_grants(tmp_path):
    folder = tmp_path / "new" / "my desk"
    assert f"  cd '{folder}'\n" in invoke("init", folder).stdout
    bound = invoke("bind", folder / "main.tb", "--host", folder)
    assert (bound.exit_code, bound.output) == (0, "No file was changed.\n")
    with touba.Runtime(touba.compile(folder / "main.tb"), touba.Host(folder)) as runtime:
        results = [runtime.run().value for _ in range(2)]
        visits = [
            runtime.run("Visit", inputs={"fact": fact}, principal={"customer": who}).value
            for who, fact in (("ada", "Tea"), ("bob", "Coffee"), ("ada", "No sugar"))
        ]
    assert results[1] == "The notes say: Hello from Touba; Hello from Touba"
    assert visits[1:] == ["This customer: Coffee", "This customer: Tea; No sugar"]
    assert (folder / "memory.db").exists() and not list(folder.glob("*.py"))


@pytest.mark.parametrize("name", FILES)
def test_nothing_is_overwritten(project, name):
    project.write(name, "mine")
    before = snapshot(project.root)
    with pytest.raises(touba.ToubaError, match=f"ProjectFileExists.*{name}"):
        invoke("init", project.root)
    assert snapshot(project.root) == before


def test_other_files_may_be_there(project):
    readme = project.write("README.md", "mine")
    assert invoke("init", project.root).exit_code == 0
    assert readme.read_text() == "mine"
    with pytest.raises(touba.ToubaError, match="is not a folder"):
        invoke("init", readme)
