"""A Python function in the place of a model."""

import inspect
import sys
import types
from collections.abc import Awaitable, Callable, Generator
from contextvars import copy_context
from typing import Any

import orjson

from touba.air.capabilities import catalogue
from touba.air.definitions import Agent, Program
from touba.air.principals import open_parameters
from touba.air.refs import kind_of, name_of
from touba.diagnostics.faults import Failure
from touba.dispatch.effects import ModelRequest, Observation, Turn
from touba.dispatch.threads import DaemonThreads, NoThread
from touba.providers.provider import UNAVAILABLE, Provider, Reply
from touba.providers.replies import actions_of
from touba.providers.schemas import object_schema, result_parameter
from touba.providers.turns import TurnFold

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
        self._threads = None if inspect.iscoroutinefunction(function) else DaemonThreads()
        self._briefing = orjson.dumps(briefing(program, agent))
        self._observations = TurnFold(_Observations, _Observations.with_turn)

    async def reply(self, request: ModelRequest) -> Reply:
        question = self._question(request)
        try:
            if self._threads:
                reply = await self._threads.call(self._function, question)
            else:
                reply = self._function(question)
            while type(reply) is not dict and inspect.isawaitable(reply):
                reply = await _in_own_context(reply)
        except (Exception, SystemExit) as error:
            return Reply(failure=_failure(request, error))
        actions = actions_of(reply)
        if actions and actions[-1].kind == "answer":
            self._observations.forget(request)
        return Reply(actions)

    async def close(self) -> None:
        if self._threads:
            self._threads.close()

    def _question(self, request: ModelRequest) -> dict[str, Any]:
        """All of it is a copy, so the function cannot change a value of the run."""
        question: dict[str, Any] = orjson.loads(self._briefing)
        if request.final:
            question |= {"mode": "finalization", "capabilities": []}
        question["run_id"] = request.run_id
        question["invocation_id"] = request.agent_position
        question["step_index"] = request.step_index
        question["inputs"] = _copy(request.inputs)
        question["observations"] = self._observations.of(request).lend()
        return question


@types.coroutine
def _in_own_context(awaitable: Awaitable[Any]) -> Generator[Any, None, Any]:
    """Await it in a copy of the context, so that what it sets is not seen by later calls.

    A task would do the same, at the price of two more trips round the loop for each decision.
    """
    context, steps = copy_context(), awaitable.__await__()
    try:
        waited = context.run(steps.send, None)
        while True:
            try:
                yield waited
            except BaseException as error:
                waited = context.run(steps.throw, error)
            else:
                waited = context.run(steps.send, None)
    except StopIteration as done:
        return done.value


def capabilities(program: Program, agent: Agent, *, nulls: bool = False) -> list[dict[str, Any]]:
    return [
        {
            "target_ref": ref,
            "kind": kind_of(ref),
            "name": name_of(ref),
            "description": target.description,
            "parameters": object_schema(program, open_parameters(target), nulls=nulls),
        }
        for ref, target in catalogue(program, agent).items()
    ]


def briefing(program: Program, agent: Agent) -> dict[str, Any]:
    """All that a model is told of its agent, whatever the run."""
    return {
        "protocol": "touba-agent-decision-v1",
        "mode": "capabilities",
        "agent_ref": agent.ref,
        "agent_name": name_of(agent.ref),
        "responsibility": agent.responsibility,
        "answer_schema": agent.gives and object_schema(program, [result_parameter(agent.gives)]),
        "capabilities": capabilities(program, agent),
    }


def _failure(request: ModelRequest, error: BaseException) -> Failure:
    function = f"the model function of agent {name_of(request.agent_ref)}"
    if isinstance(error, NoThread):
        help = "Give what it waits for a timeout, or make the function async."
        return Failure(UNAVAILABLE, f"{function} was not called: {error}", help)
    help = "Its text may hold a secret, so it is not shown. Log it in the function."
    return Failure(UNAVAILABLE, f"{function} raised {type(error).__name__}", help)


class _Observations:
    """One conversation's, as its function is given them."""

    def __init__(self) -> None:
        self._all: list[Any] = []
        self._lent: list[Any] = []

    def with_turn(self, turn: Turn) -> "_Observations":
        for observation in turn.observations:
            self._all.append(_copy(_observation(len(self._all), observation)))
        return self

    def lend(self) -> list[Any]:
        """A copy for each decision would make a long run quadratic. So the last list grows,
        unless the function kept it, or reordered or cut it."""
        size = len(self._lent)
        is_whole = size and size <= len(self._all) and self._lent[0] is self._all[0]
        if is_whole and self._lent[-1] is self._all[size - 1] and self.holders() == _ONLY_OURS:
            self._lent += self._all[size:]
        else:
            self._lent = self._all.copy()
        return self._lent

    def holders(self) -> int:
        return sys.getrefcount(self._lent)


_ONLY_OURS = _Observations().holders()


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
