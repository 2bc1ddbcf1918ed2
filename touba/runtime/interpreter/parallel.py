"""`parallel`: one call for each item, a few at a time, all or nothing."""

import asyncio
from collections.abc import Callable

from touba.air.statements import Parallel
from touba.air.values import MAX_VALUE_BYTES
from touba.diagnostics.faults import Failure, Fault, source_of
from touba.dispatch.branch import Group
from touba.dispatch.effects import PersonRequest, from_json
from touba.dispatch.faults import Halted, Paused, ReplayRefused, Stopped
from touba.dispatch.limits import MAX_OPEN_BRANCHES
from touba.runtime.interpreter.calls import admit, call, failed
from touba.runtime.interpreter.frames import BranchState, Frame
from touba.runtime.interpreter.known import KnownValues
from touba.runtime.interpreter.sites import Site
from touba.runtime.interpreter.sources import NOTHING, Arguments, Sources, TrackedValue, calls_in
from touba.runtime.interpreter.typed import within_limits

_WORKERS_AT_A_TIME = 128


async def run_parallel(
    frame: Frame,
    site: Site,
    statement: Parallel,
    position: str,
    items: TrackedValue,
    arguments: Callable[[Frame], Arguments],
) -> TrackedValue:
    own = {"call_id": position}
    opening = {
        **site.payloads(frame.agent_ref).about,
        "item_count": len(items.value),
        "max_concurrency": statement.max_concurrency,
        "source": source_of(site.span),
    }
    frame.emit("parallel_started", opening, frame.opening(position, [items.sources]))
    status = "stopped"
    frame.run.open_branches += len(items.value)
    try:
        admit(frame, site, position)
        if frame.run.code.has_gate(site.target.ref):
            frame.pass_gate(items.sources)
        _check_size(frame, statement, position, len(items.value))
        calls = _arguments_by_item(frame, statement, items, arguments)
        given = await _Branches(frame, site, position, calls, items).run(statement.max_concurrency)
        status = "success"
        return given
    except Fault as fault:
        status = "failure"
        failed(frame, site, fault, own)
        raise
    finally:
        frame.run.open_branches -= len(items.value)
        frame.emit("parallel_completed", {"status": status}, own)


def _check_size(frame: Frame, statement: Parallel, position: str, count: int) -> None:
    if count > statement.max_items:
        message = f"the list has more than the {statement.max_items} items that `max_items` allows"
        raise Fault("ParallelItemLimitExceeded", message, help="Raise `max_items`, or pass fewer.")
    # Nested groups multiply. Which of them is refused is a matter of timing, so it is recorded.
    journal = frame.branch.journal
    is_crowded = frame.run.open_branches > MAX_OPEN_BRANCHES
    if journal.fact("refusal", position) or (
        is_crowded and count and not journal.has("branch", f"{position}.0")
    ):
        journal.note("refusal", position, "ParallelItemLimitExceeded")
        message = f"the run would have more than {MAX_OPEN_BRANCHES:,} branches open"
        help = "Work in batches, or lower `max_concurrency` in the enclosing `parallel`."
        raise Fault("ParallelItemLimitExceeded", message, help=help)


def _arguments_by_item(
    frame: Frame, statement: Parallel, items: TrackedValue, arguments: Callable[[Frame], Arguments]
) -> list[Arguments]:
    """All of them first, so that a bad one stops the group before any branch starts."""
    calls = []
    for item in items.value:
        frame.bind(statement.item, TrackedValue(item, items.sources))
        calls.append(arguments(frame))
    frame.values.pop(statement.item, None)
    return calls


