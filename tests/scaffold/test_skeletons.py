"""The Python that `touba bind` writes."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest

import touba
from tests.project import DESK, FETCH_ONE
from tests.scaffold.commands import bind, snapshot

DESCRIPTION = 'Say """hi""" \\N{x}\n\x1b[0m é \\'
# Of Touba, only the SDK is read: the rest is slow, and checked elsewhere.
MYPY = """
[mypy]
strict = True
cache_dir = /dev/null
[mypy-touba.*]
follow_imports = skip
[mypy-touba.sdk.*]
follow_imports = normal
"""
OTHER = """\
module other

type Order
    sku is Text

tool Send
    takes order as Order
    gives Order

skill Forward
    gives Text
    uses Send
    do
        Send
            with order as record Order { sku as "s" }
            into sent
        give sent.sku
"""
AWKWARD = f"""\
module desk

import skill Forward from other

enum Literal
    low
    class
    quoted as "a \\"b\\""

type Order
    from is Text
    level is Literal
    parts are List of Part

type Part
    parent is Optional of Order
    siblings are List of Part
    on is Date
    date is Optional of Date
    at is Map of DateTime
    price is Decimal
    rest is Json
    twice is Optional of Optional of Int

type Context
    str is Text
    list is List of Text
    more is List of Text

type None
    value is Optional of List of Optional of Float

tool Send
    description {json.dumps(DESCRIPTION)}
    takes from as Text, context as Context, arguments as Int
    gives Order

tool List
    description "{"Many words. " * 20}"
    takes context as Text, str as Boolean, self as None, decision as Approval
    gives List of Text

tool Import
    gives Optional of Text
"""
USING = """
agent Clerk
    responsibility "Use the tools."
{uses}
    callable_by strategy Main

strategy Main
    uses Clerk
    uses Forward
    do
        Forward
            into sku
        Clerk
