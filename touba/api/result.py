"""How a run ended."""

from typing import Any

import orjson

from touba.api import arguments
from touba.api.arguments import StrPath
from touba.diagnostics import ToubaError
from touba.documents.files import write_atomically
from touba.runs.envelope import pending_of
from touba.runtime.outcome import RunOutcome, Status
from touba.trace.writing import Trace


class Result:
    """A run's outcome. A refusal or a failure is an outcome too: look at `status`."""

    run_id: str
    status: Status
    reason: str
    value: Any
    messages: list[str]
    pending: list[dict[str, Any]]
    error: ToubaError | None

    def __init__(self, outcome: RunOutcome) -> None:
        self._trace = outcome.trace
        self.run_id = outcome.run_id
        self.status = outcome.status
        self.reason = outcome.reason
        # A copy, since values may share parts with the program's constants.
        self.value = orjson.loads(orjson.dumps(outcome.result))
        self.messages = [message["text"] for message in outcome.messages]
        self.pending = pending_of(outcome)
        self.error = None
        if failure := outcome.failure:
            self.error = ToubaError(failure.code, failure.message, help=failure.help)

    @property
    def trace(self) -> dict[str, Any]:
        """The `touba-trace-v1` document."""
        document: dict[str, Any] = orjson.loads(b"".join(self._trace.chunks()))
        return document

    def save_trace(self, path: StrPath, *, seal_key: StrPath | None = None) -> None:
        """With `seal_key`, also add its seal to `seals.log` in the same folder."""
        save_trace(self._trace, path, seal_key)

    def __repr__(self) -> str:
        return f"<touba.Result {self.run_id} {self.status}: {self.reason}>"


def save_trace(trace: Trace, path: StrPath, seal_key: StrPath | None) -> None:
    file = arguments.path("path", path)
    if seal_key is None:
        write_atomically(file, trace.chunks())
    else:
        from touba.trace.seal import Sealer

        Sealer(arguments.path("seal_key", seal_key)).write(file, trace.chunks())
