import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from unittest.mock import AsyncMock, Mock, create_autospec

import pytest

from touba.dispatch import threads
from touba.handlers import python
from touba.sdk import ToubaHandlerError

CANARY = "canary-8841"
BOTH = pytest.mark.parametrize("prefix", ["", "async "])


@BOTH
def test_arguments_go_by_keyword(bench, prefix):
    bench.function(f"{prefix}def run(extra='!', *, key): return key + extra")
    assert bench.reply("é") == {"ok": True, "value": "é!"}


@pytest.mark.parametrize("annotation", ["Context", "'sdk.Context'", "Context | None"])
def test_the_context_is_a_copy_and_hides_secrets(bench, annotation):
    bench.function(f"""
        from touba.sdk import Context
        def run(key, call: {annotation}):
            call.resource_bindings[0]["config"]["seen"].append(key)
            shown = repr([call, dict(call), call.secrets, call.env])
            return [call["resource_bindings"][0]["config"]["seen"], call.secrets["KEY"], shown]
    """)
    shared = [{"config": {"seen": []}}]
    for key in "ab":
        seen, secret, shown = bench.value(key, resource_bindings=shared, secrets={"KEY": CANARY})
        assert (seen, secret) == ([key], CANARY)
        assert CANARY not in shown


def test_results_carry_metadata_and_receipts(bench):
    bench.function("""
        from touba.sdk import Context, ToolResult, ToubaHandlerError
        def run(key, context: Context):
            receipt = context.create_effect_receipt(outcome=key)
            if key == "not_applied":
                raise ToubaHandlerError("Declined", "no", {"effect_receipt": receipt})
            return ToolResult(1, memory_metadata=[{"raw": "x"}], effect_receipt=receipt)
    """)
    effect = {"effect_id": "e", "request_digest": "d"}
    assert bench.reply("applied", effect=effect) == {
        "ok": True,
        "value": 1,
        "memory_metadata": [{"raw": "x"}],
        "effect_receipt": {**effect, "outcome": "applied"},
    }
    assert bench.reply("not_applied", effect=effect) == {
        "ok": False,
        "error": {"code": "Declined", "message": "no"},
        "effect_receipt": {**effect, "outcome": "not_applied"},
    }


@pytest.mark.parametrize(
    "head",
    ["def run(key):\n pass", "async def run(key):\n 0", "async def run(key):\n await nap(0)"],
)
@pytest.mark.parametrize("kind", ["KeyError", "SystemExit", "KeyboardInterrupt", "CancelledError"])
def test_a_crash_names_its_type_and_place_only(bench, head, kind):
    bench.function(f"from asyncio import CancelledError, sleep as nap\n{head}\n raise {kind}(key)")
    fault = bench.fault(CANARY)
    assert (fault.code, fault.started) == ("ToolHandlerReportedError", True)
    assert f"{kind} at {bench.folder / 'tools.py'}, line 4" in fault.message
    assert CANARY not in fault.message + fault.help


@pytest.mark.parametrize(
    "source, path, told",
    [
        ("", "tols:run", ["no module `tols`", "Did you mean `tools`?"]),
        ("def recall(key): ...", "tools:recal", ["no function `recal`", "Did you mean `recall`?"]),
        ("\nimport absent_library", "tools:run", ["line 2", "no module `absent_library`"]),
        (f"\n\ndef run('{CANARY}'", "tools:run", ["SyntaxError", "tools.py, line 3"]),
        ("compile('(', 'x' * 300, 'exec')", "tools:run", ["SyntaxError", "tools.py, line 1"]),
        (f"raise SystemExit('{CANARY}')", "tools:run", ["SystemExit", "tools.py, line 1"]),
        ("def run(keys): ...", "tools:run", ["needs `keys`", "Did you mean `key`?"]),
        ("def run(key, context): ...", "tools:run", ["needs `context`", "touba.sdk.Context"]),
        ("def run(): ...", "tools:run", ["the tool takes `key`"]),
        ("def run(key, /): ...", "tools:run", ["positional-only"]),
    ],
)
def test_a_function_that_cannot_be_called_says_why(bench, source, path, told):
    bench.function(source, path)
    fault = bench.fault()
    said = f"{fault.message} {fault.help}"
    assert (fault.code, fault.started) == ("ToolHandlerProcessError", False)
    assert [it for it in told if it not in said] == []
    assert CANARY not in said


def test_a_module_that_failed_to_import_is_tried_again(bench):
    bench.function("import absent_library")
    assert bench.fault().code == "ToolHandlerProcessError"
    bench.function("def run(key): return 1")
    assert bench.value() == 1