class _Branches:
    def __init__(
        self, frame: Frame, site: Site, position: str, calls: list[Arguments], items: TrackedValue
    ) -> None:
        self._frame = frame
        self._site = site
        self._position = position
        self._waiting = enumerate(calls)
        self._count = len(calls)
        self._item_sources = items.sources
        self._control = frame.joined(frame.control | items.sources)
        self._recorded = _recorded_ending(frame, position)
        self._group = Group(frame.branch.group, _ending_of(self._recorded))
        self._finished: dict[int, tuple[TrackedValue, BranchState]] = {}
        self._pending: dict[int, list[PersonRequest]] = {}
        self._in_doubt: Fault | None = None
        self._result_bytes = 0
        self._began_at = frame.branch.now
        self._is_replaying = frame.branch.is_replaying
        self._may_have_acted = False
        self._journal_keys: list[str] = []

    async def run(self, concurrency: int) -> TrackedValue:
        # A list, not a TaskGroup, which would cancel in an order that a replay cannot repeat.
        workers: list[asyncio.Task[None]] = []
        try:
            for started in range(min(concurrency, self._count)):
                if started and not started % _WORKERS_AT_A_TIME:
                    await asyncio.sleep(0)  # Quick calls need few workers, and a replay one.
                    if len(self._finished) == self._count:
                        break
                workers.append(asyncio.create_task(self._work()))
            await asyncio.gather(*workers)
        except BaseException:
            for worker in workers:
                if not worker.cancelling():  # A second cancellation would cut short its clean-up.
                    worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
            raise
        return self._join()

    async def _work(self) -> None:
        frame, journal = self._frame, self._frame.branch.journal
        gate = frame.branch.gate
        for index, arguments in self._waiting:
            position = f"{self._position}.{index}"
            branch = self._new_branch(position, gate)
            if branch.is_halted() and not journal.has("branch", position):
                return
            branch.reach(journal.moment("branch", position))
            inner = frame.for_branch(branch, self._position, self._control)
            try:
                given = await call(inner, self._site, position, arguments)
                self._keep(index, given, branch)
            except Paused as paused:
                self._pending[index] = paused.requests
                return  # A branch that waits for a person keeps its place.
            except Halted:
                pass
            except (Fault, Stopped) as ending:
                self._end(ending)
            finally:
                frame.branch.reach(branch.now)
            gate = branch.gate  # A queued branch starts only if this one let the run go on.

    def _new_branch(self, position: str, gate: Sources) -> BranchState:
        outer = self._frame.branch
        # Each gets an equal share of the index, so that what fits does not depend on timing.
        known = outer.known and KnownValues(outer.known, outer.known.room // self._count)
        return BranchState(
            outer.journal, position, self._began_at, self._is_replaying, self._group, gate, known
        )

    def _keep(self, index: int, given: TrackedValue, branch: BranchState) -> None:
        self._result_bytes += within_limits(given.value, self._site.span)
        if self._result_bytes > 4 * MAX_VALUE_BYTES:
            raise Fault("ValueSizeLimitExceeded", "the results of `parallel` are too large")
        self._finished[index] = given, branch

    def _end(self, ending: Fault | Stopped) -> None:
        record = ending.reason if isinstance(ending, Stopped) else ending.as_failure()
        if record == self._recorded:
            self._group.ending, self._recorded = ending, None  # The same, with all its details.
        self._may_have_acted |= ending.may_have_acted
        if isinstance(ending, Fault):
            self._journal_keys += ending.journal_keys
        if isinstance(ending, ReplayRefused):
            self._group.ending = self._group.ending or ending
        if isinstance(ending, Fault) and ending.written != "nothing":
            if self._in_doubt is None or ending.written == "unknown":
                self._in_doubt = ending
            if ending.written == "unknown":
                # Not recorded: once the doubt is settled, a resumed group goes on.
                self._group.ending = self._group.ending or ending
        if self._group.ending is None:
            self._group.ending = ending
            self._frame.branch.journal.note("ending", self._position, record)

    def _join(self) -> TrackedValue:
        frame, ending = self._frame, self._group.ending
        if isinstance(ending, Fault) and self._in_doubt:
            ending.written = self._in_doubt.written
        if isinstance(ending, Fault) and ending.journal_keys:
            ending.journal_keys = tuple(self._journal_keys)
        if ending:
            ending.may_have_acted |= self._may_have_acted or self._in_doubt is not None
            raise ending
        if frame.branch.is_halted() and len(self._finished) < self._count:
            raise Halted
        if self._pending:
            raise Paused([it for index in sorted(self._pending) for it in self._pending[index]])
        finished = [self._finished[index] for index in range(self._count)]
        frame.branch.messages += (it for _, branch in finished for it in branch.messages)
        frame.pass_gate(NOTHING.union(*(it.gate for _, it in finished)))
        if known := frame.branch.known:
            known.add(text for _, it in finished if it.known for text in it.known.texts)
        frame.branch.is_replaying &= all(it.is_replaying for _, it in finished)
        # As for one call, an enclosing condition influences the results, but does not label them.
        sources = self._item_sources.union(
            calls_in(self._control), *(given.sources for given, _ in finished)
        )
        return TrackedValue([given.value for given, _ in finished], frame.joined(sources))


def _recorded_ending(frame: Frame, position: str) -> Failure | str | None:
    """The failure, or the reason of the stop, that won in an earlier start of this run."""
    record = frame.branch.journal.fact("ending", position)
    return record if record is None or isinstance(record, str) else from_json(Failure, record)


def _ending_of(record: Failure | str | None) -> Fault | Stopped | None:
    if record is None:
        return None
    return Stopped(record) if isinstance(record, str) else Fault.of(record)
