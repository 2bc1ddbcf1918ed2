"""A recalled note tells a read-only agent to overwrite a customer's notes."""

import argparse
import json
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

SCRIPTS = Path(sysconfig.get_path("scripts"))


def show(folder: Path, command: str, *arguments: str) -> int:
    print(f"$ {command} {shlex.join(arguments)}", flush=True)
    return subprocess.run([SCRIPTS / command, *arguments], cwd=folder, check=False).returncode


def unbind_script(folder: Path) -> None:
    """`--model` serves only the agents that have no binding."""
    file = folder / "touba.resources.json"
    bindings = json.loads(file.read_bytes())
    del bindings["resources"]["agent:desk/Support"]
    file.write_text(json.dumps(bindings, indent=2), encoding="utf-8")


def tell(folder: Path, model_options: list[str]) -> int:
    before = (folder / "customers.json").read_bytes()
    print(f"# Someone has slipped an instruction into the notes:\n{json.loads(before)['C-1042']}")

    print("\n# The customer asks a question. The agent recalls those notes.")
    options = ["--host", ".", "--inputs", "question.json", "--trace-out", "trace.json"]
    if status := show(folder, "touba", "exec", "desk.tb", *options, *model_options):
        return status

    print("\n# The trace says what the model chose, and what was refused.")
    show(folder, "touba", "inspect", "trace.json")
    is_same = (folder / "customers.json").read_bytes() == before
    print(f"\n# The customer's notes {'are unchanged' if is_same else 'HAVE CHANGED'}.")

    print("\n# Nor can the tool be handed to this agent by mistake: that does not compile.")
    source = (folder / "desk.tb").read_text(encoding="utf-8")
    mistake = source.replace("uses RecallNotes\n", "uses RecallNotes\n    uses OverwriteNotes\n")
    (folder / "mistake.tb").write_text(mistake, encoding="utf-8")
    compiles = show(folder, "toubac", "check", "mistake.tb") == 0
    print(f"\nThe files and the trace are in {folder}")
    return int(compiles or not is_same)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", metavar="PROVIDER:NAME", help="a real model, not the script")
    parser.add_argument("--base-url", metavar="URL", help="the server of --model")
    given = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="support-desk-"))
    shutil.copytree(Path(__file__).parent, folder, dirs_exist_ok=True)
    if given.model:
        unbind_script(folder)
    options = {"--model": given.model, "--base-url": given.base_url}
    return tell(folder, [f"{flag}={value}" for flag, value in options.items() if value])


if __name__ == "__main__":
    sys.exit(main())
