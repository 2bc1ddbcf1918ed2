"""`touba serve` on loopback, under 32 clients: `python -m tests.benchmarks.server [PAST_RUNS]`."""

import asyncio
import json
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from statistics import median

from tests.project import Project
from tests.server.shop import APPROVE, SHOP, Shop

CLIENTS, EVENTS, FLOWS, ROUNDS = 32, 1_500, 300, 3
THREE_CALLS = """\
        Log
            with line as receipt
            into noted
        give receipt
"""
HANDLERS = "async def first(**arguments):\n    return next(iter(arguments.values()))\n"
BARE = """
import socket, sqlite3, sys
import fastapi, uvicorn

database = sqlite3.connect("bare.db", isolation_level=None)
database.executescript(
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE IF NOT EXISTS events (body)"
)
app = fastapi.FastAPI()

@app.post("/sales", status_code=202)
async def take(request: fastapi.Request):
    database.execute("INSERT INTO events VALUES (?)", [await request.body()])
    return {"status": "queued"}

config = uvicorn.Config(app, access_log=False, log_level="error")
uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
"""
_ids = count()


class Connection:
    """Plain HTTP/1.1, since a client library would cost more than the servers that it measures."""

    def __init__(self, streams, tokens):
        self.reader, self.writer = streams
        self.tokens = tokens

    async def send(self, method, path, who=None, body=None):
        content = b"" if body is None else json.dumps(body).encode()
        own = (
            f"authorization: Bearer {self.tokens[who]}"
            if who
            else f"x-touba-event-id: {next(_ids)}"
        )
        head = f"{method} {path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
        self.writer.write(
            f"{head}{own}\r\ncontent-length: {len(content)}\r\n\r\n".encode() + content
        )
        answer = await self.reader.readuntil(b"\r\n\r\n")
        assert answer.startswith(b"HTTP/1.1 20"), answer
        if b"chunked" in answer:
            return await self.reader.readuntil(b"0\r\n\r\n")
        length = answer.partition(b"content-length:")[2].split()[0]
        return json.loads(await self.reader.readexactly(int(length)))


async def webhook(client):
    await client.send("POST", "/sales", body={"item": "rye"})


async def flow(client):
    run = "/v1/runs/" + (await client.send("POST", "/returns", body={"order": "A-1"}))["run_id"]
    await client.send("GET", f"{run}/events", "app")
    [request] = (await client.send("GET", run, "app"))["pending"]
    await client.send("POST", f"{run}/requests/{request['request_id']}", "ana", APPROVE)
    assert b'"status":"success"' in await client.send("GET", f"{run}/events", "app")


def rate(port, tokens, work, times):
    async def keep_working(left):
        client = Connection(await asyncio.open_connection("127.0.0.1", port), tokens)
        for _ in left:
            await work(client)
        client.writer.close()

    async def together(times):
        left, began = iter(range(times)), time.perf_counter()
        await asyncio.gather(*(keep_working(left) for _ in range(CLIENTS)))
        return times / (time.perf_counter() - began)

    asyncio.run(together(CLIENTS))
    return asyncio.run(together(times))


def bare_rate(root):
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        command = [sys.executable, "-c", BARE, str(listener.fileno())]
        with subprocess.Popen(command, cwd=root, pass_fds=[listener.fileno()]) as process:
            try:
                return rate(listener.getsockname()[1], {}, webhook, EVENTS)
            finally:
                process.kill()


@contextmanager
def served(shop, state):
    process, server = shop.spawn(place=("--state", state))
    yield process, server.port
    process.terminate()
    process.wait()


def multiply(state, times):
    """Copy the file's first run, with its journal, its trace and its decided request."""
    rows = {"id": "(n << 32) + (id & 0xFFFFFFFF)"}, "id < 2 << 32"
    tables = {
        "runs": ({"number": "n", "run_id": "'past-' || hex(randomblob(16))"}, "number = 1"),
        "questions": ({"id": "NULL", "run": "n"}, "run = 1"),
        "journal": rows,
        "traces": rows,
    }
    with closing(sqlite3.connect(state)) as database, database:
        [(last,)] = database.execute("SELECT max(number) FROM runs")
        database.execute("CREATE TEMP TABLE copies (n INTEGER PRIMARY KEY)")
        database.executemany(
            "INSERT INTO copies VALUES (?)", ([last + 1 + n] for n in range(times))
        )
        for table, (changed, first) in tables.items():
            names = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
            database.execute(
                f"CREATE TEMP TABLE one_{table} AS SELECT * FROM {table} WHERE {first}"
            )
            columns = ", ".join(changed.get(it, it) for it in names)
            database.execute(
                f"INSERT INTO {table} SELECT {columns} FROM copies CROSS JOIN one_{table}"
            )


def peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def open_shop(root):
    shop = Shop(Project(root))
    source = SHOP.replace("        give receipt\n", THREE_CALLS)
    shop.project.source(source.replace("max_runs_per_day as 1000", "max_runs_per_day as 100000"))
    shop.project.write("handlers.py", HANDLERS)
    for binding in shop.project.manifest["bindings"].values():
        binding["handler"]["function"] = "handlers:first"
    return shop


def webhooks(shop):
    rounds = []
    for index in range(ROUNDS):
        with served(shop, f"events-{index}.db") as (_, port):
            own = rate(port, shop.tokens, webhook, EVENTS)
        rounds.append((own, bare_rate(shop.root)))
    own, bare = map(median, zip(*rounds, strict=True))
    print(f"webhooks accepted a second, while their runs go on: {own:,.0f}")
    print(f"a bare endpoint with one synced insert: {bare:,.0f}")
    print(f"  ratio {own / bare:.2f} (bar: at least 0.5)")


def flows(shop, past):
    with served(shop, "many.db") as (_, port):
        rate(port, shop.tokens, flow, 1)
    multiply(shop.root / "many.db", past)
    with served(shop, "few.db") as (_, few), served(shop, "many.db") as (process, many):
        rounds = [[rate(it, shop.tokens, flow, FLOWS) for it in (few, many)] for _ in range(ROUNDS)]
        peak = peak_megabytes(process)
    fresh, loaded = map(median, zip(*rounds, strict=True))
    print(f"flows of three calls and an approval a second: {fresh:,.0f}")
    print(f"with {past:,} past runs stored: {loaded:,.0f}")
    print(f"  a fall of {1 - loaded / fresh:.0%} (bar: under 20%)")
    print(f"  in {peak:.0f} MB of memory (bar: under 200)")


def main(past=100_000):
    with tempfile.TemporaryDirectory() as folder, closing(open_shop(Path(folder))) as shop:
        webhooks(shop)
        flows(shop, past)
    print(f"Each is the median of {ROUNDS} rounds, by the clock.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
