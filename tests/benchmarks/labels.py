"""What labels add to a call. Usage: python -m tests.benchmarks.labels [CALLS]"""

import contextlib
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import touba
from tests.benchmarks.workloads import PROGRAM, prepare

ROUNDS = 41
UNTRUSTED_RESULTS = PROGRAM.replace("memory Parcels\n", "memory Parcels untrusted\n")
PROGRAMS = {
    "each result is untrusted": UNTRUSTED_RESULTS,
    "each argument, decision and result is untrusted": UNTRUSTED_RESULTS.replace(
        "List of Int", "List of Int untrusted"
    ),
    "each call is protected, and clean": PROGRAM.replace(
        "    gives Item\n", "    gives Item\n    protects\n"
    )
    + "memory Mail untrusted\n",
}


def cpu_seconds(runtime, calls):
    """With the trace written, as for the other figures on calls."""
    began = time.process_time()
    result = runtime.run("InTurn", inputs={"numbers": list(range(calls))})
    result.save_trace("trace.json")
    assert result.status == "success", result.error
    return time.process_time() - began


def runtime_of(source):
    Path("depot.tb").write_text(source)
    return touba.Runtime(touba.compile("depot.tb"), touba.Host("."))


def main(calls=1000):
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        prepare()
        for what, source in PROGRAMS.items():
            with runtime_of(PROGRAM) as plain, runtime_of(source) as labelled:
                pairs = [
                    (cpu_seconds(plain, calls), cpu_seconds(labelled, calls)) for _ in range(ROUNDS)
                ]
            without, with_labels = (median(it) / calls * 1e6 for it in zip(*pairs, strict=True))
            added = median(one / other for other, one in pairs) - 1
            print(
                f"{what}: {with_labels:.1f} µs of CPU a call, against {without:.1f} µs with no "
                f"labels: {added:+.1%} (bar: under 10%)",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
