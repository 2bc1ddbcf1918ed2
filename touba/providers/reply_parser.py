"""From what a model said to the actions that it chose. Nothing is ever repaired."""

import re
from typing import Any

from attrs import evolve

from touba.air.refs import TEXT
from touba.diagnostics.faults import Failure
from touba.dispatch.effects import Action
from touba.providers.dialect import Call, Heard, Said, parse
from touba.providers.replies import NOT_JSON, malformed, storable
from touba.providers.tool_catalogue import ToolCatalogue

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_SPOILT = {
    "truncated": Action(
        "malformed",
        problem=Failure(
            "AgentDecisionProviderTruncated",
            "the reply was truncated by a token limit, so none of it was used; be briefer",
        ),
    ),
    "discarded": malformed("the reply did not match its schema, so none of it was used"),
}


def interpret(
    menu: ToolCatalogue, heard: Heard, step: int, as_json: bool
) -> tuple[list[Action], Said]:
    """The actions, and the reply in a form that can be stored and that a server takes back."""
    said, spoilt = heard.said, _SPOILT.get(heard.ending)
    actions, calls = [], []
    for id, call in zip(_ids(said["calls"], step), said["calls"], strict=True):
        arguments = None if spoilt else _arguments(call["arguments"])
        actions.append(evolve(spoilt or _called(menu, call["name"], arguments), id=id))
        name = call["name"] if _PLAIN_NAME.fullmatch(call["name"]) else "unknown"
        calls.append(Call(id=id, name=name, arguments=arguments or {}, kept=_or(call["kept"], {})))
    text = "" if spoilt else _or(said["text"], "")
    if not calls:  # Beside a call, text is only commentary.
        actions.append(spoilt or _written(menu, text, as_json))
    return actions, Said(text=text, calls=calls, kept={} if spoilt else _or(said["kept"], {}))


def _ids(calls: list[Call], step: int) -> list[str]:
    """Each result is matched to its call by id, and some servers repeat or omit them."""
    ids = [it["id"] for it in calls]
    if len(set(ids)) == len(ids) and all(it and it.isprintable() for it in ids):
        return ids
    return [f"call_{step + index}" for index in range(len(ids))]


def _or(value: Any, otherwise: Any) -> Any:
    try:
        return storable(value)
    except ValueError:
        return otherwise


def _arguments(value: Any) -> dict[str, Any] | None:
    return _or(value, None) if type(value) is dict else None


def _called(menu: ToolCatalogue, name: str, arguments: dict[str, Any] | None) -> Action:
    if arguments is None:
        return malformed(f"the arguments are not an object that can be read: {NOT_JSON}")
    return _stored(menu.action(name, arguments))


def _stored(action: Action) -> Action:
    """An Optional nests deeper in Touba's form than in the model's."""
    if action.value is not None and _or(action.value, None) is None:
        return malformed("the value is nested too deeply")
    return action


def _written(menu: ToolCatalogue, text: str, as_json: bool) -> Action:
    if not text.strip():
        return malformed("the reply is empty: call a tool or give an answer")
    if menu.answer_type == TEXT and not as_json:
        return Action("answer", value=text)
    text = text.strip()
    fenced = _FENCED.fullmatch(text)
    value = parse(fenced[1] if fenced else text)
    if not as_json:
        # Text that is not JSON may be an enum's member or a date. The type check decides.
        return _stored(menu.answered(_or(value, text)))
    match value:
        case {"call": {"tool": str(name), "arguments": arguments}}:
            return _called(menu, name, _arguments(arguments))
    return malformed('the reply must be {"call": {"tool": ..., "arguments": {...}}}')
