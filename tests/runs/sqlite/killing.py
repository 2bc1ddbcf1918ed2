"""Run in a project's folder: SIGKILLs its run at each boundary in turn, then finishes the run.

A boundary is the end of a commit to the state, or either side of a handler's work. Every start
is a fork of this process, which has already imported and compiled everything.
"""

import asyncio
import json
import os
import signal
import sys
import traceback
from itertools import count
from pathlib import Path

import touba
from touba.dispatch.effects import Resolution
from touba.runs.setup import Setup
from touba.runs.sqlite.database import Database
from touba.runs.sqlite.local import LocalRuns

INPUTS = {"groups": [["a", "b", "c"], ["d"]]}
boundaries_left = 0


def boundary():
    global boundaries_left
    boundaries_left -= 1
    if boundaries_left == 0:
        os.kill(os.getpid(), signal.SIGKILL)


def execute(database, statement, *values, original=Database.execute):
    rows = original(database, statement, *values)
    writes = statement.startswith(("COMMIT", "INSERT", "UPDATE"))
    if writes and not database._connection.in_transaction:
        boundary()
    return rows


def lines(name):
    return Path(name).read_text().splitlines() if Path(name).exists() else []


async def look_in_the_backend():
    runs = LocalRuns(None, Setup(), warn=print)
    written = dict(line.split() for line in lines("writes"))
    doubts = (await runs.show("r")).doubts
    for doubt in doubts:
        value = written.get(doubt.effect_id)
        await runs.resolve(
            "r", doubt.call_id, Resolution("applied" if value else "not_applied", value)
        )
    await runs.close()
    assert doubts


def finish(program, host):
    with touba.Runtime(program, host) as runtime:
        while (result := runtime.run("Main", inputs=INPUTS, run_id="r")).status != "success":
            if result.pending:
                runtime.approve("r", result.pending[-1]["request_id"], by="ana")
            else:
                Path("halts").write_text(result.reason)
                asyncio.run(look_in_the_backend())
    traced = [(it["kind"], it["payload"].get("call_id")) for it in result.trace["events"]]
    report = {
        "outcome": [result.value, result.messages],
        "calls": sorted(it for it in traced if it[0].startswith(("call_", "human_", "parallel_"))),
        "writes": sorted(line.split()[1] for line in lines("writes")),
        "attempts": lines("attempts"),
        "reads": len(lines("reads")),
        "halts": lines("halts"),
    }
    print(json.dumps(report), flush=True)


def was_killed(program, host, at):
    global boundaries_left
    if (child := os.fork()) == 0:
        try:
            boundaries_left = at
            finish(program, host)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


def main():
    Database.execute = execute
    root = Path.cwd()
    program, host = touba.compile("desk.tb"), touba.Host(root)
    for at in count():
        (root / str(at)).mkdir()
        os.chdir(root / str(at))
        if at == 0:
            finish(program, host)  # Never killed, and it warms this process for the forks.
        elif was_killed(program, host, at):
            assert not was_killed(program, host, 0)
        else:
            return


if __name__ == "__main__":
    sys.exit(main())
