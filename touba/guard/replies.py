"""The checks on a handler's reply, before the program may see its value."""

import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import orjson
from attrs import evolve

from touba.air.refs import name_of
from touba.air.values import MAX_VALUE_ITEMS, Mismatch, TooLarge, weigh
from touba.documents.leaks import holds_any, looks_secret
from touba.guard import memory
from touba.guard.authorization import Authorization
from touba.guard.events import GuardEvent
from touba.guard.payload import violation
from touba.guard.provenance import trimmed
from touba.guard.verdicts import Permit, Refusal, rule_failed
from touba.host.handler_specs import McpSpec

WriteStatus = Literal["applied", "not_applied", "unknown"]

MAX_MESSAGE_LENGTH = 4096

# The SDKs report these after the tool's code has run, so a write may have been made.
_CRASH_CODES = ("UnhandledHandlerError", "MemoryMetadataInvalid")
_ERROR_CODE = re.compile(r"[A-Za-z][A-Za-z0-9_.]{0,63}")
_RECEIPT_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_RECEIPT_KEYS = {"effect_id", "request_digest", "outcome", "receipt_ref", "receipt_digest"}
_EFFECT_REPLY_KEYS = {"ok", "value", "error", "memory_metadata", "effect_receipt", "call_id"}
_SANDBOX_HELP = (
    "It runs in a sandbox. If that is the cause: a tool that only reads cannot write its memory, "
    "files need `read_paths` or `write_paths` with their grants, and the network needs `network`."
)


class Accepted(NamedTuple):
    value: Any
    events: Sequence[GuardEvent]


Judgement = tuple[Accepted | Refusal, WriteStatus]
"""The verdict on a reply, and what is known of the call's effect if it can write."""


def judge_reply(permit: Permit, arguments: Any, text: bytes, now: float) -> Judgement:
    try:
        return _judge(permit, arguments, text, now)
    except Exception as error:
        return rule_failed(error), "unknown"


def _judge(permit: Permit, arguments: Any, text: bytes, now: float) -> Judgement:
    authorization = permit.authorization
    try:
        reply = orjson.loads(text)
    except orjson.JSONDecodeError:
        help = "Write one JSON reply to stdout and logs to stderr, or use an SDK."
        return _bad(authorization, "ToolHandlerInvalidJson", "is not JSON", help), "unknown"
    if len(text) > MAX_VALUE_ITEMS:  # A shorter reply cannot hold too many items.
        try:
            weigh(reply)
        except TooLarge as limit:
            problem = f"is too large: {limit}"
            return _bad(
                authorization, "ToolHandlerOutputTooLarge", problem, "Return less."
            ), "unknown"
    ok = reply.get("ok") if type(reply) is dict else None
    if type(ok) is not bool or (ok and "value" not in reply):
        help = 'Reply {"ok": true, "value": ...} or {"ok": false, "error": {"code": "..."}}.'
        return _bad(authorization, "ToolHandlerInvalidResponse", "is no envelope", help), "unknown"
    if authorization.external_write:
        return _judge_effect(permit, arguments, reply, now)
    if not ok:
        refusal = _reported_error(authorization, reply)
        return refusal, "unknown" if _may_have_written(authorization, refusal) else "not_applied"
    verdict = judge_value(authorization, arguments, reply, now)
    return verdict, "applied" if isinstance(verdict, Accepted) else "unknown"


def _may_have_written(authorization: Authorization, refusal: Refusal) -> bool:
    handler = authorization.binding.handler
    if refusal.handler_error_code == "McpToolError" and isinstance(handler, McpSpec):
        return handler.on_error == "unknown"
    return refusal.handler_error_code in _CRASH_CODES


def judge_value(
    authorization: Authorization, arguments: Any, reply: dict[str, Any], now: float
) -> Accepted | Refusal:
    if holds_any(reply["value"], authorization.facts.host.vault.values):
        return _bad(
            authorization, "SecretValueInResult", "holds a secret", "Keep it in the handler."
        )
    entries = []
    if "memory_metadata" in reply:
        if refusal := memory.refuse_metadata(authorization, reply["memory_metadata"]):
            return refusal
        entries = trimmed(reply["memory_metadata"])
    try:
        value = authorization.check_result(reply["value"])
    except Mismatch as mismatch:
        problem = f"has the wrong type: `{mismatch.path or 'value'}` must be {mismatch.expected}"
        return _bad(
            authorization, "ToolOutputSchemaInvalid", problem, "Return what the tool `gives`."
        )
    rules = authorization.binding.payload_constraints.output
    facts = authorization.facts
    if rules and (broken := violation(rules, value, facts.tool.gives, facts.program)):
        help = f'The rule is in the "payload_constraints" of {facts.host.paths.manifest}.'
        return _bad(authorization, "ToolPayloadConstraintViolation", f"is refused: {broken}", help)
    if not entries and not authorization.judges_integrity:
        return Accepted(value, ())
    observed = memory.observe(authorization, arguments, value, entries, now)
    return observed if isinstance(observed, Refusal) else Accepted(value, observed)


