"""Run in a project's folder: SIGKILLs its run at each boundary in turn, then finishes the run.

A boundary is the end of a commit to the state, or either side of a handler's work. Every start
is a fork of this process, which has already imported and compiled everything.
"""

import json
import os
import signal
import sys
import traceback
from itertools import count
from pathlib import Path

import touba
from touba.runs.sqlite.database import Database

INPUTS = {"groups": [["a", "b", "c"], ["d"]]}
HAS_AGENT = "--agent" in sys.argv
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


def look_in_the_backend(runtime):
    written = dict(line.split() for line in lines("writes"))
    [run] = runtime.runs("in_doubt")
    for doubt in run["writes_in_doubt"]:
        value = written.get(doubt["effect_id"])
        runtime.resolve("r", doubt["call_id"], applied=bool(value), value=value)


async def clerk(request):
    """Meets an error, writes, breaks down once, and is refused a second write."""
    heard = ["error" in it for it in request["observations"]]
    with open("heard", "a") as log:
        print(*heard, file=log)
    if len(heard) == 2 and not Path("outage").exists():
        Path("outage").touch()
        raise ConnectionError
    calls = [("Fetch", {"key": "absent"}), ("Save", {"entry": "A"}), ("Save", {"entry": "large"})]
    if len(heard) == len(calls):
        return {"action": "answer_directly", "result": "done"}
    tool, arguments = calls[len(heard)]
    return {"target_ref": f"tool:desk/{tool}", "arguments": arguments}


def finish(program, host):
    with touba.Runtime(program, host, models={"Clerk": clerk} if HAS_AGENT else {}) as runtime:
        result = runtime.run("Main", inputs=INPUTS, run_id="r")
        while result.status != "success":
            if result.pending:
                decide = runtime.reject if HAS_AGENT else runtime.approve
                decide("r", result.pending[-1]["request_id"], by="ana")
            elif runtime.runs("in_doubt"):
                Path("halts").write_text(result.reason)
                look_in_the_backend(runtime)
            else:
                assert HAS_AGENT and result.reason == "AgentDecisionProviderUnavailable", (
                    result.reason
                )
            result = runtime.resume("r", retry=True)
    traced = [(it["kind"], it["payload"].get("call_id")) for it in result.trace["events"]]
    report = {
        "outcome": [result.value, result.messages],
        "calls": sorted(it for it in traced if it[0].startswith(("call_", "human_", "parallel_"))),
        "writes": sorted(line.split()[1] for line in lines("writes")),
        "attempts": lines("attempts"),
        "reads": len(lines("reads")),
        "heard": sorted(set(lines("heard"))),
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
