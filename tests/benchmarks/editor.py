"""What `toubac lsp` spends on a large workspace, in seconds of its own CPU time (Linux).

Usage: python -m tests.benchmarks.editor [FILES] [TOUBAC]
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue
from threading import Thread

from tests.lsp.samples import at, write_chain

LIBRARY, OPEN = 20, 100
KEYSTROKE_SECONDS, WORKSPACE_SECONDS = 0.3, 5
PATIENCE_SECONDS = 120


class Editor:
    def __init__(self, server):
        self.server, self.messages, self.misses = server, SimpleQueue(), 0
        # Like a real editor it reads while it writes. Otherwise both pipes would fill.
        Thread(target=self.read, daemon=True).start()

    def read(self):
        output = self.server.stdout
        while output.peek(1):
            headers = dict(it.split(b": ") for it in iter(output.readline, b"\r\n"))
            self.messages.put(json.loads(output.read(int(headers[b"Content-Length"]))))

    def receive(self):
        return self.messages.get(timeout=PATIENCE_SECONDS)

    def send(self, method, params, **more):
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self.server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.server.stdin.flush()

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.server.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    @contextmanager
    def timed(self, what, bar=WORKSPACE_SECONDS):
        start = self.cpu_seconds()
        yield
        took = self.cpu_seconds() - start
        self.misses += took > bar
        print(f"{what}: {took:.2f} s (bar {bar})", flush=True)

    def open(self, *paths):
        for path in paths:
            item = {"uri": path.as_uri(), "languageId": "touba", "version": 0}
            self.send("textDocument/didOpen", {"textDocument": item | {"text": path.read_text()}})
        self.settle(paths)

    def edit(self, path, watched):
        document = {"uri": path.as_uri(), "version": 1}
        change = {"textDocument": document, "contentChanges": [{"text": path.read_text() + "\n"}]}
        self.send("textDocument/didChange", change)
        self.settle(watched)

    def settle(self, paths):
        waiting = {path.as_uri() for path in paths}
        while waiting:
            waiting.discard(self.receive().get("params", {}).get("uri"))

    def ask(self, method, path, marked):
        line, character = at(path.read_text(), marked)
        params = {
            "textDocument": {"uri": path.as_uri()},
            "position": {"line": line, "character": character},
            "context": {"includeDeclaration": False, "triggerKind": 1},
        }
        self.send(f"textDocument/{method}", params, id=2)
        while (reply := self.receive()).get("id") != 2:
            pass
        return reply["result"]


def write_programs(root, count):
    """Programs that share a library, each with one warning."""
    write_chain(root, LIBRARY)
    top = LIBRARY - 1
    for number in range(count):
        (root / f"app{number}.tb").write_text(
            f"module app{number}\nimport skill Step{top} from m{top}\n"
            f"strategy Main\n    gives Boolean\n    uses Step{top}\n    do\n"
            f'        Step{top}\n            with key as "k"\n            into found\n'
            "        give not true == false\n"
        )
    return [root / f"app{number}.tb" for number in range(count)]


def shared_library(editor, root, files):
    programs = write_programs(root, files - LIBRARY)
    editor.open(top := root / f"m{LIBRARY - 1}.tb")
    with editor.timed(f"References to a skill that {len(programs):,} programs use"):
        found = editor.ask("references", top, f"skill |Step{LIBRARY - 1}")
    assert len(found) == 3 * len(programs)
    with editor.timed(f"Opening those {len(programs):,} at once"):
        editor.open(*programs)
    with editor.timed("Editing their library, until all are refreshed"):
        editor.edit(top, programs)
    with editor.timed("Editing one of them", KEYSTROKE_SECONDS):
        editor.edit(programs[0], programs[:1])
    for which, bar in (("a first", WORKSPACE_SECONDS), ("a second", KEYSTROKE_SECONDS)):
        with editor.timed(f"Completing {which} name in it", bar):
            assert editor.ask("completion", programs[0], "uses |Step")["items"]
    with editor.timed("Completing an import in it", KEYSTROKE_SECONDS):
        assert editor.ask("completion", programs[0], "from |m")["items"]


def chain(editor, root, files):
    write_chain(root, files)
    paths = [root / f"m{number}.tb" for number in range(files)]
    opened = paths[:OPEN]
    editor.open(*opened)
    with editor.timed(
        f"Editing the deepest of {len(opened)} open modules, until all are refreshed"
    ):
        editor.edit(opened[0], opened)
    with editor.timed("Editing the one that loads them all", KEYSTROKE_SECONDS):
        editor.edit(opened[-1], opened[-1:])
    with editor.timed(f"Opening the top of a chain of {files:,} modules"):
        editor.open(paths[-1])
    with editor.timed("Editing it"):
        editor.edit(paths[-1], paths[-1:])
    with editor.timed("Hovering over its skill, which reaches every memory"):
        assert editor.ask("hover", paths[-1], f"skill |Step{files - 1}")
    with editor.timed("References to one of its fields"):
        assert editor.ask("references", paths[-1], "|key is")


def main(files="1000", toubac=None):
    command, misses = [toubac or Path(sys.executable).with_name("toubac"), "lsp"], 0
    for case in (shared_library, chain):
        with (
            tempfile.TemporaryDirectory() as root,
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server,
        ):
            try:
                editor = Editor(server)
                editor.send(
                    "initialize", {"capabilities": {}, "rootUri": Path(root).as_uri()}, id=1
                )
                editor.receive()
                case(editor, Path(root), int(files))
                misses += editor.misses
            finally:
                server.kill()
    return misses > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
