"""Nothing continues or falls back past a write whose outcome is unknown."""

import asyncio

from hypothesis import given

from tests.fuzz.profile import cases, generated
from tests.fuzz.stage import Stage, backend, binding, checked, host_of
from touba.dispatch.ports import HandlerFault

LOG = "memory:app/Log"
SIGNATURE = '    description "Generated."\n    takes plan as Text\n    gives Text\n'
SCOPE = "    memory Log write\n"
GO_ON = "".join(
    f"    on failure {it}\n        continue\n" for it in ("handler", "business", "authority")
)
SOURCE = f"""\
module app
memory Log
tool Read
{SIGNATURE}tool Write
{SIGNATURE}    uses memory Log write
    requires memory_write
skill Guarded
{SIGNATURE}    uses Write
    uses Read
{SCOPE}    do
        Write
            with plan as plan
            into made
        give made
    on failure handler
        fallback Read
skill Mixed
{SIGNATURE}    uses Write
{SCOPE}    do
        if plan == "fail"
            fail "no"
        Write
            with plan as plan
            into made
        give made
skill Spread
{SIGNATURE}    uses Mixed
{SCOPE}    do
        parallel Mixed
            each it in [plan, "fail"]
            with plan as it
            max_concurrency 2
            max_items 2
            into all
        give "spread"
agent Inner
{SIGNATURE}    responsibility "Generated."
    uses Write
{SCOPE}{GO_ON}    callable_by agent Outer
agent Outer
    responsibility "Generated."
    gives Text
    uses Read
    uses Write
    uses Guarded
    uses Spread
    uses Inner
{SCOPE}{GO_ON}    callable_by strategy Main
strategy Main
    uses Outer
    do
        Outer
            into said
"""
WRITERS = ("tool:app/Write", "skill:app/Guarded", "skill:app/Spread", "agent:app/Inner")
PLANS = ("fine", "error", "fine", "error", "timeout", "crash", "garbage", "mistyped")
UNKNOWN = PLANS[4:]
REPLIES = {
    "fine": {"ok": True, "value": "made"},
    "error": {"ok": False, "error": {"code": "No", "message": "Not made."}},
    "crash": {"ok": False, "error": {"code": "UnhandledHandlerError"}},
    "garbage": b"{",
    "mistyped": {"ok": True, "value": 7},
}


def choices(dice):
    return [(dice.pick(["tool:app/Read", *WRITERS]), dice.pick(PLANS)) for _ in range(6)]


@cases(150)
@given(generated(choices))
def test_an_agent_goes_on_after_every_failure_but_a_write_in_doubt(script):
    log = []

    async def serve(permit, _):
        log.append((permit.tool.ref, plan := permit.request["arguments"]["plan"]))
        await asyncio.sleep(0)
        if plan == "timeout":
            raise HandlerFault("ToolHandlerTimeout", "late")
        return REPLIES[plan]

    async def model(request):
        log.append("model")
        own = (
            script
            if request["agent_name"] == "Outer"
            else [(WRITERS[0], request["inputs"]["plan"])]
        )
        for ref, plan in own[request["step_index"] :]:
            return {"target_ref": ref, "arguments": {"plan": plan}}
        return {"action": "answer_directly", "result": "done"}

    bindings = {"tool:app/Read": binding(), WRITERS[0]: binding([(LOG, "write")])}
    host = host_of(
        manifest={"bindings": bindings}, resources={"resources": {LOG: backend("write")}}
    )
    outcome = Stage(checked(SOURCE), host, serve, {"Outer": model, "Inner": model}).run()
    doubtful = [(WRITERS[0], plan) for ref, plan in script if ref in WRITERS and plan in UNKNOWN]
    assert outcome.status == ("failure" if doubtful else "success")
    if doubtful:
        assert log.index(doubtful[0]) == len(log) - 1