"""


def awkward(project, *tools):
    project.write("other.tb", OTHER)
    project.source(AWKWARD, USING.format(uses="\n".join(f"    uses {it}" for it in tools)))
    assert bind(project).exit_code == 0
    return (project.root / "handlers.py").read_text()


def run(project, **options):
    with touba.Runtime(project.program(), touba.Host(project.root)) as runtime:
        return runtime.run(**options)


def functions(project):
    bindings = json.loads((project.root / "touba.manifest.json").read_text())["bindings"]
    return {ref: it["handler"]["function"] for ref, it in bindings.items()}


def test_awkward_names_give_code_that_loads_and_passes_mypy(project):
    at_once = awkward(project, "Send", "List", "Import")
    assert len(set(functions(project).values())) == 4
    [send] = (it for it in ast.parse(at_once).body if getattr(it, "name", "") == "desk_send")
    assert ast.get_docstring(send) == DESCRIPTION.replace("\n", " ")

    for name in ("touba.manifest.json", "handlers.py"):
        (project.root / name).unlink()
    project.write("handlers.py", "from decimal import Context\n\ndatetime = Order = Context()")
    for count in (1, 2, 3):
        by_steps = awkward(project, *["Import", "List", "Send"][:count])
    assert by_steps.count("import datetime as") == by_steps.count("import touba.sdk") == 1

    misuse = 'other_send({"sku": 1}, Context())\n'
    files = {"at_once.py": at_once, "by_steps.py": by_steps, "misused.py": at_once + misuse}
    for code in (at_once, by_steps):
        exec(code, {"__name__": __name__})
    paths = [project.write(name, code.encode()) for name, code in files.items()]
    command = [sys.executable, "-m", "mypy", "--config-file", project.write("mypy.ini", MYPY)]
    checkout = Path(touba.__file__).parents[1]
    checked = subprocess.run([*command, *paths], cwd=checkout, capture_output=True, text=True)
    [error] = (line for line in checked.stdout.splitlines() if ": error" in line)
    assert "misused.py" in error
    assert 'TypedDict item "sku"' in error


def test_keyword_and_context_arguments_reach_a_filled_skeleton(project):
    code = awkward(project, "Send")
    sent = '{"from": arguments["from"] + touba_context.tool_ref, "level": "class", "parts": []}'
    code = code.replace('raise NotImplementedError("tool:desk/Send")', f"return {sent}")
    project.write("handlers.py", code.encode())
    call = """
    strategy Direct
        gives Text
        uses Send
        do
            Send
                with from as "me "
                with context as record Context { str as "s", list as [], more as [] }
                with arguments as 1
                into order
            give order.from
    """
    project.source(AWKWARD, call)
    assert run(project).value == "me tool:desk/Send"


def test_a_skeleton_is_handed_what_its_annotations_say(project):
    signature = "    takes row as Row\n    gives Optional of Decimal\n"
    call = "    uses Date\n    do\n        Date\n            with row as row\n            into it\n"
    row = "type Row\n    on is Date\n    price is Optional of Decimal\n"
    main = f"strategy Main\n{signature}{call}        give it\n"
    project.source(f"module desk\n{row}tool Date\n{signature}{main}")
    bind(project)
    file = project.root / "handlers.py"
    body = 'return row["price"] and row["price"] * row["on"].day #'
    file.write_text(file.read_text().replace("raise NotImplementedError", body))
    for price, doubled in [({"value": "1.25"}, {"value": "2.50"}), ({}, {})]:
        given = {"on": "2031-04-02", "price": {"present": bool(price), **price}}
        assert run(project, inputs={"row": given}).value == {"present": bool(price), **doubled}


def test_a_skeleton_fails_and_says_where_it_is(project):
    project.source(DESK, FETCH_ONE)
    bind(project)
    done = project.cli("touba", "exec", "desk.tb", "--host", ".")
    assert done.returncode == 1
    assert "`handlers:fetch` raised NotImplementedError at" in done.stderr


def test_the_user_s_own_function_is_used(project):
    project.source(DESK, FETCH_ONE)
    file = project.write("handlers.py", b"def fetch(key):\r\n\treturn key * 2")
    before = snapshot(project.root)[file]
    assert "= fetch(): yours" in bind(project).stdout
    assert snapshot(project.root)[file] == before
    assert run(project).value == "kk"


@pytest.mark.parametrize(
    "mine",
    [
        b"",
        b"#!/usr/bin/env python\n# Mine.\nfetch = 1",
        b'\xef\xbb\xbf"""Mine."""\r\nfrom __future__ import annotations\r\nimport os as fetch\r\n',
        b"from os import remove as fetch; note = (\n1)\n\x0c\nif fetch:\n\tpass\n",
    ],
)
def test_what_the_file_holds_is_kept_and_never_taken_for_a_handler(project, mine):
    project.source(DESK, FETCH_ONE)
    file = project.write("handlers.py", mine)
    bind(project)
    name = "desk_fetch" if mine else "fetch"
    assert functions(project) == {"tool:desk/Fetch": f"handlers:{name}"}
    after = iter(file.read_bytes().splitlines())
    assert all(line in after for line in mine.removeprefix(b"\xef\xbb\xbf").splitlines())
    assert file.read_bytes().startswith(b"#!") == mine.startswith(b"#!")
    file.write_text(file.read_text().replace("raise NotImplementedError", "return str"))
    assert run(project).value == "tool:desk/Fetch"


def test_a_function_that_was_deleted_comes_back(project):
    project.source(DESK, FETCH_ONE)
    bind(project)
    file = project.root / "handlers.py"
    first = file.read_text()
    file.unlink()
    bind(project)
    assert file.read_text() == first


def test_a_handlers_package_is_not_hidden(project):
    project.source(DESK, FETCH_ONE)
    project.write("handlers/__init__.py", "")
    bind(project)
    assert functions(project) == {"tool:desk/Fetch": "touba_handlers:fetch"}
    assert not (project.root / "handlers.py").exists()
