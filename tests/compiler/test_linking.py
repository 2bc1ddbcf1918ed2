import random
from pathlib import Path

from tests.compiler.cases import compile_files, compile_text
from touba.air.codec import encode
from touba.air.definitions import RunLimits
from touba.compiler import MemoryLoader, ParseCache, compile_source
from touba.compiler.graphs import components

FILES = {
    "app.tb": """\
module app
import function Size from code
limits run
    max_steps as 50
    max_run_ms as 10
strategy Main
    do
        Size
            into size
memory Notes
""",
    "code.tb": """\
module code
import type Unit from data
limits run
    max_steps as 20
    max_run_ms as 30
    max_tool_calls as 0
function Size
    gives Unit
    do
        give Unit.gram
memory Unused
""",
    "data.tb": "module data\nlimits run\n    max_steps as 1\nenum Unit\n    gram\n",
}


def save(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_the_entry_comes_first_and_only_what_it_needs_is_linked():
    assert list(compile_files(FILES).program.definitions) == [
        "strategy:app/Main",
        "memory:app/Notes",
        "function:code/Size",
        "type:data/Unit",
    ]


def test_limits_are_the_lowest_of_the_modules_that_contribute_code():
    limits = RunLimits(max_run_ms=10, max_steps=20, max_tool_calls=0)
    assert compile_files(FILES).program.limits == limits


def test_air_is_the_same_from_any_folder_and_root(tmp_path, monkeypatch):
    save(tmp_path / "one", FILES)
    save(tmp_path / "two", {"app.tb": FILES["app.tb"]})
    save(tmp_path / "libs", {name: FILES[name] for name in ("code.tb", "data.tb")})
    one = encode(compile_source(tmp_path / "one/app.tb").program)
    monkeypatch.chdir(tmp_path / "two")
    two = encode(compile_source(Path("app.tb"), roots=[Path("../libs"), Path(".")]).program)
    assert one == two


def test_diagnostics_name_paths_that_open(tmp_path, monkeypatch):
    main = "module shop.main\nimport type T from shop.data\n"
    save(tmp_path / "src/shop", {"main.tb": main, "data.tb": "module shop.data\ntype T\n a is No"})
    for folder, entry in ((".", "src/shop/main.tb"), ("src/shop", "main.tb")):
        monkeypatch.chdir(tmp_path / folder)
        [diagnostic] = compile_source(Path(entry)).diagnostics
        assert Path(diagnostic.file).samefile(tmp_path / "src/shop/data.tb")


def test_a_second_root_cannot_hide_a_module(tmp_path):
    save(tmp_path / "one", FILES)
    save(tmp_path / "two", {"data.tb": FILES["data.tb"]})
    [it] = compile_source(tmp_path / "one/app.tb", roots=[tmp_path / "two"]).diagnostics
    assert it.code == "DuplicateProjectModule"
    assert [it.file, it.related[0].span.file] == [
        str(tmp_path / root / "data.tb") for root in ("two", "one")
    ]


def test_only_a_changed_file_is_parsed_again():
    def trees(files):
        result = compile_source(Path("app.tb"), loader=MemoryLoader(files), cache=cache)
        return [names.module.tree for names in result.namespaces.values()]

    cache = ParseCache()
    before, after = trees(FILES), trees(FILES | {"code.tb": FILES["code.tb"] + "memory New\n"})
    assert [old is new for old, new in zip(before, after, strict=True)] == [True, False, True]


def test_names_and_their_uses_are_known_despite_errors():
    compilation = compile_files(FILES | {"app.tb": FILES["app.tb"] + "tool Broken:\n"})
    assert compilation.program is None
    assert compilation.partial.definitions["type:data/Unit"].span == ("data.tb", 4, 6, 4, 10)
    uses = [(it.ref, *it.span[1:3]) for it in compilation.namespaces["code"].mentions]
    assert uses == [("type:data/Unit", *place) for place in ((2, 13), (8, 11), (10, 14))]


def test_the_offered_fixes_make_a_program_compile():
    text = """\
module app
memory Notes
tool Recall
\tgives Text
\tuses memory Notes read
\trequires memory_read
agent Clerk
\tresponsibility "Answer."
strategy Main
\tdo
\t\tRecall
\t\tClerk
"""
    compilation, lines = compile_text(text), text.split("\n")
    assert sorted(map(str, (fix.diagnostic for fix in compilation.fixes))) == sorted(
        map(str, compilation.diagnostics)
    )
    for fix in sorted(compilation.fixes, key=lambda fix: -fix.before_line):
        lines.insert(fix.before_line - 1, fix.text)
    assert len(compilation.fixes) == 4
    assert compile_text("\n".join(lines)).diagnostics == ()


def test_components_agree_with_plain_reachability():
    generator = random.Random(3)
    for _ in range(200):
        graph = {node: generator.sample("abcdefgh", generator.randrange(3)) for node in "abcdefg"}
        reach = {node: {node} for node in "abcdefgh"}
        for node in [*graph] * 8:
            reach[node].update(*(reach[successor] for successor in graph[node]))
        done = set()
        for component in components(graph):
            first = component[0]
            assert sorted(component) == sorted(it for it in reach[first] if first in reach[it])
            done.update(component)
            assert reach[first] <= done
        assert done >= graph.keys()