@pytest.mark.parametrize(
    "value, told",
    [("[key.encode()]", "`bytes`"), ("object()", "`object`"), ("{1: 2}", "not a str")],
)
def test_a_value_that_is_not_json_is_named_by_type(bench, value, told):
    bench.function(f"def run(key): return {value}")
    fault = bench.fault(CANARY)
    assert fault.code == "ToolHandlerInvalidResponse"
    assert told in fault.message and CANARY not in fault.message


def test_a_long_reply_fails_only_its_call(bench):
    bench.function("def run(key): return key")
    assert bench.fault("x" * 100, limit=100).code == "ToolHandlerOutputTooLarge"
    assert bench.value("x", limit=100) == "x"


def test_forty_sync_calls_overlap(bench):
    bench.function("""
        import threading
        together = threading.Barrier(40)
        def run(key): return together.wait(15)
    """)
    assert sorted(bench.values(["k"] * 40)) == list(range(40))


def test_a_quick_function_that_turns_slow_does_not_hold_up_the_loop(bench):
    bench.function("""
        import threading
        together = threading.Barrier(2)
        def run(key): return together.wait(15) if key == "meet" else key
    """)
    keys = [str(number) for number in range(300)]
    assert bench.values(keys) == keys
    assert sorted(bench.values(["meet"] * 2)) == [0, 1]


