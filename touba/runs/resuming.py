"""What must hold before a stored run goes on."""

from collections.abc import Iterator

from attrs import asdict, evolve

from touba.air.definitions import Memory, Program
from touba.air.refs import module_of, name_of
from touba.diagnostics import ToubaError
from touba.dispatch.limits import DEFAULTS, MAX_WHILE_ITERATIONS, Limits, lowest
from touba.runs.errors import run_conflict
from touba.runtime.requests import RunRequest


def no_higher(old: Limits, new: Limits | None) -> Limits:
    """A limit that was left to its default cannot be raised either."""
    if new is None:
        return old
    defaults = DEFAULTS | {"max_loop_iterations": MAX_WHILE_ITERATIONS}
    raised = {
        name: None
        for name, value in asdict(new).items()
        if value is not None and getattr(old, name) is None and value >= defaults.get(name, 2**53)
    }
    return lowest(old, evolve(new, **raised))


def require_same_request(stored: RunRequest, asked: RunRequest) -> None:
    for difference in _differences(stored, asked):
        raise run_conflict(stored.run_id, difference)


def require_compatible(run_id: str, stored: Program, deployed: Program) -> None:
    """An old program would bypass a partition or a label that today's relies on."""
    if stored.module != deployed.module:
        message = f"run `{run_id}` belongs to module {module_of(stored.module)}"
        help = "Resume it with a Runtime of that module, or with `touba resume`."
        raise ToubaError("RunConflict", message, help=help)
    for ref, old in stored.definitions.items():
        new = deployed.definitions.get(ref)
        if not (isinstance(old, Memory) and isinstance(new, Memory)):
            continue
        if (old.per, old.untrusted) != (new.per, new.untrusted):
            changed = "`per`" if old.per != new.per else "`untrusted`"
            message = f"memory {name_of(ref)} has changed in {changed} since run `{run_id}` began"
            help = "Delete the run, and start the work again under today's program."
            raise ToubaError("RunConflict", message, help=help)


def _differences(stored: RunRequest, asked: RunRequest) -> Iterator[str]:
    if stored.trigger and asked.trigger:
        # A deploy may change what a trigger makes of an event, which is still the same event.
        if stored.trigger.payload_sha256 != asked.trigger.payload_sha256:
            yield "another event"
        return
    if asked.principal != stored.principal:
        yield "another principal"
    if asked.entry_ref != stored.entry_ref:
        yield "another entry"
    if asked.inputs != stored.inputs:
        yield "other inputs"
    if asked.decisions and asked.decisions != stored.decisions:
        yield "other agent decisions"
