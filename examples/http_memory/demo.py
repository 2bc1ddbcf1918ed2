"""Start the wiki on loopback, write to it and read it back."""

import os
import secrets
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from examples.demo_kit.steps import Shell, editing, prepare, scratch_copy

CONTRIBUTE = "touba exec wiki.tb --host . --entry Contribute"
CONSULT = "touba exec wiki.tb --host . --entry Consult"


@contextmanager
def running_wiki() -> Iterator[Shell]:
    if not shutil.which("node"):
        sys.exit("This example needs Node 20 or later, with `node` on PATH.")
    token = {"WIKI_TOKEN": secrets.token_hex(16)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        scratch_copy(Path(__file__).parent) as folder,
        subprocess.Popen(["node", folder / "backend.mjs"], env=os.environ | token, **pipes) as wiki,
    ):
        shell = Shell(folder, token)
        # What `npm install "$(touba sdk path)"` does.
        sdk = shell.run("touba sdk path").stdout.strip()
        shutil.copytree(sdk, folder / "node_modules/@touba/sdk", dirs_exist_ok=True)
        with editing(folder / "touba.resources.json") as file:
            config = file["resources"]["memory:wiki/Pages"]["config"]
            config["endpoint_url"] = wiki.stdout.readline().strip()
        yield shell


def main() -> None:
    prepare()
    with running_wiki() as shell:
        shell.show(CONTRIBUTE, title="Releases", lines=["Tag on Tuesdays", "Never on Fridays"])
        shell.show(f"{CONSULT} --trace-out trace.json", title="Releases")
        shell.show("touba inspect trace.json")
        print("# Without the token, the call is refused before its handler starts.")
        tokenless = Shell(shell.folder, {"WIKI_TOKEN": ""})
        tokenless.show(CONSULT, refused_as="ResourceBindingSecretMissing", title="Releases")


if __name__ == "__main__":
    main()
