from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_index_gives_each_example_with_its_own_command():
    index, pages = (EXAMPLES / "README.md").read_text(), list(EXAMPLES.glob("*/README.md"))
    assert len(pages) == index.count("\n| [")
    for page in pages:
        command = page.read_text().split("```sh\n")[1].splitlines()[0]
        [row] = [it for it in index.splitlines() if f"({page.parent.name}/README.md)" in it]
        assert f"`{command}`" in row
