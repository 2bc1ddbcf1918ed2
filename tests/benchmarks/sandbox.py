"""What the sandbox costs. It needs `bwrap` on PATH. Usage: python -m tests.benchmarks.sandbox"""

from statistics import median

from tests.benchmarks.handler_calls import compare, serving

CODE = """\
import json, sys

def advance(item):
    return {"number": item["number"] + 1, "label": item["label"]}

if __name__ == "__main__":
    for line in sys.stdin:
        value = advance(**json.loads(line)["arguments"])
        print(json.dumps({"ok": True, "value": value}), flush=True)
"""
FUNCTION = {"kind": "worker", "function": "tools:advance"}
SCRIPT = {"command": "python", "args": ["tools.py"]}


def first_call(sandbox):
    with serving(FUNCTION, CODE, sandbox) as calls:
        return calls(1)


def report(what, pairs):
    confined, free = (median(side) * 1000 for side in zip(*pairs, strict=True))
    print(f"{what}: {confined:.0f} ms confined, {free:.0f} ms unconfined", flush=True)


def main():
    for name, handler in (("function", FUNCTION), ("script", {"kind": "worker", **SCRIPT})):
        with serving(handler, CODE, sandbox=True) as confined, serving(handler, CODE) as free:
            compare(f"warm {name} worker, confined / unconfined", confined, free, 1.1, calls=500)
    report(
        "a function worker's first call", [(first_call(True), first_call(False)) for _ in range(9)]
    )
    process = {"kind": "process", **SCRIPT}
    with serving(process, CODE, sandbox=True) as confined, serving(process, CODE) as free:
        report("a process call", [(confined(3), free(3)) for _ in range(9)])


if __name__ == "__main__":
    main()
