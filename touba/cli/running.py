"""What `exec` and `resume` share: driving a run through its prompts, and reporting its end."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

import typer

from touba.cli.backend import BackendOptions, Connection, connected, exit_status
from touba.cli.driving import Step, drive
from touba.cli.reporting import Reporter
from touba.diagnostics import ToubaError, printable
from touba.dispatch.effects import PersonRequest
from touba.documents.leaks import holds_any
from touba.runs.decisions import answered
from touba.runs.records import RunDetails
from touba.runs.service import RunService
from touba.runs.setup import Setup
from touba.runtime.outcome import RunOutcome
from touba.runtime.requests import new_run_id
from touba.trace.sink import Listener

_STAGE_OF_CODE = {
    "InvalidToolBindingManifest": "manifest",
    "HandlerConfigurationInvalid": "manifest",
    "BudgetExceeded": "manifest",
    "InvalidSecretsFile": "secrets",
    "SecretValueInState": "inputs",
    **dict.fromkeys(("RunNotFound", "RunConflict", "RunBusy", "JournalInvalid"), "state"),
    **dict.fromkeys(("StateInvalid", "StateUnavailable", "StateVersionUnsupported"), "state"),
}
_RECOVERABLE = ("cancelled", "in_doubt", "interrupted", "refused")


class RunCommand(NamedTuple):
    place: BackendOptions
    setup: Setup
    reporter: Reporter
    run_id: str
    timeout_ms: int | None
    otel: bool
    given_answer: Callable[[PersonRequest], str | None] = lambda request: None

    def run(self, step: Step) -> typer.Exit:
        # Collecting Touba's own modules at exit would take a fifth of a short run's time.
        gc.freeze()
        return self.finish(*self.drive(step))

    def finish(self, outcome: RunOutcome, stored: RunDetails | None) -> typer.Exit:
        status = self.reporter.finish(outcome)
        self._say_what_next(outcome, stored)
        return status

    def drive(self, step: Step) -> tuple[RunOutcome, RunDetails | None]:
        """Through its prompts. With the outcome comes the stored run, if it may need advice."""
        with ExitStack() as exporting:
            new_listener = self._telemetry(exporting) if self.otel else lambda: None
            while True:
                # Each turn reads the host's files anew, since they may change during a prompt.
                with (
                    admitting(self.reporter, self.run_id, "resources"),
                    connected(self.place, self.setup, self.reporter.private) as connection,
                ):
                    outcome = drive(connection, step, new_listener(), self.timeout_ms)
                    self.reporter.run_began = True
                    if not (outcome.pending and self._settle_requests(connection, outcome)):
                        return outcome, _stored(connection, outcome)
                step = self._resume

    def _telemetry(self, stack: ExitStack) -> Callable[[], Listener | None]:
        from touba.integrations.opentelemetry import exporting
        from touba.runs.listening import EventRelay

        on_event, relay = stack.enter_context(exporting()), EventRelay()
        stack.callback(relay.close)
        return lambda: relay.listener(self.run_id, (on_event,))

    def _settle_requests(self, connection: Connection, outcome: RunOutcome) -> bool:
        """True if any is settled now, so that the run can move."""
        from touba.cli import waiting

        texts = {it.request_id: self.given_answer(it) for it in outcome.pending}
        answers = {request_id: text for request_id, text in texts.items() if text is not None}
        for request_id, text in answers.items():
            decision = answered(text, None, time.time())
            connection.wait(connection.service.decide(self.run_id, request_id, decision))
        if answers or not waiting.is_attended():
            return bool(answers)
        self.reporter.show_so_far(outcome)
        return waiting.prompt(connection, self.run_id, outcome.pending)

    def _say_what_next(self, outcome: RunOutcome, stored: RunDetails | None) -> None:
        if outcome.pending or stored:
            from touba.cli import waiting

            if stored is None:
                waiting.say_how_to_go_on(self.place, outcome)
            elif stored.summary.state in _RECOVERABLE:
                waiting.say_how_to_recover(self.place, stored)
            else:
                waiting.say_how_to_retry(self.place, outcome)

    async def _resume(self, service: RunService, listener: Listener | None) -> RunOutcome:
        return await service.resume(self.run_id, None, listener)


@contextmanager
def admitting(reporter: Reporter, run_id: str, stage: str) -> Iterator[None]:
    """Reports a fault that keeps the run from starting, and exits."""
    try:
        yield
    except ToubaError as error:
        status = 2 if stage == "air" else exit_status(error)
        is_secret = error.code == "SecretValueInState" or holds_any(run_id, reporter.secrets())
        shown_id = new_run_id() if is_secret else printable(run_id)
        stage = _STAGE_OF_CODE.get(error.code, stage)
        raise reporter.refuse(shown_id, stage, error, status) from None


def _stored(connection: Connection, outcome: RunOutcome) -> RunDetails | None:
    """The run, if it is stored and has neither succeeded nor paused."""
    if outcome.status != "success" and not outcome.pending:
        with suppress(ToubaError):
            return connection.wait(connection.service.show(outcome.run_id))
    return None
