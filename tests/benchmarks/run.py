"""`make bench`: our costs beside the peers', measured in turn. `ONLY="call cold"` picks rows."""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from workloads import cold, compiling, execute, measured, mypy, per_call, prepare

HERE = Path(__file__).resolve().parent
PEERS = (sys.executable, HERE / "peers.py")
ROUNDS = 5


def peer(name, steps):
    return float(subprocess.check_output([*PEERS, name, str(steps)]))


def conversation(name):
    return float(subprocess.check_output([sys.executable, HERE / "conversations.py", name, "600"]))


# name: (what is compared, our seconds, their seconds)
RATIOS = {
    "conversation": (
        "conversation / LangGraph",
        lambda: conversation("touba"),
        lambda: conversation("langgraph"),
    ),
    "pydantic": (
        "conversation / pydantic-ai",
        lambda: conversation("touba"),
        lambda: conversation("pydantic_ai"),
    ),
    "call": ("call / LangGraph step", lambda: per_call(30_000), lambda: peer("langgraph", 3_000)),
    "burr": ("call / Burr step", lambda: per_call(30_000), lambda: peer("burr", 10_000)),
    "plain": (
        "call of a plain function / LangGraph step",
        lambda: per_call(30_000, function="plain"),
        lambda: peer("langgraph", 3_000),
    ),
    "branch": (
        "one of 10,000 branches / LangGraph Send",
        lambda: per_call(10_000, entry="AtOnce"),
        lambda: peer("langgraph_send", 10_000),
    ),
    "worker": (
        "worker call / process call",
        lambda: per_call(5_000, kind="worker"),
        lambda: per_call(60, kind="process"),
    ),
    "journal": (
        "journalled call / LangGraph step on SQLite",
        lambda: per_call(5_000, "--state", "state.db"),
        lambda: peer("langgraph_sqlite", 2_000),
    ),
    "cold": (
        "cold start / LangGraph",
        cold,
        lambda: measured(*PEERS, "langgraph", "1", "--cold")[0],
    ),
    "compile": ("20,000 lines / mypy", lambda: compiling(20_000)[0], lambda: mypy(20_000)),
    "scale": (
        "100,000 lines / 10,000",
        lambda: compiling(100_000)[0],
        lambda: compiling(10_000)[0],
    ),
    "tools": (
        "call among 2,000 tools / alone",
        lambda: per_call(60_000, idle_tools=2_000),
        lambda: per_call(60_000),
    ),
}


def duration(seconds):
    return f"{seconds * 1e6:,.0f} µs" if seconds < 0.005 else f"{seconds * 1e3:,.1f} ms"


def compare(what, ours, theirs):
    pairs = [(ours(), theirs()) for _ in range(ROUNDS)]
    ratios = sorted(mine / other for mine, other in pairs)
    times = " | ".join(duration(median(side)) for side in zip(*pairs, strict=True))
    print(
        f"| {what} | {times} | {median(ratios):.3f} | {ratios[0]:.3f}-{ratios[-1]:.3f} |",
        flush=True,
    )


def memory():
    prepare()
    print(f"Peak memory of 100,000 calls with their trace: {execute(100_000)[1]:.0f} MB")
    writers = execute(10_000, entry="Queued", times=3)[1]
    print(f"Peak memory of 30,000 writers queued for one memory: {writers:.0f} MB")
    print(f"Peak memory of compiling 100,000 lines: {compiling(100_000)[1]:.0f} MB", flush=True)


if __name__ == "__main__":
    wanted = sys.argv[1:] or [*RATIOS, "memory", "decisions"]
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name in wanted:
            if name in RATIOS:
                compare(*RATIOS[name])
            elif name == "memory":
                memory()
            else:
                command = [sys.executable, "-m", f"tests.benchmarks.{name}"]
                subprocess.run(command, cwd=HERE.parents[1], check=True)
