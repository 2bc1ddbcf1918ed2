"""The cost of sealing and of checking. Usage: python -m tests.benchmarks.seals [SIZE...]"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.audit.traces import busy_run
from touba.trace.seal import Sealer
from touba.trace.seal_keys import generate

SAMPLE = 200
# In a process of its own, whose peak memory is that of the check alone.
CHECK = """
import pathlib, sys, time
from touba.trace.seal_check import FolderCheck
from touba.trace.seal_keys import read_public
check = FolderCheck(pathlib.Path(sys.argv[1]), read_public(pathlib.Path(sys.argv[2])))
began = time.process_time()
assert not list(check.faults())
peak = pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
print(check.unchanged, time.process_time() - began, peak)
"""


def main(sizes=(1000, 10_000)):
    trace = json.dumps(busy_run().trace()).encode()
    with tempfile.TemporaryDirectory() as root:
        public_key, folder = generate(Path(root, "key")), Path(root, "traces")
        sealer, sealed = Sealer(Path(root, "key")), 0
        rows = []
        for size in sizes:
            for index in range(sealed, size):
                if index in (sealed, size - SAMPLE):
                    first, began, began_cpu = index, time.perf_counter(), time.process_time()
                sealer.write(folder / f"{index}.json", [trace])
            took, cpu = time.perf_counter() - began, time.process_time() - began_cpu
            sealed, count = size, size - first
            command = [sys.executable, "-c", CHECK, folder, public_key]
            checked, seconds, peak = map(float, subprocess.check_output(command).split())
            rows.append((size, cpu / count, seconds, peak))
            print(
                f"{checked:7,.0f} traces of {len(trace) / 1000:.0f} KB: "
                f"writing and sealing one takes {took / count * 1000:.2f} ms "
                f"({cpu / count * 1000:.2f} ms of CPU); "
                f"checking all takes {seconds:.2f} s of CPU, in {peak / 1024:.0f} MiB"
            )
    traces, sealing, checking, memory = (b / a for a, b in zip(rows[0], rows[-1], strict=True))
    print(f"With {traces:.0f} times the traces:")
    print(f"  sealing one takes {sealing:.2f} times the CPU (bar: the same)")
    print(f"  checking takes {checking:.1f} times the CPU (bar: linear, so {traces:.0f})")
    print(f"  checking takes {memory:.2f} times the memory (bar: flat)")


if __name__ == "__main__":
    main(*filter(None, [[int(it) for it in sys.argv[1:]]]))
