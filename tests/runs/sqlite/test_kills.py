"""Real processes: killed at every boundary, and racing each other."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import touba
from tests.runs.sqlite.stories import CLERK, RECEIPT, SAVE, desk, external, gated, resume, tools

COPY = """
skill Copy
    takes item as Text
    gives Text
    uses Fetch
    uses Save
    memory Ledger read
    memory Ledger write
    do
        Fetch
            with key as item
            into found
        if item == "b"
            human.approve
                with context as found
                into approval
        Save
            with entry as found
            into saved
        give saved
"""
LOOPS = """
for group in groups
    parallel Copy
        each item in group
        with item as item
        max_concurrency 2
        max_items 3
        into copies
    for copy in copies
        show
            with message as copy
give "done"
"""
FETCH = """
from __main__ import boundary
await asyncio.sleep(0)
with open("reads", "a") as reads:
    print(value, file=reads)
boundary()
return value.upper()
"""
PAY = f"""
from __main__ import boundary, lines
boundary()
write = f"{{context.effect['effect_id']}} {{value}}"
with open("attempts", "a") as attempts:
    print(write, file=attempts)
if not (HONOURS_KEYS and write in lines("writes")):
    with open("writes", "a") as writes:
        print(write, file=writes)
boundary()
await asyncio.sleep(0)
{RECEIPT.format("applied")}
"""


def killed_at_every_boundary(project, *options):
    """The report of a run that was never killed, and then that of each one that was."""
    project.save()
    script = [sys.executable, Path(__file__).with_name("killing.py"), *options]
    printed = subprocess.run(script, stdout=subprocess.PIPE, check=True, timeout=300).stdout
    return map(json.loads, printed.splitlines())


@pytest.mark.services
@pytest.mark.parametrize("retry_mode", ["idempotency_key", "none"])
def test_a_kill_at_every_boundary_loses_and_doubles_nothing(project, retry_mode):
    has_keys = retry_mode == "idempotency_key"
    header = "takes groups as List of List of Text\nuses Copy"
    pay = PAY.replace("HONOURS_KEYS", str(has_keys))
    external(desk(project, LOOPS, header=header, before=COPY, fetch=FETCH, save=pay), retry_mode)
    whole, *killed = killed_at_every_boundary(project)
    assert (whole["outcome"], whole["writes"]) == (["done", [*"ABCD"]], [*"ABCD"])
    assert len(killed) > 30
    for run in killed:
        assert [run[it] for it in ("outcome", "writes", "calls")] == [
            whole[it] for it in ("outcome", "writes", "calls")
        ]
        assert set(run["attempts"]) == set(whole["attempts"])
        assert run["reads"] <= whole["reads"] + 2  # Two branches may be in flight.
    assert any(len(run["attempts"]) > 4 for run in killed) == has_keys
    halts = {halt for run in killed for halt in run["halts"]}
    assert halts == (set() if has_keys else {"EffectOutcomeUnknown"})


CONTINUES = """\
    on failure handler
        continue
    on rejected
        continue
"""


@pytest.mark.services
def test_an_agent_that_continues_never_does_so_past_a_write_in_doubt(project):
    header = "takes groups as List of List of Text\nuses Clerk"
    absent = 'raise ToubaHandlerError("Absent", "No such key.")'
    pay = PAY.replace("HONOURS_KEYS", "False")
    body = "Clerk\n    into said\ngive said"
    save = desk(project, body, header=header, before=CLERK + CONTINUES, fetch=absent, save=pay)
    external(save, "none")
    source, last_line = project.root / "desk.tb", "    requires memory_write\n"
    approval = '    human.approve\n        when entry == "large"\n'
    source.write_text(source.read_text().replace(last_line, last_line + approval))
    whole, *killed = killed_at_every_boundary(project, "--agent")
    assert whole["heard"] == ["", "True", "True False", "True False True"]
    assert len(killed) > 12
    for run in (whole, *killed):
        assert (run["outcome"], run["writes"]) == (["done", []], ["A"])
        assert run["heard"] == whole["heard"]
    assert {halt for run in killed for halt in run["halts"]} == {"EffectOutcomeUnknown"}


WAITS = """
while not pathlib.Path(__file__).with_name("go").exists():
    await asyncio.sleep(0.01)
return value
"""


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_of_racing_resumes_one_drives(project, command):
    gated(project, save=WAITS)
    project.run(run_id="r")
    command("approve", "r", "--as", "ana")
    racers = [project.start("touba", "resume", "r", "--output", "json") for _ in range(3)]
    try:
        until(lambda: sum(it.poll() is not None for it in racers) == 2)
        assert "Run r: running" in command("runs", "show", "r").out
    finally:
        project.write("go", "")
    reasons = sorted(json.loads(it.communicate()[0])["reason"] for it in racers)
    assert (reasons, tools(project)) == (["RunBusy", "RunBusy", "completed"], ["Fetch", "Save"])


FORKS_AND_DIES = """
import os, signal
if child := os.fork():
    pathlib.Path("child").write_text(str(child))
    os.kill(os.getpid(), signal.SIGKILL)
os.close(1), os.close(2)
time.sleep(60)
os._exit(0)
"""


def test_a_killed_run_is_free_while_its_handler_lives_and_keeps_its_active_time(project, command):
    body = 'Fetch\n    with key as "k"\n    into found\n' + SAVE
    desk(project, body, fetch="await asyncio.sleep(0.1)\nreturn value", save=FORKS_AND_DIES)
    project.save()
    options = ("--host", ".", "--run-id", "r", "--state", ".touba/state.db")
    with project.start("touba", "exec", "desk.tb", *options) as driver:
        assert driver.wait() == -signal.SIGKILL
    try:
        assert "Run r: interrupted" in command("runs", "show", "r").out
        result = resume(project, "r")
        assert result.reason == "EffectOutcomeUnknown"
    finally:
        os.kill(int(Path("child").read_text()), signal.SIGKILL)
    assert (
        resume(project, "r", limits=touba.Limits(max_run_ms=90)).reason == "RunTimeBudgetExceeded"
    )