def _judge_effect(permit: Permit, arguments: Any, reply: dict[str, Any], now: float) -> Judgement:
    authorization, receipt = permit.authorization, reply.get("effect_receipt")
    if receipt is None and not reply["ok"]:
        return _reported_error(authorization, reply), "unknown"
    if not _is_receipt(receipt, permit.request["effect"]) or reply.keys() - _EFFECT_REPLY_KEYS:
        help = "Return an `effect_receipt` that echoes the request's `effect`, with an `outcome`."
        return _bad(authorization, "EffectReceiptInvalid", "has no valid receipt", help), "unknown"
    match reply["effect_receipt"]["outcome"]:
        case "applied" if reply["ok"]:
            return judge_value(authorization, arguments, reply, now), "applied"
        case "applied":
            return _reported_error(authorization, reply), "applied"
        case "not_applied":
            problem = "says that the write was not applied"
            refusal = _bad(authorization, "EffectNotApplied", problem)
            return evolve(refusal, model_message=_for_model(authorization, reply)), "not_applied"
        case _:
            return outcome_unknown(authorization), "unknown"


def _is_receipt(receipt: Any, effect: dict[str, Any]) -> bool:
    if type(receipt) is not dict or receipt.keys() - _RECEIPT_KEYS:
        return False
    ref, digest = receipt.get("receipt_ref", ""), receipt.get("receipt_digest")
    return (
        all(receipt.get(key) == effect[key] for key in ("effect_id", "request_digest"))
        and receipt.get("outcome") in ("applied", "not_applied", "unknown")
        and type(ref) is str
        and len(ref) <= 512
        and (digest is None or (type(digest) is str and bool(_RECEIPT_DIGEST.fullmatch(digest))))
    )


def outcome_unknown(authorization: Authorization) -> Refusal:
    contract = authorization.external_write
    reconcile = contract is not None and contract.retry_mode == "reconcile"
    return Refusal(
        "EffectReconciliationRequired" if reconcile else "EffectOutcomeUnknown",
        f"nobody knows whether the write by tool {name_of(authorization.facts.tool.ref)} happened",
        "Look in the backend, then record what you find with `touba runs resolve`.",
    )


def _reported_error(authorization: Authorization, reply: dict[str, Any]) -> Refusal:
    # The code is traced, so it must be a plain word. The message is for a model alone.
    error = reply.get("error")
    code = error.get("code") if type(error) is dict else None
    if (
        type(code) is not str
        or not _ERROR_CODE.fullmatch(code)
        or looks_secret(code)
        or holds_any(code, authorization.facts.host.vault.values)
    ):
        code = "ToolHandlerError"
    sandbox = authorization.binding.sandbox
    help = _SANDBOX_HELP if sandbox and sandbox.required else None
    refusal = _bad(authorization, "ToolHandlerReportedError", f"reports the error {code}", help)
    return evolve(refusal, handler_error_code=code, model_message=_for_model(authorization, reply))


def _for_model(authorization: Authorization, reply: dict[str, Any]) -> str | None:
    error = reply.get("error")
    if type(error) is not dict or error.get("code") in _CRASH_CODES:
        return None
    return screened(error.get("message"), authorization.facts.host.vault.values)


def screened(message: Any, secrets: Sequence[str]) -> str | None:
    """A message that a model may hear. It is cut only afterwards, so that no half secret shows."""
    if type(message) is not str or holds_any(message, secrets):
        return None
    return None if looks_secret(message[: 2 * MAX_MESSAGE_LENGTH]) else message[:MAX_MESSAGE_LENGTH]


def _bad(authorization: Authorization, code: str, problem: str, help: str | None = None) -> Refusal:
    return Refusal(
        code, f"the reply of tool {name_of(authorization.facts.tool.ref)} {problem}", help
    )