def test_a_system_that_gives_no_thread_fails_only_that_call(bench, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    bench.function("def run(key): return key")
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        fault = bench.fault()
    assert (fault.code, fault.started) == ("ToolHandlerProcessError", False)
    assert bench.value() == "k"


def test_an_unfilled_skeleton_says_what_to_do(bench):
    bench.function("def run(key): raise NotImplementedError")
    assert bench.fault().help == "Write the body of that function."


def test_a_sync_call_that_times_out_keeps_its_locks_until_it_returns(bench):
    bench.function("""
        import threading
        released = threading.Event()
        def run(key):
            return released.wait(15) if key == "wait" else released.set()
    """)
    assert bench.fault("wait", timeout_ms=20).code == "ToolHandlerTimeout"
    [kept] = bench.kept
    assert not kept.done()
    bench.raw("release")
    assert bench.run(asyncio.wait([kept], timeout=15))[0] == {kept}


def test_a_coroutine_that_ignores_its_timeout_keeps_its_locks(bench):
    bench.function("""
        import asyncio
        released = asyncio.Event()
        async def run(key):
            if key == "release":
                return released.set()
            try:
                await asyncio.sleep(60)
            finally:
                await released.wait()
    """)
    assert bench.fault(timeout_ms=20).code == "ToolHandlerTimeout"
    [kept] = bench.kept
    assert not kept.done()
    bench.raw("release")
    assert bench.run(asyncio.wait([kept], timeout=15))[0] == {kept}


def test_a_coroutine_that_blocks_past_its_timeout_fails(bench):
    bench.function("import time\nasync def run(key): time.sleep(0.02)")
    assert bench.fault(timeout_ms=1).code == "ToolHandlerTimeout"


def test_a_decorated_coroutine_may_use_its_own_timeouts(bench):
    bench.function("""
        import asyncio, functools
        def logged(function):
            return functools.wraps(function)(lambda **arguments: function(**arguments))
        @logged
        async def run(key):
            try:
                async with asyncio.timeout(0):
                    await asyncio.sleep(60)
            except TimeoutError:
                return key
    """)
    assert bench.value() == "k"


def test_two_hosts_keep_their_own_modules(make_bench):
    benches = {name: make_bench(name) for name in ("one", "two")}
    for name, bench in benches.items():
        bench.write("helper.py", f"NAME = '{name}'")
        bench.write("shop/stock.py", "from helper import NAME")
        bench.function("def run(key):\n import shop.stock\n return shop.stock.NAME")
    assert [bench.value() for bench in benches.values()] == ["one", "two"]
    assert not {"helper", "shop"} & sys.modules.keys()


def test_a_module_that_the_application_imports_is_shared(bench, monkeypatch):
    bench.write("bench_state.py", "calls = []")
    bench.function("import bench_state\ndef run(key): bench_state.calls.append(key)")
    monkeypatch.syspath_prepend(bench.folder)
    try:
        bench.raw()
        assert sys.modules["bench_state"].calls == ["k"]
    finally:
        for name in ("bench_state", "tools"):
            sys.modules.pop(name, None)


def test_a_module_saved_on_windows_loads(bench):
    bench.function("")
    (bench.folder / "tools.py").write_bytes("\ufeffdef run(key):\r\n\treturn 'é' \r\n".encode())
    assert bench.value() == "é"


@BOTH
def test_each_call_has_its_own_copy_of_the_starters_context(bench, prefix):
    tenant = ContextVar("tenant")

    def plain(key):
        seen = tenant.get()
        tenant.set(key)
        return seen

    async def never_suspends(key):
        return plain(key)

    async def twice():
        tenant.set("north")
        return [await bench.call(key) for key in "ab"]

    bench.supply(never_suspends if prefix else plain)
    assert bench.run(twice()) == [b'{"ok":true,"value":"north"}'] * 2


@pytest.mark.parametrize("way", ["to_thread", "own executor", "gathered", "own timeout"])
def test_an_async_call_keeps_its_locks_until_its_thread_ends(bench, way):
    began, released = threading.Event(), threading.Event()

    def write():
        began.set()
        released.wait(15)

    async def run(key):
        if way == "own executor":
            thread = asyncio.get_running_loop().run_in_executor(executor, write)
        else:
            thread = asyncio.ensure_future(asyncio.to_thread(write))
        while not began.is_set():
            await asyncio.sleep(0.001)
        if way != "own timeout":
            await (asyncio.gather(thread) if way == "gathered" else thread)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(thread, 0.001)

    bench.supply(run)
    with ThreadPoolExecutor() as executor:
        if way == "own timeout":
            bench.raw()
        else:
            assert bench.fault(timeout_ms=100).code == "ToolHandlerTimeout"
        [kept] = bench.kept
        assert not bench.run(asyncio.wait([kept], timeout=0.02))[0]
        released.set()
        assert bench.run(asyncio.wait([kept], timeout=15))[0]


def test_a_thread_passes_its_result_and_its_error_to_an_async_function(bench):
    async def run(key):
        with pytest.raises(ValueError):
            await asyncio.to_thread(int, key)
        return await asyncio.to_thread(str.upper, key)

    bench.supply(run)
    assert (bench.value(), bench.kept) == ("K", [])


@pytest.mark.parametrize("way", ["plain", "to_thread", "ignores cancelling"])
def test_hung_calls_are_bounded_and_the_tool_recovers(bench, monkeypatch, way):
    for module in (threads, python):
        monkeypatch.setattr(module, "MAX_HUNG", 3)
    released, started = threading.Event(), []

    def plain(key):
        started.append(key)
        return released.wait(15)

    async def to_thread(key):
        return await asyncio.to_thread(plain, key)

    async def stubborn(key):
        started.append(key)
        while not released.is_set():
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(0.005)
        return True

    bench.supply({"plain": plain, "to_thread": to_thread}.get(way, stubborn))
    try:
        faults = []
        for _ in range(6):
            faults.append(bench.fault(timeout_ms=30))
            bench.run(asyncio.sleep(0.002))
    finally:
        released.set()
    assert [it.code for it in faults] == ["ToolHandlerTimeout"] * 3 + ["ToolHandlerHung"] * 3
    assert not faults[-1].started
    bench.run(asyncio.wait(bench.kept, timeout=15))
    assert (len(started), bench.value()) == (3, True)


class Shelf:
    def __call__(self, key):
        return key.upper()

    async def method(self, key):
        return key.upper()


class AsyncShelf:
    async def __call__(self, key):
        return key.upper()


@pytest.mark.parametrize(
    "function",
    [
        lambda key: key.upper(),
        partial(lambda change, key: change(key), str.upper),
        partial(Shelf.method, None),
        Shelf(),
        Shelf().method,
        AsyncShelf(),
        Mock(return_value="K"),
        AsyncMock(return_value="K"),
        create_autospec(lambda key: ..., return_value="K"),
    ],
    ids=lambda it: type(it).__name__,
)
def test_any_callable_can_be_supplied(bench, function):
    bench.supply(function)
    assert bench.value() == "K"


def test_only_a_handler_error_speaks_to_the_model(bench):
    bench.supply(Mock(side_effect=[ToubaHandlerError("NoOrder", "no such order"), OSError(CANARY)]))
    assert bench.reply()["error"] == {"code": "NoOrder", "message": "no such order"}
    fault = bench.fault()
    assert "OSError" in fault.message and CANARY not in fault.message + fault.help


def test_a_reply_that_only_a_busy_loop_made_late_is_kept(bench):
    bench.function("""
        import asyncio, time
        async def run(key):
            reply = asyncio.Future()
            reply.get_loop().call_soon(lambda: (time.sleep(0.05), reply.set_result(key)))
            return await reply
    """)
    assert bench.value(timeout_ms=20) == "k"


def test_each_call_has_its_own_deadline(bench):
    bench.function("import asyncio\nasync def run(key): return await asyncio.sleep(key, key)")

    async def three():
        limits = ((0.2, 20_000), (60, 10), (60, 60))
        calls = (bench.call(seconds, timeout_ms=limit) for seconds, limit in limits)
        return await asyncio.gather(*calls, return_exceptions=True)

    answered, *late = bench.run(three())
    assert b"0.2" in answered and [it.code for it in late] == ["ToolHandlerTimeout"] * 2
