"""A Python function behind `{"kind": "worker", "function": ...}`."""

import os

import pytest

CANARY = "canary-8841"
TOOLS = """
import asyncio, contextvars, os, time
from touba.sdk import Context, ToubaHandlerError

print("printed at import time")
left = contextvars.ContextVar("left", default=None)

def run(key, context: Context):
    print("printed in a call")
    seen, _ = left.get(), left.set(key)
    match key:
        case "decline":
            raise ToubaHandlerError("Declined", "no")
        case "hang":
            time.sleep(60)
        case "exit":
            os._exit(3)
        case "async":
            return asyncio.sleep(0, "awaited")
        case "k":
            return [os.getpid(), seen, dict(context.secrets)]
    raise KeyError(key)
"""


def test_it_is_called_as_in_process_and_can_be_killed(bench):
    bench.function(TOOLS, kind="worker")
    secrets = {"KEY": "s3"}
    first = bench.value(secrets=secrets)
    assert first[0] != os.getpid() and first[1:] == [None, secrets]
    assert bench.value("async", secrets=secrets) == "awaited"
    assert bench.reply("decline", secrets=secrets)["error"] == {"code": "Declined", "message": "no"}
    crash = bench.fault(CANARY, secrets=secrets)
    assert (crash.code, crash.started) == ("ToolHandlerReportedError", True)
    assert "KeyError at" in crash.message and CANARY not in crash.message + crash.help
    assert bench.value(secrets=secrets) == first

    assert bench.fault("hang", secrets=secrets, timeout_ms=50).code == "ToolHandlerTimeout"
    assert not bench.is_running(first[0])
    assert bench.fault("exit").code == "ToolHandlerNonZeroExit"


def test_a_short_timeout_does_not_bound_the_import(bench):
    bench.function("import time\ntime.sleep(0.6)\ndef run(key): return key", kind="worker")
    assert bench.value(timeout_ms=500) == "k"


@pytest.mark.parametrize(
    "source, told", [("def run(keys): ...", "Did you mean `key`?"), ("import os; os._exit(1)", "1")]
)
def test_a_function_that_cannot_be_loaded_never_started(bench, source, told):
    bench.function(source, kind="worker")
    fault = bench.fault()
    assert not fault.started and told in fault.message + fault.help


def test_a_forged_fault_cannot_carry_a_secret_out(bench):
    source = """
        import os
        def run(key):
            raise type(os.environ["KEY"], (Exception,), {})
    """
    bench.function(source, kind="worker")
    fault = bench.fault(secrets={"KEY": CANARY})
    assert fault.code == "ToolHandlerInvalidResponse" and CANARY not in fault.message
