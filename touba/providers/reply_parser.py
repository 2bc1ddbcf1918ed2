"""From what a model said to the actions that it chose. Broken JSON is never repaired."""

import re
from typing import Any

from attrs import evolve

from touba.air.refs import DECIMAL, TEXT, OptionalType
from touba.air.types import enum_of, inside
from touba.diagnostics.faults import Failure
from touba.dispatch.effects import Action
from touba.providers.dialect import Call, Generation, Message
from touba.providers.replies import NOT_JSON, UNREADABLE, malformed, parse, storable
from touba.providers.tool_catalogue import ToolCatalogue

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_THOUGHT_MARKS = (
    *((f"<{it}>", f"</{it}>") for it in ("think", "thinking", "thought")),
    ("[THINK]", "[/THINK]"),
)
_THOUGHT = re.compile(
    "|".join(rf"\s*{re.escape(a)}.*?(?:{re.escape(b)}|\Z)\s*" for a, b in _THOUGHT_MARKS), re.DOTALL
)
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
    catalogue: ToolCatalogue, generation: Generation, step: int, as_json: bool
) -> tuple[list[Action], Message]:
    """The actions, and the reply in a form that can be stored and that a server takes back."""
    said, spoilt = generation.said, _SPOILT.get(generation.ending)
    actions, calls = [], []
    for id, call in zip(_ids(said["calls"], step), said["calls"], strict=True):
        arguments = None if spoilt else _arguments(call["arguments"])
        actions.append(evolve(spoilt or _called(catalogue, call["name"], arguments), id=id))
        name = call["name"] if _PLAIN_NAME.fullmatch(call["name"]) else "unknown"
        calls.append(Call(id=id, name=name, arguments=arguments or {}, kept=_or(call["kept"], {})))
    text = "" if spoilt else _or(said["text"], "")
    if not calls:  # Beside a call, text is only commentary.
        actions.append(spoilt or _written(catalogue, text, as_json))
    return actions, Message(text=text, calls=calls, kept={} if spoilt else _or(said["kept"], {}))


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


def _called(catalogue: ToolCatalogue, name: str, arguments: dict[str, Any] | None) -> Action:
    if arguments is None:
        return malformed(f"the arguments are not an object that can be read: {NOT_JSON}")
    return _stored(catalogue.action(name, arguments))


def _stored(action: Action) -> Action:
    """An Optional nests deeper in Touba's form than in the model's."""
    if action.value is not None and _or(action.value, None) is None:
        return malformed("the value is nested too deeply")
    return action


def _written(catalogue: ToolCatalogue, text: str, as_json: bool) -> Action:
    text = _without_thoughts(text)
    if not text.strip():
        return malformed("the reply is empty: call a tool or give an answer")
    if as_json:
        match _json_in(text.strip(), amid_prose=True):
            case {"call": {"tool": str(name), "arguments": arguments}}:
                return _called(catalogue, name, _arguments(arguments))
        return malformed('the reply must be {"call": {"tool": ..., "arguments": {...}}}')
    if catalogue.answer_type is TEXT:
        return Action("answer", value=text)
    text = text.strip()
    wanted = inside(OptionalType, catalogue.answer_type) or catalogue.answer_type
    # Text that is not JSON may be an enum's member or a date. The type check decides.
    value = _or(_json_in(text, amid_prose=wanted is not TEXT), text)
    if isinstance(value, int | float) and (wanted is DECIMAL or enum_of(catalogue.program, wanted)):
        value = _unfenced(text).strip()
    return _stored(catalogue.answered(value))


def _without_thoughts(text: str) -> str:
    """Some servers leave a model's thoughts in front of its answer."""
    start = 0
    while thought := _THOUGHT.match(text, start):
        start = thought.end()
    if start:
        return text[start:]
    for opening, closing in _THOUGHT_MARKS:
        thoughts, closed, rest = text.partition(closing)
        # A chat template may have written the opening mark itself, in the prompt.
        if closed and opening not in thoughts and (thoughts[-1:] == "\n" or rest[:2] == "\n\n"):
            return rest.lstrip()
    return text


def _unfenced(text: str) -> str:
    return fenced[1] if (fenced := _FENCED.fullmatch(text)) else text


def _json_in(text: str, *, amid_prose: bool) -> Any:
    """Amid prose, only one fenced object or list counts: of two, nobody knows which was meant."""
    value = parse(_unfenced(text))
    if value is UNREADABLE and amid_prose and text.count("```") == 2:
        inner = parse(_unfenced(text[text.index("```") : text.rindex("```") + 3]))
        return inner if type(inner) in (dict, list) else value
    return value
