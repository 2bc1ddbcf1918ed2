"""A confined handler that a Temporal worker starts."""

import pytest

from tests.handlers.sandbox.conftest import Desk

pytestmark = pytest.mark.services


def test_a_worker_confines_its_handlers_and_the_client_learns_why_one_failed(project, cluster):
    desk = Desk(project)
    project.write("touba.secrets.json", {"secrets_version": "touba-secrets-v1", "secrets": {}})
    desk.allow("filesystem_read", read_paths=["."])
    desk.allow(tool="Count", read_paths=["."])
    cluster.start_workers()

    def use(tool, key):
        return cluster.exec("--entry", f"Use{tool}", "--inputs-json", f'{{"key": "{key}"}}')

    read = use("Fetch", "read|data/entry.txt")
    assert read["result"] == "an entry"
    assert any(it["payload"].get("confined") for it in read["trace"]["events"])
    assert use("Fetch", "try|read|touba.secrets.json")["result"] == "ENOENT"
    denied = use("Fetch", "write|data/entry.txt")
    assert denied["reason"] == "ToolHandlerSandboxAccessDenied" and "write_paths" in str(denied)
    assert use("Count", "thread")["reason"] == "HandlerSandboxGrantMissing"
    assert (project.root / "data/entry.txt").read_text() == "an entry"
    assert use("Save", "write|data/entry.txt")["result"] == "done"
    assert (project.root / "data/entry.txt").read_text() == "written"
