"""Real MCP servers: imported, reviewed, and then used by a model through the guard."""

import json
import re
import shlex
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

import touba
from tests.project import BIN, events
from tests.providers.servers import ModelServer, calls
from touba.scaffold.mcp_import import import_server

pytestmark = pytest.mark.services

ROOT = Path(__file__).parents[2]
NODE = ROOT / ".services/node/node_modules"
SHOP = [sys.executable, str(Path(__file__).with_name("shop_server.py"))]


def example(holding):
    blocks = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs/mcp.md").read_text(), re.DOTALL)
    return next(block for block in blocks if holding in block)


def read(project, name):
    return json.loads((project.root / f"touba.{name}.json").read_text())


def review(project):
    project.manifest, project.resources = (
        read(project, "manifest"),
        read(project, "resources")["resources"],
    )
    for binding in project.manifest["bindings"].values():
        binding["effect_contract"] = {"kind": "none"}
    project.save()


def import_all(project, *command, **options):
    """Give an agent every tool of the server, and say how many there are."""
    command = [str(it) for it in command]
    imported = import_server(command, project.root, module="far", memory="Data", **options)
    assert imported.reports == []
    review(project)
    names = [ref.rpartition("/")[2] for ref in imported.tool_refs]
    grants = project.resources["memory:far/Data"]["grants"]
    clauses = ['responsibility "Work."', "gives Text", "callable_by strategy Main"]
    clauses += [f"uses {it}" for it in names] + [f"memory Data {it[7:]}" for it in grants]
    project.source(
        f"module desk\nimport memory Data from far\nimport tool {', '.join(names)} from far\n",
        "agent Clerk\n" + "".join(f"    {it}\n" for it in clauses),
        "strategy Main\n    gives Text\n    uses Clerk\n    do\n        Clerk\n",
    )
    return len(names)


def converse(project, *chosen):
    """The run, what the model was told of each call, and the schemas that it was shown."""
    with ModelServer("openai") as model:
        model.replies += [*map(calls, chosen), "done"]
        config = {"model": "m", "base_url": model.url}
        binding = {
            "kind": "decision_provider",
            "provider": "openai",
            "grants": [],
            "config": config,
        }
        project.resources["agent:desk/Clerk"] = binding
        result = project.run("Main", limits=touba.Limits(max_agent_steps=20))
        return result, [it.get("data", it) for _, it in model.results()], model.tools()


def test_the_filesystem_server(project):
    folder = project.write("files/old.txt", "old").parent
    assert import_all(project, NODE / ".bin/mcp-server-filesystem", folder) == 14
    path = str(folder / "new é.txt")
    result, told, shown = converse(
        project,
        ("WriteFile", {"path": path, "content": "one\ntwo\nthree\n"}),
        ("EditFile", {"path": path, "edits": [{"old_text": "two", "new_text": "2"}]}),
        ("ReadTextFile", {"path": path, "head": 2}),
        ("ListDirectoryWithSizes", {"path": str(folder), "sort_by": "size"}),
    )
    assert (result.value, told[2]) == ("done", {"content": "one\n2"})
    assert told[3]["content"].index("new é.txt") < told[3]["content"].index("old.txt")
    assert "first N lines" in shown["ReadTextFile"]["properties"]["head"]["description"]

    result, _, _ = converse(project, ("WriteFile", {"path": f"{project.root}/out", "content": ""}))
    assert "McpToolError" in str(result.error) and events(result, "memory_write_uncertain")
    assert "Access denied" not in json.dumps(result.trace)


def test_the_git_server(project):
    repository = project.write("repository/a.txt", "a").parent
    for arguments in ("init -q", "config user.name Ada", "config user.email ada@example.com"):
        subprocess.run(["git", *arguments.split()], cwd=repository, check=True)
    server = ROOT / ".services/git-server/bin/mcp-server-git"
    assert import_all(project, server, "--repository", repository) == 12
    at = {"repo_path": str(repository)}
    result, told, _ = converse(
        project,
        ("GitAdd", at | {"files": ["a.txt"]}),
        ("GitCommit", at | {"message": "Add the first file"}),
        ("GitLog", at | {"max_count": 1}),
    )
    assert result.value == "done" and "Add the first file" in str(told[2])


def test_every_tool_of_notions_server_reaches_a_model(project):
    with socket.create_server(("127.0.0.1", 0)) as api:  # Where its calls would go. None is made.
        env = [f"BASE_URL=http://127.0.0.1:{api.getsockname()[1]}"]
        assert import_all(project, NODE / ".bin/notion-mcp-server", env=env) == 24
    result, _, shown = converse(project)
    assert (result.value, len(shown)) == ("done", 24)
    for schema in shown.values():
        Draft202012Validator.check_schema(schema)
    assert "page_id" in json.dumps(shown["ApiPostPage"]["properties"]["parent"])


def test_the_memory_server_as_the_manual_uses_it(project):
    (project.root / "node_modules").symlink_to(NODE)
    command = example("mcp-server-memory").partition("\n")[2]
    subprocess.run(f"{shlex.quote(str(BIN))}/{command}", shell=True, cwd=project.root, check=True)
    librarian = touba.compile(project.write("librarian.tb", example("agent Librarian")))
    with touba.Runtime(librarian, touba.Host(project.root)) as runtime:
        assert runtime.run("Main").reason == "ToolBindingReviewRequired"
    review(project)
    handler, shown = (
        project.manifest["bindings"]["tool:graph/ReadGraph"]["handler"],
        json.loads(example('"read_graph"')),
    )
    assert handler | {"env": shown["env"]} == shown

    writer = example("agent Librarian").replace("ReadGraph", "CreateEntities")
    with pytest.raises(touba.ToubaError, match="OwnerMemoryScopeMissing"):
        touba.compile(project.write("librarian.tb", writer))
    ada = {"name": "Ada", "entity_type": "person", "observations": ["wrote notes"]}
    write = {"target_ref": "tool:graph/CreateEntities", "arguments": {"entities": [ada]}}
    replies = iter([write, {"action": "answer_directly", "result": {"entities": []}}])
    program = touba.compile(
        project.write("librarian.tb", writer.replace("Graph read", "Graph write"))
    )
    with project.runtime(program, models={"Librarian": lambda _: next(replies)}) as runtime:
        assert runtime.run("Main").reason == "completed"
    assert json.loads((project.root / "graph.jsonl").read_text())["entityType"] == "person"
    assert project.run("Main", program=librarian).value == {"entities": [ada], "relations": []}


@pytest.fixture(params=["stdio", "http"])
def shop(request, project):
    """A server on the official Python SDK, imported."""
    if request.param == "stdio":
        yield import_all(project, *SHOP)
        return
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([*SHOP, str(port)], stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield import_all(project, url=f"http://127.0.0.1:{port}/mcp")
        finally:
            process.kill()


def test_a_server_on_the_official_sdk(project, shop):
    pen = {"item_name": "pen", "speed": "SLOW", "gift_note": None, "extras": []}
    order = pen | {"speed": "next-day", "gift_note": "é", "extras": [pen]}
    labels = {"id": 2**63 + 1, "Due Date": None}
    result, told, _ = converse(
        project,
        ("PlaceOrder", {"new_order": order, "copies": 2}),
        ("ListOrders", {}),
        ("Tag", {"labels": labels}),
    )
    assert (shop, result.value, told) == (4, "done", [2, [order, order], labels])
