"""Moving the runs of a state file: what is queued, decided, past a deadline or interrupted."""

import asyncio
from collections import OrderedDict

from attrs import define

from touba.air.check import Checked
from touba.diagnostics import ToubaError
from touba.diagnostics.catalogue import CATALOGUE
from touba.runs.records import Submitted
from touba.runs.service import SHUTDOWN, RunService
from touba.runs.sqlite.local import LocalRuns
from touba.runtime.outcome import RunOutcome
from touba.runtime.requests import RunRequest
from touba.server.chores import growing_pause, keep_notifying, keep_polling, keep_schedule
from touba.server.faults import log_fault
from touba.server.notices import Notifier
from touba.server.progress import Progress
from touba.server.reports import Reports
from touba.server.runner import POLL_SECONDS, Schedules, queue_full
from touba.server.settings import GRACE_SECONDS, Bounds
from touba.trace.events import Event

_LONGEST_PAUSE_SECONDS = 30.0
# Another process has deleted the run, or is driving it.
_NOT_OURS = ("RunNotFound", "RunErased", "RunBusy")


@define
class _Turns:
    """What has become of one run since it entered the queue."""

    was_woken: bool
    """It may then be a session, or another module's run, which this server cannot move."""
    attempts: int = 1
    must_retry: bool = False
    pauses: int = 0
    has_logged: bool = False
    progress: Progress | None = None


class RunQueue:
    """The state file is the queue. This keeps only its order, and rebuilds that after a kill."""

    def __init__(
        self,
        runs: LocalRuns,
        checked: Checked,
        bounds: Bounds,
        reports: Reports,
        notifier: Notifier | None,
    ) -> None:
        self.service: RunService = runs
        self._runs = runs
        self._checked = checked
        self._bounds = bounds
        self._reports = reports
        self._notifier = notifier
        self._open: dict[str, _Turns] = {}
        """Every run that is waiting for its turn, running, or pausing before another try."""
        self._waiting: OrderedDict[str, None] = OrderedDict()
        self._running: set[asyncio.Task[None]] = set()
        self._submitting = 0
        self._chores: list[asyncio.Task[None]] = []
        self._is_stopping = False

    async def start(self, schedules: Schedules) -> None:
        await self._runs.state.read(lambda _: None)  # So that an unusable file is refused now.
        await self._enter_resumable()
        chores = [keep_polling("Looking for runs", self._enter_resumable)]
        chores += (keep_schedule(self, *it) for it in schedules)
        if self._notifier:
            chores.append(keep_notifying(self._runs, self._notifier))
        self._chores = [asyncio.create_task(it) for it in chores]

    async def accept(self, request: RunRequest) -> Submitted:
        is_full = len(self._open) + self._submitting >= self._bounds.max_queued
        if is_full and not await self._is_stored(request.run_id):
            raise queue_full()
        self._submitting += 1
        try:
            submitted = await self._runs.submit(self._checked, request)
        finally:
            self._submitting -= 1
        if submitted.is_new:
            self._enter(request.run_id)
        elif (turns := self._open.get(request.run_id)) and turns.must_retry:
            return submitted._replace(state="queued")
        return submitted

    def wake(self, run_id: str) -> None:
        self._enter(run_id, was_woken=True)

    def progress(self, run_id: str) -> Progress | None:
        turns = self._open.get(run_id)
        return turns.progress if turns else None

    async def outcome(self, run_id: str) -> RunOutcome | None:
        return None if run_id in self._open else await self._runs.outcome(run_id)

    async def stop(self, *, after_queue: bool) -> None:
        while after_queue and (self._waiting or self._running or self._will_retry()):
            await asyncio.sleep(POLL_SECONDS / 5)
        self._is_stopping = True
        for chore in self._chores:
            chore.cancel()
        if self._running:
            await asyncio.wait(self._running, timeout=GRACE_SECONDS)
        for task in self._running:
            task.cancel(SHUTDOWN)
        await asyncio.gather(*self._chores, *self._running, return_exceptions=True)

    def _will_retry(self) -> bool:
        return any(it.must_retry for it in self._open.values())

    async def _is_stored(self, run_id: str) -> bool:
        try:
            await self._runs.summary(run_id)
        except ToubaError:
            return False
        return True

    async def _enter_resumable(self) -> None:
        """Behind a long queue, they would only be found again and again."""
        if len(self._waiting) < self._bounds.max_running:
            for run_id in await self._runs.resumable(self._bounds.max_queued, self._open):
                self._enter(run_id)

    def _enter(self, run_id: str, *, was_woken: bool = False) -> None:
        if run_id not in self._open:
            self._open[run_id] = _Turns(was_woken)
            self._line_up(run_id, is_urgent=was_woken)

    def _line_up(self, run_id: str, *, is_urgent: bool = False) -> None:
        self._waiting[run_id] = None
        self._waiting.move_to_end(run_id, last=not is_urgent)
        self._start_next()

    def _start_next(self, ended: asyncio.Task[None] | None = None) -> None:
        if ended:
            self._running.discard(ended)
        if (
            self._waiting
            and len(self._running) < self._bounds.max_running
            and not self._is_stopping
        ):
            run_id, _ = self._waiting.popitem(last=False)
            task = asyncio.create_task(self._take_turn(run_id))
            self._running.add(task)
            task.add_done_callback(self._start_next)

    async def _take_turn(self, run_id: str) -> None:
        turns = self._open[run_id]
        turns.progress = progress = Progress()
        try:
            needs_another = await self._drive(run_id, turns, progress)
        except Exception as error:
            # A run that is still resumable, as when a secret is missing, is tried for ever.
            # One that was woken is let go, and is found again if it is this server's to resume.
            is_ours = not turns.was_woken and getattr(error, "code", "") not in _NOT_OURS
            needs_another = is_ours and not turns.must_retry
            if needs_another and not turns.has_logged:
                turns.has_logged = True
                log_fault(f"Run {run_id} will be tried again, since its turn", error)
        finally:
            turns.progress = None
            progress.announce()
        if needs_another:
            pause = growing_pause(turns.pauses, _LONGEST_PAUSE_SECONDS)
            asyncio.get_running_loop().call_later(pause, self._line_up, run_id)
            turns.pauses += 1
        else:
            del self._open[run_id]

    async def _drive(self, run_id: str, turns: _Turns, progress: Progress) -> bool:
        """Whether the run needs another turn."""
        export = self._reports.listener(run_id)

        def listen(event: Event, is_replayed: bool) -> None:
            progress.add(event)
            if export:
                export(event, is_replayed)

        outcome = await self._runs.resume(
            run_id, None, listen, retry=turns.must_retry, before_settling=self._reports.ending
        )
        turns.must_retry = False
        if outcome.status != "failure":
            return False
        state = (await self._runs.summary(run_id)).state
        if state == "interrupted":
            # The failure's own message is left out, since it may hold a customer's data.
            raise ToubaError(outcome.reason, "the run could not go on, and is kept as it was")
        entry = CATALOGUE.get(outcome.reason)
        may_pass = state == "failure" and entry and entry.family in ("handler", "provider")
        if may_pass and turns.attempts < self._bounds.max_attempts:
            turns.attempts += 1
            turns.must_retry = True
        return turns.must_retry
