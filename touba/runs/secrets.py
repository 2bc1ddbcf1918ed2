"""Keeping the host's secrets out of stored runs and traces."""

from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from touba.diagnostics import ToubaError
from touba.dispatch.effects import Resolution, to_json
from touba.documents.leaks import holds_any
from touba.guard.decisions import Decision
from touba.runtime.requests import RunRequest

Secrets = Sequence[str]

# Their values are AIR's own words and the program's names, which a short secret may well equal.
_NOT_FREE_TEXT = frozenset(
    "air_schema_version module kind type gives span file name ref target access operator".split()  # noqa: SIM905
)


def refuse_secrets(value: Any, secrets: Secrets, what: str) -> None:
    if holds_any(value, secrets):
        help = "Leave it out. A tool gets a secret by its handle."
        message = f"{what} holds a secret, which would be stored or traced"
        raise ToubaError("SecretValueInState", message, help=help)


def screen_names(request: RunRequest, secrets: Secrets) -> None:
    """What every trace holds, whether or not the run is stored."""
    if secrets:
        refuse_secrets(request.run_id, secrets, "the run id")
        refuse_secrets(request.initiator, secrets, "the initiator's name")
        refuse_secrets(request.principal, secrets, "the principal")


def screen_request(request: RunRequest, secrets: Secrets) -> None:
    screen_names(request, secrets)
    try:
        given = to_json([request.trigger, *request.decisions.values()])
    except TypeError:
        raise ToubaError("ArgumentsInvalid", "the agent decisions are not JSON") from None
    if secrets:
        refuse_secrets([*request.inputs.values()], secrets, "an input")
        trigger, *decisions = orjson.loads(given)
        refuse_secrets(trigger and [*trigger.values()], secrets, "the event")
        refuse_secrets([[*it.values()] for it in decisions], secrets, "an agent decision")


def screen_program(air: bytes, secrets: Secrets) -> None:
    if present := [it for it in secrets if _as_json(it) in air]:
        refuse_secrets([*_free_texts(orjson.loads(air))], present, "a text in the program")


def screen_decision(decision: Decision, secrets: Secrets) -> None:
    what = "the answer" if decision.decision == "answered" else "the decision"
    refuse_secrets([decision.text, decision.subject_ref, *decision.roles], secrets, what)


def screen_resolution(resolution: Resolution, secrets: Secrets) -> None:
    refuse_secrets([resolution.value, resolution.subject_ref], secrets, "the resolution")


def _as_json(secret: str) -> bytes:
    return orjson.dumps(secret.encode(errors="replace").decode())[1:-1]


def _free_texts(air: Any) -> Iterator[str]:
    pending = [air]
    while pending:
        node = pending.pop()
        if isinstance(node, str):
            yield node
        elif isinstance(node, list):
            pending += node
        elif isinstance(node, dict):
            pending += (
                it for key, it in node.items() if not (key in _NOT_FREE_TEXT and type(it) is str)
            )
