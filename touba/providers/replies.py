"""Reading the JSON that a model wrote, and the replies of scripts and Python functions."""

import json
from typing import Any

import orjson

from touba.air.values import TooLarge, weigh
from touba.diagnostics.faults import Failure
from touba.dispatch.effects import Action

MALFORMED = "AgentDecisionProviderSchemaViolation"
NOT_JSON = "it must be whole JSON, with no repeated key, no NaN and no huge number or nesting"

UNREADABLE = object()
"""Stands for JSON that has no one meaning. Nothing that holds it can be stored or dispatched."""

_LONGEST_WHOLE_NUMBER = 20
_KEYS_OF_A_CALL = {"action", "target_ref", "arguments", "reason", "source"}
_encode = json.JSONEncoder(allow_nan=False, ensure_ascii=False, check_circular=False).encode


def parse(text: str | bytes) -> Any:
    """An object that repeats a key is UNREADABLE, and so is the whole if it is not JSON."""
    try:
        return json.loads(text, object_pairs_hook=_object, parse_int=_number)
    except (ValueError, RecursionError):
        return UNREADABLE


def _object(pairs: list[tuple[str, Any]]) -> Any:
    mapping = dict(pairs)
    return mapping if len(mapping) == len(pairs) else UNREADABLE


def _number(digits: str) -> int | float:
    return int(digits) if len(digits) <= _LONGEST_WHOLE_NUMBER else float(digits)


def storable(value: Any) -> Any:
    """A copy that a journal gives back unchanged. Raises ValueError if there is none."""
    try:
        weigh(value)
        return orjson.loads(_encode(value))
    except (TooLarge, TypeError):
        raise ValueError from None


def malformed(why: str) -> Action:
    return Action("malformed", problem=Failure(MALFORMED, why))


def actions_of(reply: Any) -> tuple[Action, ...]:
    """A reply is one decision, or a list of them."""
    return tuple(map(_action, reply)) if isinstance(reply, (list, tuple)) else (_action(reply),)


def _action(written: Any) -> Action:
    try:
        decision = storable(written)
    except ValueError:
        return malformed(f"the decision cannot be read: {NOT_JSON}")
    action = decision.get("action") if type(decision) is dict else "none"
    if action is None or action == "select_capability":
        # A misspelt "arguments" must not turn into a call that is filled by name.
        if type(decision.get("target_ref")) is str and decision.keys() <= _KEYS_OF_A_CALL:
            return Action("call", decision["target_ref"], decision.get("arguments"))
    elif action == "answer_directly":
        for key in ("result", "direct_answer"):
            if key in decision:
                return Action("answer", value=decision[key])
    elif action == "request_human_review":
        prompt = decision.get("review_prompt") or decision.get("reason") or ""
        if type(prompt) is str:
            return Action("review", value=prompt)
    elif action == "cannot_complete":
        return Action("give_up")
    return malformed(
        'a decision is {"target_ref", "arguments"} or {"action": "answer_directly", "result"}'
    )
