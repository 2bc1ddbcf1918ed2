"""Records samples of what a server stores: `python -m tests.server.recording FOLDER`.

A released sample is never recorded again. A release that changes one of them adds a new one.
"""

import asyncio
import os
import socket
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from temporalio.client import Client

from tests.project import Project
from tests.runs.temporal.cluster import dev_server
from tests.server.receiver import receiver
from tests.server.shop import APPROVE, HELD, Shop, eventually

RETURN = {"path": "/returns", "body": {"order": "A-1"}, "headers": {"x-touba-event-id": "return-1"}}


def state_file(shop):
    """Killed with one event waiting for a manager, one running and one queued."""
    process, server = shop.spawn("--max-running", "1")
    server.request_of(server.post(**RETURN).json()["run_id"])
    process.kill()
    shop.project.bind("Log", body=HELD)
    process, server = shop.spawn("--max-running", "1")
    for item in ("rye", "oats"):
        server.event(item, item)
    eventually(lambda: "rye" in shop.logged())
    process.kill()
    with closing(sqlite3.connect(shop.state)) as database:
        moved = "UPDATE runs SET setup = CAST(replace(setup, ?, '/srv/shop') AS BLOB)"
        database.execute(moved, [str(shop.root)])
        marks = [
            f"PRAGMA {it} = {database.execute(f'PRAGMA {it}').fetchone()[0]};"
            for it in ("application_id", "user_version")
        ]
        return "\n".join([*marks, *database.iterdump(), ""])


def histories(shop, address):
    """One of each kind of workflow."""

    async def one_of_each():
        found = {}
        async for it in (client := await Client.connect(address)).list_workflows():
            if it.close_time or "quota" in it.id:
                found[it.workflow_type] = await client.get_workflow_handle(it.id).fetch_history()
        return len(found) == 5 and found

    notices = []
    os.environ |= {"TOUBA_NOTIFY_SECRET": "whsec_" + "A" * 40, "no_proxy": "127.0.0.1"}
    shop.release()
    shop.enable_tick()
    shop.triggers["trigger:desk/Tick"]["limits"] = {"max_runs_per_day": 1}
    with receiver(lambda *it: (notices.append(it), (204, None))[1]) as url:
        _, server = shop.spawn("--notify", url, place=("--temporal", address))
        eventually(lambda: "tick" in shop.logged())
        run_id = server.post(**RETURN).json()["run_id"]
        eventually(lambda: notices)
        server.post(server.request_of(run_id), APPROVE, "ana")
        assert server.settled(run_id)["status"] == "success"
        found = eventually(lambda: asyncio.run(one_of_each()))
    return {name: it.to_json() for name, it in found.items()}


if __name__ == "__main__":
    out = Path(sys.argv[1], "touba-server-v1")
    out.mkdir()
    with tempfile.TemporaryDirectory() as folder, closing(Shop(Project(Path(folder)))) as shop:
        (out / "state.sql").write_text(state_file(shop))
        with dev_server(Path(folder, "log")) as address:
            for name, history in histories(shop, address).items():
                anonymous = history.replace(f"@{socket.gethostname()}", "@host")
                (out / f"{name}.json").write_text(anonymous + "\n")
