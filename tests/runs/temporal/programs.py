"""Programs and handlers that the Temporal tests share."""

from tests.project import DESK

GATED = """
strategy Main
    gives Text
    uses Fetch
    uses Save
    memory Ledger read
    memory Ledger write
    do
        Fetch
            with key as "k"
            into note
        human.approve
            with context as note
            with role as "editor"
            into approval
        Save
            with entry as note
            into receipt
        give receipt
"""

READ_THEN_WRITE = """
strategy Main
    takes key as Text
    gives Text
    uses Fetch
    uses Save
    memory Ledger read
    memory Ledger write
    do
        Fetch
            with key as key
            into note
        Save
            with entry as note
            into receipt
        give receipt
"""

FAN = """
strategy Main
    takes keys as List of Text
    gives List of Text
    uses {tool}
    memory Ledger {mode}
    do
        parallel {tool}
            each item in keys
            with {parameter} as item
            max_concurrency 200
            max_items 10000
            into results
        give results
"""
FAN_OF_READS = FAN.format(tool="Fetch", mode="read", parameter="key")
FAN_OF_WRITES = FAN.format(tool="Save", mode="write", parameter="entry")

COUNTING = """
function Same
    takes number as Int
    gives Int
    do
        give number

strategy Main
    takes numbers as List of Int
    gives Int
    do
        for outer in numbers
            for inner in numbers
                Same
                    with number as inner
                    into same
        give length(numbers)
"""

# The first call says which process it is in, and never ends.
HANG_ONCE = """
import os
with open("effects.txt", "a") as effects:
    print(context.effect and context.effect["effect_id"], file=effects)
if not os.path.exists("hanging.pid"):
    pathlib.Path("hanging.new").write_text(str(os.getpid()))
    os.rename("hanging.new", "hanging.pid")
    await asyncio.sleep(600)
if context.effect:
    return ToolResult(value, effect_receipt=context.create_effect_receipt(outcome="applied"))
return value
"""


def desk(project, strategy, fetch="return value", save="return value"):
    """Gives the bindings of Fetch and Save."""
    project.source(DESK, strategy)
    bindings = project.bind("Fetch", "read", body=fetch), project.bind("Save", "write", body=save)
    for binding in bindings:
        binding.update(timeout_ms=600_000, max_payload_bytes=2**23)
    return bindings
