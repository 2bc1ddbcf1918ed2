"""From an event of a trigger to the request for its run."""

from collections.abc import Callable
from hashlib import sha256
from typing import Any

import orjson
from attrs import evolve

from touba.air.check import Checked
from touba.air.definitions import Strategy
from touba.air.evaluate import Evaluator
from touba.air.principals import needed_keys
from touba.air.refs import Ref, name_of
from touba.diagnostics import ToubaError
from touba.dispatch.limits import Limits
from touba.host.files import HostFiles
from touba.host.triggers import BoundTrigger, FieldPath, is_enabled, source_kind
from touba.runtime.requests import RunRequest, Triggered, run_request
from touba.trace.events import iso_time

PAYLOAD_INVALID = "TriggerPayloadInvalid"


def event_digest(trigger: Ref, event_id: str) -> str:
    return sha256(orjson.dumps([trigger, event_id])).hexdigest()


class Events:
    """Of one trigger. An event's run id follows from its own, so a repeat finds the same run."""

    def __init__(
        self, bound: BoundTrigger, checked: Checked, host: Callable[[], HostFiles]
    ) -> None:
        self.bound = bound
        self._host = host
        self._program = checked.program
        strategy = checked.program.definitions[bound.trigger.runs]
        assert isinstance(strategy, Strategy)
        _require_principal(bound, strategy, checked)
        evaluator, types = Evaluator(checked, None), {it.name: it.type for it in strategy.takes}
        self._constants = {
            it.name: evaluator.compile(it.value, types[it.name])({})
            for it in bound.trigger.arguments
        }

    def is_enabled(self) -> bool:
        """In the manifest as it is now, so that a trigger can be stopped without a restart."""
        return is_enabled(self.bound.ref, self._host())

    def scheduled(self, due: float) -> RunRequest:
        return self.request(f"schedule:{iso_time(due)}")

    def request(self, event_id: str, body: bytes = b"", payload: Any = None) -> RunRequest:
        """Only the fields that the trigger reads are kept, and the digest of the `body`."""
        bound = self.bound
        kind = source_kind(bound.trigger)
        inputs = _fields(payload, bound.input_paths) if kind == "request" else {}
        try:
            request = run_request(
                self._program,
                entry=bound.trigger.runs,
                inputs=self._constants | inputs,
                limits=Limits(max_run_ms=bound.timeout_ms),
                run_id=f"event-{event_digest(bound.ref, event_id)[:32]}",
                initiator=bound.ref,
                principal=_fields(payload, bound.principal_paths),
            )
        except ToubaError as error:
            raise ToubaError(PAYLOAD_INVALID, error.message) from None
        limits = bound.max_runs_per_day, bound.timeout_ms
        trigger = Triggered(bound.ref, event_id, kind, sha256(body).hexdigest(), *limits)
        return evolve(request, trigger=trigger)


def _require_principal(bound: BoundTrigger, strategy: Strategy, checked: Checked) -> None:
    for key, tool in needed_keys(strategy, checked.program).items():
        if key not in bound.principal_paths:
            message = f"{bound.ref} names no `{key}`, which its call of {name_of(tool)} needs"
            help = f"Add `for {key} as payload.{key}` to a trigger that takes requests."
            raise ToubaError("PrincipalMissing", message, help=help)


def _fields(payload: Any, paths: dict[str, FieldPath]) -> dict[str, Any]:
    return {name: _field(payload, path) for name, path in paths.items()}


def _field(value: Any, path: FieldPath) -> Any:
    for key in path:
        if not (isinstance(value, dict) and key in value):
            raise ToubaError(PAYLOAD_INVALID, f"the body has no field $.{'.'.join(path)}")
        value = value[key]
    return value
