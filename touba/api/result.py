"""How a run ended."""

from pathlib import Path
from typing import Any

import orjson

from touba.api.program import StrPath
from touba.diagnostics import ToubaError
from touba.documents.files import write_atomically
from touba.runtime.requests import Outcome, Status, pending_json


class Result:
    """A run's outcome. A refusal or a failure is an outcome too: look at `status`."""

    def __init__(self, outcome: Outcome) -> None:
        self._trace = outcome.trace
        self.run_id: str = outcome.run_id
        self.status: Status = outcome.status
        self.reason: str = outcome.reason
        # A copy, since values may share parts with the program's constants.
        self.value: Any = orjson.loads(orjson.dumps(outcome.result))
        self.messages: list[str] = [message["text"] for message in outcome.messages]
        self.pending: list[dict[str, Any]] = [pending_json(it) for it in outcome.pending]
        self.error: ToubaError | None = None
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
