"""The line that shows what a run is doing."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

from tests.project import BIN
from tests.providers.clerk import CLERK, FETCH, QUESTION, answer, hire, script
from touba.cli.progress import Activity, live_progress

ERASE = b"\r\x1b[K"
# It waits until the test has seen the line, so nothing here depends on speed.
WAITS = """
while not pathlib.Path("seen").exists():
    await asyncio.sleep(0.02)
print("from the handler")
return value
"""


def test_the_line_follows_the_innermost_call():
    activity = Activity(0)
    activity.hear((1, "call_started", {"target_ref": CLERK}, {"call_id": "a"}))
    assert activity.line(3) == "Clerk: waiting for its model 2.0s | 3s in all"
    failed = {"input_tokens": 900, "output_tokens": 200, "runtime_error_code": "Any"}
    activity.hear((4, "agent_model_called", failed, {"call_id": "m", "parent_call_id": "a"}))
    assert activity.line(5) == "Clerk: retrying its model 1.0s | 1,100 tokens | 5s in all"
    tool = {"target_ref": "tool:desk/Fetch", "agent_ref": CLERK}
    for call in "bc":
        activity.hear((6, "call_started", tool, {"call_id": call, "parent_call_id": "a"}))
    assert activity.line(7).startswith("Clerk: Fetch 1.0s | 1 more |")
    for call in "bca":
        activity.hear((8, "call_completed", tool, {"call_id": call}))
    assert activity.line(9).startswith("running |")


def test_the_streams_are_put_back(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    before = sys.stdout, sys.stderr
    with live_progress(None):
        assert sys.stderr is not before[1]
    assert (sys.stdout, sys.stderr) == before


def test_a_terminal_shows_the_call_and_is_left_clean(project):
    hire(desk := project)
    desk.bind("Fetch", "read", body=WAITS)
    script(desk, FETCH, answer())
    desk.save()
    screen, terminal = pty.openpty()
    command = [BIN / "touba", "exec", "desk.tb", "--host=.", "--inputs-json", json.dumps(QUESTION)]
    env, shown = {**os.environ, "TERM": "xterm"}, b""
    with subprocess.Popen(command, cwd=desk.root, env=env, stdout=terminal, stderr=terminal):
        os.close(terminal)
        with open(screen, "rb", buffering=0) as output, suppress(OSError):
            while chunk := output.read(4096):
                shown += chunk
                if b"Clerk: Fetch" in shown:
                    desk.write("seen", "")
    assert b"Clerk: Fetch" in shown
    left = [line.rpartition(ERASE)[2] for line in shown.split(b"\r\n")]
    assert left == [b"from the handler", b"done", b""]
