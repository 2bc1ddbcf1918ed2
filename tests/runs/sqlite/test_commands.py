"""The commands as a person meets them, at a terminal and away from one."""

import json
import os
import pty
import re
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.project import BIN, LEDGER
from tests.providers.servers import ModelServer, Says, calls
from tests.runs.sqlite.stories import CLERK, desk, gated, tools

ROOT = Path(__file__).parents[3]
TALK = """
show
    with message as "Hello."
ask
    with prompt as "Which entry?"
    into entry
human.approve
    with context as entry
    with role as "editor"
    into approval
Save
    with entry as entry
    into saved
give "Saved " ++ saved
"""


def at_a_terminal(project, *replies, words=("exec", "desk.tb", "--host", ".", "--as", "ana")):
    """Each reply is the text to wait for, and what to type or do then."""
    project.save()
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen([BIN / "touba", *words], **streams) as process:
        os.close(theirs)
        seen, looked = b"", 0
        try:
            for expected, typed in replies:
                while expected.encode() not in seen[looked:]:
                    seen += os.read(ours, 4096)
                looked = len(seen)
                os.write(ours, typed() if callable(typed) else typed)
            with suppress(OSError):
                while chunk := os.read(ours, 4096):
                    seen += chunk
        finally:
            os.close(ours)
    return process.returncode, seen.decode().replace("\r\n", "\n")


def test_a_terminal_is_asked_and_the_run_goes_on(project, command):
    desk(project, TALK)
    status, seen = at_a_terminal(
        project, ("Your answer", "café\n".encode()), ("LATER]", b"what?\n"), ("LATER]", b"Y\n")
    )
    assert (status, seen.count("Hello."), tools(project)) == (0, 1, ["Save"]), seen
    order = ("Hello.", "| Which entry?", "| café", "as ana, holding the role editor?", "Saved café")
    assert sorted(order, key=seen.index) == list(order)


def test_enter_decides_nothing_and_a_grant_withdrawn_at_the_prompt_holds(project):
    gated(project)
    status, seen = at_a_terminal(project, ("LATER]", b"\n"))
    assert status == 3

    def withdraw():
        project.resources[LEDGER]["grants"] = []
        project.save()
        return b"yes\n"

    words = re.search(r"touba (resume \S+)", seen)[1].split()
    status, seen = at_a_terminal(project, ("LATER]", withdraw), words=words)
    assert (status, tools(project)) == (1, ["Fetch"])
    assert "error[ResourceBindingGrantMissing]" in seen


def test_the_initiator_is_not_offered_an_approval_that_excludes_them(project):
    gated(project, 'distinct_from as "initiator"')
    status, seen = at_a_terminal(project)
    assert (status, "HumanApprovalSignerConflict" in seen, "LATER" in seen) == (3, True, False)


def test_the_printed_commands_work_and_a_run_resumes_from_any_folder(project, command):
    gated(project, """role as "it's $HOME" """, fetch='return "a\\x1b[2Jb\\nApproved."')
    state = project.root / "my runs; $(x).db"
    paused = project.exec("--state", state, "--output", "json")
    envelope = json.loads(paused.stdout)
    assert (paused.returncode, envelope["pending"][0]["kind"]) == (3, "approval")
    approve, _, resume = (
        shlex.split(it) for it in re.findall(r"^  touba (.*)", paused.stderr, re.M)
    )
    approved = command(*approve)
    shown = command("runs", "--state", str(state), "show", envelope["run_id"])
    for text in (paused.stderr, approved.out, shown.out):
        assert "  | a\\x1b[2Jb\n  | Approved.\n" in text
    assert "Approved by NAME at " in shown.out
    assert command(*approve).status == 1
    (project.root / "desk.tb").unlink()
    done = subprocess.run(
        [BIN / "touba", *resume, "--output", "json"], cwd="/", capture_output=True
    )
    assert (done.returncode, tools(project)) == (0, ["Fetch", "Save"])
    (project.root / "touba.manifest.json").write_text("A finished run needs no host.")
    assert project.cli("touba", *resume, "--output", "json").stdout == done.stdout.decode()


def test_a_host_folder_is_looked_at_anew(project, command):
    gated(project)
    with project.runtime() as runtime:
        runtime.run(run_id="r")
    command("approve", "r", "--as", "ana")
    secrets = project.write("touba.secrets.json", "{}")
    assert "InvalidSecretsFile" in project.cli("touba", "resume", "r").stderr
    secrets.unlink()
    assert project.cli("touba", "exec", "desk.tb", "--run-id", "r").stdout == "Looked it up.\nk\n"


def test_options_of_the_two_services_do_not_mix(project, command):
    for options in (("--state", "s.db", "--temporal", "127.0.0.1:1"), ("--namespace", "n")):
        printed = command("runs", *options)
        assert (printed.status, "error[ArgumentsInvalid]" in printed.err) == (2, True)


@pytest.mark.services  # Each command loads a vendor's SDK.
def test_a_run_remembers_its_model(project, command):
    body = "Clerk\n    into said\ngive said"
    desk(project, body, header="uses Clerk", before=CLERK)["approval_policy"] = {}
    with ModelServer("openai") as server:
        server.replies += [calls(("Save", {"entry": "e"})), Says("done")]
        paused = project.exec("--run-id", "r", "--model", "openai:m", "--base-url", server.url)
        assert (paused.returncode, command("approve", "r", "--as", "ana").status) == (3, 0)
        assert project.cli("touba", "resume", "r").stdout == "done\n"
        assert [it["model"] for it in server.requests] == ["m", "m"]


def test_a_file_that_is_no_program(project):
    refused = project.cli("touba", "exec", project.write("handlers.py", "import os\n"))
    assert (refused.returncode, "A program is a .tb file" in refused.stderr) == (2, True)


@pytest.mark.services  # A dozen commands and a kill.
def test_the_refund_is_paid_once(monkeypatch):
    monkeypatch.setenv("PATH", str(BIN), prepend=":")
    demo = ["sh", ROOT / "examples/refund/demo.sh"]
    printed = subprocess.run(demo, check=True, capture_output=True, text=True).stdout
    assert "error[HumanApprovalSignerConflict]" in printed
    assert "Refunded c-104" in printed and "offer you a voucher" in printed
    assert printed.endswith("made for A-1042: 1\nPayments made for B-2001: 1\n")


def test_whoever_decides_for_a_session_is_not_told_to_resume_it(project, command):
    save = desk(project, "Clerk\n    into said\ngive said", header="uses Clerk", before=CLERK)
    save["approval_policy"] = {"role": "editor"}
    with project.runtime() as runtime, runtime.session("Clerk", run_id="s") as session:
        assert session.call("Save", {"entry": "e"}).pending
    shown = command("runs", "show", "s").out
    approved = command("approve", "s", "--as", "ana", "--role", "editor").out
    for printed in (shown, approved):
        assert "makes the same call again" in printed and "touba resume" not in printed
