"""Times label inference as programs grow. Usage: python -m tests.benchmarks.label_inference"""

import sys
import time

from tests.air.programs import compiled
from touba.compiler.labels import flow_diagnostics, routes
from touba.documents.collector import collector_paused

TOOLS = """\
tool Read
    gives Text
    untrusted
tool Pay
    takes account as Text, memo as Text
    gives Text
    protects account
"""
SKILL = """\
skill Step{number}
    takes account as Text, memo as Text
    gives Text
    uses Read
    uses Pay
    uses Step{following}
    do
        Read
            into mail
        if contains(mail, memo)
            give memo
        Pay
            with account as account
            with memo as mail
            into receipt
        Step{following}
            with account as account
            with memo as memo ++ receipt
            into rest
        give rest
"""


def ring_of_skills(lines):
    """Each skill calls the next and the last calls the first, so a label goes all the way round."""
    count = lines // SKILL.count("\n")
    skills = (SKILL.format(number=it, following=(it + 1) % count) for it in range(count))
    return compiled(TOOLS + "".join(skills))


@collector_paused()  # As the compiler does.
def cpu_seconds(search, program):
    start = time.process_time()
    search(program)
    return time.process_time() - start


def main(lines=100_000):
    small, large = ring_of_skills(lines // 10), ring_of_skills(lines)
    for search in (flow_diagnostics, routes):
        few, many = (min(cpu_seconds(search, it) for _ in range(5)) for it in (small, large))
        print(
            f"{search.__name__}: {few * 1000:.0f} ms for {lines // 10:,} lines, "
            f"{many * 1000:.0f} ms for {lines:,}, {many / few:.1f} times"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
