"""A Python function in the place of a model."""

import asyncio
import threading
from contextvars import ContextVar

import pytest

from tests.providers.clerk import FETCH, QUESTION, answer
from touba.providers.reference_requests import with_reference_keys


def run(project, decide, times=1):
    with project.runtime(models={"Clerk": decide}) as runtime:
        return [runtime.run("Main", inputs=QUESTION) for _ in range(times)]


def test_functions_that_hang_get_a_bounded_number_of_threads(desk, monkeypatch):
    monkeypatch.setattr("touba.dispatch.threads.MAX_HUNG", 2)
    monkeypatch.setattr("touba.providers.bindings.DEFAULT_TIMEOUT_MS", 20)
    release, calls = threading.Event(), []
    try:
        results = run(desk, lambda request: calls.append(1) or release.wait(60), times=4)
    finally:
        release.set()
    timeout, unavailable = "AgentDecisionProviderTimeout", "AgentDecisionProviderUnavailable"
    assert [it.reason for it in results] == [timeout, timeout, unavailable, unavailable]
    assert "still running" in str(results[-1].error) and len(calls) <= 2


def test_a_provider_of_the_reference_finds_its_keys(desk):
    requests = []

    async def decide(request):
        requests.append(request)
        return answer() if request["observations"] else FETCH | {"source": "rules"}

    [result] = run(desk, with_reference_keys(decide, desk.program()._checked.program))
    assert result.value == "done"
    last = requests[-1]
    assert (last["capability_refs"], last["input_keys"]) == ([FETCH["target_ref"]], ["question"])
    [capability], [observation] = last["capabilities"], last["observations"]
    inputs = [{"name": "key", "type_ref": "builtin:Text"}]
    assert capability["signature"] == {"inputs": inputs, "output_type": "builtin:Text"}
    assert (observation["kind"], observation["result_type"]) == ("tool", "string")


@pytest.mark.parametrize("habit", ["keep", "reverse", "pop", "clear", "copy"])
def test_each_request_has_its_own_observations_whatever_became_of_the_last(desk, habit):
    kept, seen = [], []

    async def decide(request):
        observations = request["observations"]
        seen.append([it["step_index"] for it in observations])
        if habit == "keep":
            kept.append(observations)
        elif observations:
            getattr(observations, habit)()
        return answer() if request["step_index"] == 4 else FETCH

    run(desk, decide)
    assert seen == [list(range(count)) for count in range(5)]
    assert [len(it) for it in kept] == list(range(len(kept)))


def test_what_an_async_function_sets_in_its_context_lasts_for_that_decision_alone(desk):
    tenant, seen = ContextVar("tenant", default="none"), []

    async def decide(request):
        seen.append(tenant.get())
        tenant.set("north")
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0):
                await asyncio.sleep(60)
        seen.append(tenant.get())
        return answer() if request["observations"] else FETCH

    [result] = run(desk, decide)
    assert (result.value, seen) == ("done", ["none", "north"] * 2)
