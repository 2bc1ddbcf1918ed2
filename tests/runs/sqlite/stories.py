"""Programs and handlers that several tests share."""

import pytest

import touba

HEADER = """\
gives Text
uses Fetch
uses Save
memory Ledger read
memory Ledger write"""

GATED = """
Fetch
    with key as "k"
    into found
show
    with message as "Looked it up."
human.approve
    with context as found
    {options}
    into approval
    {branches}
Save
    with entry as found
    into saved
give saved
"""
SAVE = 'Save\n    with entry as "k"\n    into saved\ngive saved'
CLERK = """
agent Clerk
    responsibility "Keep the ledger."
    gives Text
    uses Fetch
    uses Save
    memory Ledger read
    memory Ledger write
    callable_by strategy Main
"""

RECEIPT = "return ToolResult(value, effect_receipt=context.create_effect_receipt(outcome={!r}))"
# Logs each effect, and crashes after the write if the file `crash` exists, which it removes.
CRASHES_ONCE = f"""
here = pathlib.Path(__file__).parent
with open(here / "effects.jsonl", "a") as log:
    log.write(json.dumps(context.effect) + "\\n")
if (here / "crash").exists():
    (here / "crash").unlink()
    raise RuntimeError
{RECEIPT.format("applied")} if context.effect else value
"""


def desk(project, body, *, header="", before="", save="return value", fetch="return value"):
    """Returns the binding of Save."""
    project.strategy(body, header=f"{header}\n{HEADER}".strip(), before=before)
    project.bind("Fetch", "read", body=fetch)
    return project.bind("Save", "write", body=save)


def gated(project, *options, branches="", **more):
    lines = "\n    ".join(f"with {option}" for option in options)
    return desk(project, GATED.format(options=lines, branches=branches), **more)


def external(binding, retry_mode):
    binding["effect_contract"] = {"kind": "external_write", "retry_mode": retry_mode}


def tools(project):
    return [call["tool"] for call in project.calls()]


def refusal(action, *arguments, **options):
    with pytest.raises(touba.ToubaError) as caught:
        action(*arguments, **options)
    return caught.value.code


def resume(project, run_id, **options):
    """As a new process would: with the host's files read anew."""
    with project.runtime() as runtime:
        return runtime.resume(run_id, **options)
