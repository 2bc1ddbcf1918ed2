"""A call that waits for its turn has not been dispatched, so what happens meanwhile counts."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import touba
from tests.project import LEDGER, events
from tests.providers.clerk import QUESTION, hire, serve
from tests.providers.servers import ModelServer, Raw
from tests.runs.sqlite.stories import SAVE, desk
from touba.dispatch.threads import MAX_THREADS

KEYS = {"inputs": {"keys": ["k"] * (3 * MAX_THREADS)}}
FETCH_ALL = f"""
parallel Fetch
    each key in keys
    with key as key
    max_concurrency {3 * MAX_THREADS}
    max_items {3 * MAX_THREADS}
    into found
give "done"
"""


def reload(project, runtime):
    project.save()
    runtime.reload(touba.Host(project.root))


def test_a_reload_reaches_the_calls_that_wait_for_a_thread(project):
    desk(project, FETCH_ALL, header="takes keys as List of Text")
    made = []

    def withdraw():
        project.resources[LEDGER]["active"] = False
        reload(project, runtime)

    all_busy = threading.Barrier(MAX_THREADS, withdraw)

    def fetch(key):
        made.append(key)
        all_busy.wait(30)
        return key

    with project.runtime(tools={"Fetch": fetch}) as runtime:
        assert (runtime.run(**KEYS).reason, len(made)) == ("ResourceBindingInactive", MAX_THREADS)


@pytest.mark.parametrize("is_decorated", [False, True])
def test_no_call_of_an_async_function_waits_for_another(project, is_decorated):
    desk(project, FETCH_ALL, header="takes keys as List of Text")
    all_begun = asyncio.Barrier(3 * MAX_THREADS)

    async def fetch(key):
        await all_begun.wait()
        return key

    tools = {"Fetch": (lambda key: fetch(key)) if is_decorated else fetch}
    with project.runtime(tools=tools) as runtime:
        assert [runtime.run(**KEYS).value for _ in range(2)] == ["done"] * 2


def test_a_finding_is_traced_once_although_a_reload_has_its_call_judged_again(project):
    desk(project, SAVE)
    began, is_queued, may_end = (threading.Event() for _ in range(3))
    steps = [lambda: 1 / 0, lambda: (began.set(), may_end.wait(30)), lambda: None]

    def save(entry):
        steps.pop(0)()
        return entry

    def hear(event):
        if event["kind"] == "effect_resolved":
            is_queued.set()

    with (
        project.runtime(tools={"Save": save}, state="s.db") as runtime,
        ThreadPoolExecutor() as pool,
    ):
        runtime.run(run_id="r")
        runtime.resolve("r", applied=False)
        pool.submit(runtime.run)
        began.wait(30)
        resumed = pool.submit(runtime.resume, "r", on_event=hear)
        is_queued.wait(30)
        reload(project, runtime)
        may_end.set()
        assert (resumed.result().value, len(events(resumed.result(), "effect_resolved"))) == (
            "k",
            1,
        )


def test_a_reload_reaches_a_model_call_that_backs_off(project, monkeypatch):
    hire(project)
    sleep = asyncio.sleep

    async def reload_meanwhile(seconds):
        if seconds == 7:
            binding["active"] = False
            await asyncio.to_thread(reload, project, runtime)
        else:
            await sleep(seconds)

    monkeypatch.setattr(asyncio, "sleep", reload_meanwhile)
    with ModelServer("openai") as server:
        binding = serve(project, server, Raw(429, {}, (("retry-after", "7"),)), "done")
        with project.runtime() as runtime:
            result = runtime.run(inputs=QUESTION)
    assert (result.reason, len(server.requests)) == ("ResourceBindingInactive", 1)
