"""A Python function in the place of a model."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import orjson

from touba.air.capabilities import catalogue
from touba.air.definitions import Agent, Program
from touba.air.refs import kind_of, name_of
from touba.diagnostics.faults import Failure
from touba.dispatch.effects import ModelRequest, Observation, Turn
from touba.providers.provider import UNAVAILABLE, Provider, Reply
from touba.providers.replies import actions_of
from touba.providers.schemas import object_schema

_CONVERSATIONS_KEPT = 256
_ACTION_NAMES = {
    "call": "select_capability",
    "answer": "answer_directly",
    "review": "request_human_review",
    "give_up": "cannot_complete",
    "malformed": None,
}


class FunctionModel(Provider):
    def __init__(self, function: Callable[..., Any], program: Program, agent: Agent) -> None:
        self._function = function
        self._is_async = inspect.iscoroutinefunction(function)
        self._briefing = orjson.dumps(_briefing(program, agent))
        self._told: dict[tuple[str, str], tuple[int, Turn, list[Any]]] = {}

    async def reply(self, request: ModelRequest) -> Reply:
        question = self._question(request)
        try:
            reply = await (
                self._function(question) if self._is_async else _on_thread(self._function, question)
            )
            if inspect.isawaitable(reply):
                reply = await reply
        except (Exception, SystemExit) as error:
            agent, kind = name_of(request.agent_ref), type(error).__name__
            message = f"the model function of agent {agent} raised {kind}"
            help = "Its text may hold a secret, so it is not shown. Log it in the function."
            return Reply(failure=Failure(UNAVAILABLE, message, help))
        return Reply(actions_of(reply))

    async def close(self) -> None:
        self._told.clear()

    def _question(self, request: ModelRequest) -> dict[str, Any]:
        """All of it is a copy, so the function cannot change a value of the run."""
        question: dict[str, Any] = orjson.loads(self._briefing)
        if request.final:
            question |= {"mode": "finalization", "capabilities": []}
        return question | {
            "run_id": request.run_id,
            "invocation_id": request.agent_position,
            "step_index": request.step_index,
            "inputs": _copy(request.inputs),
            "observations": self._observations(request),
        }

    def _observations(self, request: ModelRequest) -> list[Any]:
        """Copies only the newest turn, so that a decision costs the same however late it is."""
        turns, key = request.turns, (request.run_id, request.agent_position)
        if not turns:
            return []
        count, last, told = self._told.pop(key, (0, None, []))
        if not (0 < count <= len(turns) and turns[count - 1] is last):
            count, told = 0, []
        for turn in turns[count:]:
            for observation in turn.observations:
                told.append(_copy(_observation(len(told), observation)))
        if len(self._told) >= _CONVERSATIONS_KEPT:
            del self._told[next(iter(self._told))]
        self._told[key] = len(turns), turns[-1], told
        return told.copy()


def _briefing(program: Program, agent: Agent) -> dict[str, Any]:
    return {
        "protocol": "touba-agent-decision-v1",
        "mode": "capabilities",
        "agent_ref": agent.ref,
        "agent_name": name_of(agent.ref),
        "responsibility": agent.responsibility,
        "answer_schema": agent.gives and object_schema(program, {"result": agent.gives}),
        "capabilities": [
            {
                "target_ref": ref,
                "kind": kind_of(ref),
                "name": name_of(ref),
                "description": target.description,
                "parameters": object_schema(program, {it.name: it.type for it in target.takes}),
            }
            for ref, target in catalogue(program, agent).items()
        ],
    }


def _observation(step_index: int, observation: Observation) -> dict[str, Any]:
    action, refusal = observation.action, observation.refusal
    told: dict[str, Any] = {"step_index": step_index, "action": _ACTION_NAMES[action.kind]}
    if action.kind == "call":
        told |= {"target_ref": action.target_ref, "arguments": action.value}
    if refusal:
        return told | {"error": {"code": refusal.code, "message": refusal.message}}
    return told | {"value": observation.value}


def _copy(value: Any) -> Any:
    return orjson.loads(orjson.dumps(value))


def _on_thread(function: Callable[..., Any], question: Any) -> asyncio.Future[Any]:
    """A daemon thread, since an executor would wait at exit for a function that is stuck."""
    done: Future[Any] = Future()
    done.set_running_or_notify_cancel()

    def work() -> None:
        try:
            done.set_result(function(question))
        except StopIteration:  # An asyncio future cannot carry this one.
            done.set_exception(RuntimeError())
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=work, name="touba-model", daemon=True).start()
    return asyncio.wrap_future(done)
