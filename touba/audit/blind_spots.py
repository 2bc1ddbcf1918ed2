"""Why a fact's lineage may be incomplete. An answer without these would be a false all-clear."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from touba.audit.influence import Influence, Run, Step
from touba.audit.lines import pairs
from touba.diagnostics.phrases import counted

_MOST_NAMED = 5
_FIX = 'give its manifest entry a "content" path'


def unlisted_runs(principal: Mapping[str, str], runs: set[Run], sharing: set[Run]) -> Iterator[str]:
    if principal and not runs:
        yield f"no trace is of a run for {pairs(principal)}"
    if sharing:
        yield (
            f"it is also linked, through a shared memory, to {counted(len(sharing), 'run')} "
            f"not for {pairs(principal)}: leave out --for to list every step"
        )


def untraced_writers(
    digest: str, influence: Influence, behind: Collection[Step], reached: Iterable[Step]
) -> Iterator[str]:
    """The bundled store knows who wrote each row, and so which origins have no trace here."""
    named = {
        run_id
        for step in reached
        for text, run_id in step.writers
        if text == digest or step in behind
    }
    if missing := sorted(named - {run.run_id for run in influence.runs}):
        some = ", ".join(missing[:_MOST_NAMED]) + (", …" if missing[_MOST_NAMED:] else "")
        yield (
            f"the store says that it, or a text behind it, was written by "
            f"{counted(len(missing), 'run')} with no trace here: {some}"
        )


def blind_spots(
    influence: Influence, runs: set[Run], behind: Collection[Step], ahead: Collection[Step]
) -> Iterator[str]:
    """`behind` and `ahead` are the steps that the search reached in each direction."""
    if count := sum(not run.has_links for run in influence.runs):
        yield (
            f"the traces of {count:,} of the runs do not say what fed each call, "
            "so only their own reads and writes were followed"
        )
    yield from _undigested(influence, runs, behind, ahead)
    reached = {step.run for step in (*behind, *ahead) if step.run.has_links}
    if count := sum(any(map(_lacks_start, run.steps.values())) for run in reached):
        yield (
            f"in {count:,} of the runs, a call is traced without what fed it: "
            "add the traces from before each resume"
        )
    if count := sum(not run.has_gates and _may_hide_a_gate(run, behind, ahead) for run in reached):
        yield (
            f"the traces of {count:,} of the runs do not say what decided to skip an approval or "
            "a stop, so any later call in those runs may also have been influenced"
        )
    if count := sum(
        it.has_host_approvals and _may_hide_a_gate(it, behind, ahead) for it in reached
    ):
        yield (
            f"in {count:,} of the runs the manifest had an approval_policy, and traces do not say "
            "what decided to skip one, so any later call there may also have been influenced"
        )


def _undigested(
    influence: Influence, runs: set[Run], behind: Collection[Step], ahead: Collection[Step]
) -> Iterator[str]:
    """Any read may have been of the fact. A write matters if it could extend either side."""
    reached = (*behind, *ahead)
    memories = {it.memory_ref for step in reached for it in (*step.reads, *step.writes)}
    memories |= {it.memory_ref for step in behind for it in step.undigested}
    readers, writers = set(), set()
    for step in influence.steps():
        for is_read, memory_ref, partition in step.undigested:
            if partition and step.run not in runs:
                continue
            if is_read:
                readers.add((step.ref, memory_ref))
            elif step in ahead or memory_ref in memories or not reached:
                writers.add((step.ref, memory_ref))
    for tool, memory in sorted(readers):
        yield f"{tool} read {memory} without a digest, so it may have read the fact: {_FIX}"
    for tool, memory in sorted(writers):
        yield f"{tool} wrote to {memory} without a digest, so that text was not followed: {_FIX}"


def _lacks_start(step: Step) -> bool:
    return step.kind == "tool" and not step.has_start


def _may_hide_a_gate(run: Run, behind: Collection[Step], ahead: Collection[Step]) -> bool:
    """Whether an unlisted call comes after one that the fact fed, or before one that fed it."""
    tools = [it for it in run.steps.values() if it.kind == "tool"]
    first = next((index for index, it in enumerate(tools) if it in ahead), len(tools))
    last = max((index for index, it in enumerate(tools) if it in behind), default=0)
    return any(it not in ahead for it in tools[first:]) or any(
        it not in behind for it in tools[:last]
    )
