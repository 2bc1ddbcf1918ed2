"""How a run ended."""

from pathlib import Path
from typing import Any

import orjson

from touba.api.program import StrPath
from touba.diagnostics import ToubaError
from touba.documents.files import write_atomically
from touba.runtime.requests import RunOutcome, Status, pending_json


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
        self.pending = [pending_json(it) for it in outcome.pending]
        self.error = None
        if failure := outcome.failure:
            self.error = ToubaError(failure.code, failure.message, help=failure.help)

    @property
    def trace(self) -> dict[str, Any]:
        """The `touba-trace-v1` document."""
        document: dict[str, Any] = orjson.loads(b"".join(self._trace.chunks()))
        return document

    def save_trace(self, path: StrPath) -> None:
        write_atomically(Path(path), self._trace.chunks())

    def __repr__(self) -> str:
        return f"<touba.Result {self.run_id} {self.status}: {self.reason}>"
