"""How long `toubac lsp` takes from an edit to its diagnostics, in a project of 100 modules.

Run from the checkout: python -m tests.benchmarks.editor_latency
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.lsp.samples import write_chain

MODULES, EDITS, TARGET_MS = 100, 20, 300
TOP = MODULES - 1


class Client:
    def __init__(self, server):
        self.server = server

    def send(self, method, params, **more):
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self.server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.server.stdin.flush()

    def receive(self):
        headers = dict(it.split(b": ") for it in iter(self.server.stdout.readline, b"\r\n"))
        return json.loads(self.server.stdout.read(int(headers[b"Content-Length"])))

    def wait_for(self, *paths):
        """The latest diagnostics of each file, once all have had some."""
        found = {}
        while not all(path.as_uri() in found for path in paths):
            params = self.receive().get("params", {})
            found[params.get("uri")] = params.get("diagnostics")
        return [found[path.as_uri()] for path in paths]


def measure(root, opened, edited, watched):
    """Milliseconds for each edit, which renames a skill so that its importer is at fault."""
    paths = {number: root / f"m{number}.tb" for number in opened}
    command = [Path(sys.executable).with_name("toubac"), "lsp"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        client = Client(server)
        client.send("initialize", {"capabilities": {}}, id=1)
        for path in paths.values():
            item = {"uri": path.as_uri(), "languageId": "touba", "version": 0}
            client.send("textDocument/didOpen", {"textDocument": item | {"text": path.read_text()}})
            client.wait_for(path)
        clean, times = paths[edited].read_text(), []
        for version in range(1, EDITS + 1):
            text = clean.replace(f"skill Step{edited}", "skill Renamed") if version % 2 else clean
            document = {"uri": paths[edited].as_uri(), "version": version}
            start = time.perf_counter()
            change = {"textDocument": document, "contentChanges": [{"text": text}]}
            client.send("textDocument/didChange", change)
            shown = client.wait_for(*(paths[number] for number in watched))
            times.append((time.perf_counter() - start) * 1000)
            assert edited + 1 not in watched or any(shown) == bool(version % 2)
        return times


def main():
    cases = {
        "the entry module, which loads all 100": ([TOP], TOP, [TOP]),
        "the deepest module, 3 files open, until all 3 are refreshed": (
            [0, 1, TOP],
            0,
            [0, 1, TOP],
        ),
        "the entry module, all 100 open": (range(MODULES), TOP, [TOP]),
    }
    slowest = 0
    with tempfile.TemporaryDirectory() as folder:
        write_chain(Path(folder), MODULES)
        for name, case in cases.items():
            times = measure(Path(folder), *case)
            slowest = max(slowest, statistics.median(times))
            print(
                f"Editing {name}: median {statistics.median(times):.0f} ms, worst {max(times):.0f}"
            )
        times = measure(Path(folder), range(MODULES), 0, range(MODULES))
        print(f"With no target, refreshing 100 open importers: {statistics.median(times):.0f} ms")
    return slowest > TARGET_MS


if __name__ == "__main__":
    sys.exit(main())
