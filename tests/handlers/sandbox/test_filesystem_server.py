"""The real filesystem MCP server, confined."""

import re
from pathlib import Path

import pytest

from tests.project import LEDGER

pytestmark = pytest.mark.services

NODE = (Path(__file__).parents[3] / ".services/node/node_modules").resolve()
SERVER = NODE / "@modelcontextprotocol/server-filesystem/dist/index.js"
TOOL = """
tool {name}
    takes path as Text, content as Text
    gives Json
    uses memory Ledger {mode}
    requires memory_{mode}

strategy Use{name}
    takes path as Text
    gives Json
    uses {name}
    memory Ledger {mode}
    do
        {name}
            with path as path
            with content as "written"
            into reply
        give reply
"""
TOOLS = {
    "Read": ("read", "read_text_file"),
    "Mislabelled": ("read", "write_file"),
    "Write": ("write", "write_file"),
}


@pytest.fixture
def entry(project):
    declared = (TOOL.format(name=name, mode=mode) for name, (mode, _) in TOOLS.items())
    project.source("module desk\nmemory Ledger\n", *declared)
    for name, (mode, tool) in TOOLS.items():
        binding = project.bind(name, mode)
        # The server's own check would allow the whole project.
        command = {"command": "node", "args": [str(SERVER), str(project.root)]}
        binding["handler"] = {"kind": "mcp", "tool": tool, **command}
        binding["sandbox"] = {"required": True, "read_paths": [str(NODE)]}
        binding["grants"].append("filesystem_read")
    project.resources[LEDGER] |= {"paths": ["data"], "grants": ["memory.read", "memory.write"]}
    return project.write("data/entry.txt", "an entry")


def test_it_cannot_write_through_a_tool_declared_read(project, entry):
    payroll = project.write("payroll.txt", "x")
    with project.runtime() as runtime:

        def use(name, path):
            return runtime.run(f"Use{name}", inputs={"path": str(path)})

        assert use("Write", entry.with_name("new.txt")).status == "success"
        assert use("Read", entry.with_name("new.txt")).value == {"content": "written"}
        refused = use("Mislabelled", entry)
        assert refused.status == "failure" and re.search("write_paths", refused.error.help)
        assert use("Read", payroll).status == "failure"
    assert entry.read_text() == "an entry"


def test_a_memory_inside_a_writable_folder_stays_read_only_when_it_is_replaced(project, entry):
    binding = project.manifest["bindings"]["tool:desk/Mislabelled"]
    binding["sandbox"]["write_paths"] = ["data"]
    binding["grants"].append("filesystem_write")
    project.resources[LEDGER]["paths"] = ["data/entry.txt"]
    with project.runtime() as runtime:

        def write(path):
            return runtime.run("UseMislabelled", inputs={"path": str(path)}).status

        assert (write(entry.with_name("other.txt")), write(entry)) == ("success", "failure")
        for _ in range(2):  # The second file may get the first one's inode number.
            project.write("draft", "replaced").rename(entry)
        assert write(entry) == "failure"
    assert entry.read_text() == "replaced"
