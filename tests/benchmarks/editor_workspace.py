"""What `toubac lsp` spends on a large workspace, in seconds of its own CPU time (Linux).

Run from the checkout: python -m tests.benchmarks.editor_workspace [FILES] [TOUBAC]
"""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.benchmarks.editor_latency import Client
from tests.lsp.samples import at, write_chain

LIBRARY, OPEN = 20, 100


class Editor(Client):
    def cpu_seconds(self):
        fields = Path(f"/proc/{self.server.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    @contextmanager
    def timed(self, what):
        start = self.cpu_seconds()
        yield
        print(f"{what}: {self.cpu_seconds() - start:.2f} s", flush=True)

    def open(self, *paths):
        for path in paths:
            item = {"uri": path.as_uri(), "languageId": "touba", "version": 0}
            self.send("textDocument/didOpen", {"textDocument": item | {"text": path.read_text()}})
        self.settle(paths)

    def edit(self, path, text, watched):
        document = {"uri": path.as_uri(), "version": 1}
        change = {"textDocument": document, "contentChanges": [{"text": text}]}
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
            "context": {"includeDeclaration": False},
        }
        self.send(f"textDocument/{method}", params, id=2)
        while (reply := self.receive()).get("id") != 2:
            pass
        return reply["result"]


@contextmanager
def editor(toubac, root):
    with subprocess.Popen([toubac, "lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        client = Editor(server)
        client.send("initialize", {"capabilities": {}, "rootUri": root.as_uri()}, id=1)
        client.receive()
        yield client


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


def shared_library(toubac, root, files):
    programs = write_programs(root, files - LIBRARY)
    with editor(toubac, root) as client:
        client.open(top := root / f"m{LIBRARY - 1}.tb")
        with client.timed(f"References to a skill that {len(programs):,} programs use"):
            found = client.ask("references", top, f"skill |Step{LIBRARY - 1}")
        assert len(found) == 3 * len(programs)
        with client.timed(f"Opening those {len(programs):,} at once"):
            client.open(*programs)
        with client.timed("Then editing the library, until all are refreshed"):
            client.edit(top, top.read_text() + "\n", programs)


def chain(toubac, root, files):
    write_chain(root, files)
    paths = [root / f"m{number}.tb" for number in range(files)]
    with editor(toubac, root) as client:
        client.open(*paths[:OPEN])
        with client.timed(f"Editing the deepest of {OPEN} open modules, until all are refreshed"):
            client.edit(paths[0], paths[0].read_text() + "\n", paths[:OPEN])
        with client.timed(f"Opening the top of a chain of {files:,} modules"):
            client.open(paths[-1])
        with client.timed("Hovering over its skill, which reaches every memory"):
            assert client.ask("hover", paths[-1], f"skill |Step{files - 1}")
        with client.timed("References to one of its fields"):
            assert client.ask("references", paths[-1], "|key is")


def main(files="1000", toubac=None):
    for case in (shared_library, chain):
        with tempfile.TemporaryDirectory() as folder:
            case(toubac or Path(sys.executable).with_name("toubac"), Path(folder), int(files))


if __name__ == "__main__":
    main(*sys.argv[1:])
