"""The manual's examples. Pages with commands of their own are tested beside their subject."""

import json
import re
import subprocess
from pathlib import Path

import pytest

import touba
from tests.project import BIN
from touba.diagnostics.catalogue import CATALOGUE
from touba.documents.shapes import Shapes
from touba.guard.provenance import metadata_fault
from touba.host.manifest import MemoryGrant
from touba.host.resources import IntegrityPolicy

ROOT = Path(__file__).parents[2]
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted([*ROOT.glob("examples/*.md"), *ROOT.glob("examples/*/*.md")]),
]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings}


@pages
def test_programs_compile_without_diagnostics(project, page):
    programs = [it for it in blocks(page, "touba") if it.startswith("module")]
    for text in programs:
        path = project.write(text.split()[1].replace(".", "/") + ".tb", text)
        assert touba.compile(path, roots=[project.root]).warnings == ()


@pages
def test_links_lead_somewhere(page):
    def is_broken(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return not target.exists() or (anchor and anchor not in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text())
    assert not list(filter(is_broken, links))


def test_the_readmes_refusal(project):
    [source], [session] = blocks("README.md", "touba refused"), blocks("README.md", "text")
    project.write("desk.tb", source)
    command, _, shown = session.partition("\n")
    assert project.cli(*command.split()[1:]).stderr == shown


def test_the_host_files_fit_their_program(project):
    page = "docs/host-files.md"
    for name, text in zip(("manifest", "resources", "secrets"), blocks(page, "json"), strict=True):
        project.write(f"touba.{name}.json", text)
    project.write(".env", "WAREHOUSE_KEY=made-up-4471\n")
    project.write("stock.py", "def count(sku):\n    return len(sku)\n")
    main = (
        "skill Main\n    takes sku as Text\n    gives Int\n    uses Count\n    memory Stock read\n"
    )
    source = project.write("shop.tb", blocks(page, "touba")[0] + main + "    do\n        Count\n")
    with touba.Runtime(touba.compile(source), touba.Host(project.root)) as runtime:
        assert (runtime.warnings, runtime.run(inputs={"sku": "A-17"}).value) == ((), 4)


@pytest.mark.parametrize("page", ["host-files", "provenance", "compatibility"])
def test_the_codes_that_a_page_names_exist(page):
    named = set(re.findall(r"`((?:[A-Z][a-z]+){2,})`", (ROOT / f"docs/{page}.md").read_text()))
    assert named
    assert named - CATALOGUE.keys() <= {"AstError", "DateTime"}


def test_the_provenance_samples_are_accepted():
    entry, grant, policy = map(json.loads, blocks("docs/provenance.md", "json"))
    assert metadata_fault([entry], {("memory:shop/Stock", "read")}, ()) is None
    assert Shapes().decode(MemoryGrant, grant)[1] == []
    assert Shapes().decode(IntegrityPolicy, policy)[1] == []


def test_the_demo(monkeypatch):
    monkeypatch.setenv("PATH", str(BIN), prepend=":")
    demo = ["sh", ROOT / "examples/customer_notes/demo.sh"]
    printed = subprocess.run(demo, check=True, capture_output=True, text=True).stdout
    own, _, other = printed.partition("# The same question for another customer")
    assert "Notes on email: Prefers email" in own
    assert "read CustomerNotes for c-104" in own
    assert "No notes on email." in other and "Prefers email" not in other
    assert "error[ResourceBindingGrantMissing]" in printed
