"""What a resumed run sees again: the clock, its events, and reads under today's policies."""

import time
from hashlib import sha256

import pytest

from tests.project import LEDGER, events

BODY = """
Fetch
    with key as "GB-1"
    into account
bind began as DateTime = now()
human.approve
    with context as began
    into approval
Save
    with entry as account
    into receipt
give [began, now()]
"""
HEADER = "uses Fetch\nuses Save\nmemory Ledger read\nmemory Ledger write"
DIGEST = sha256(b"GB-1").hexdigest()
REPORTING = f"""
entry = dict(memory_ref="{LEDGER}", operation="read", source_kind="unknown", source_ref="s")
entry |= dict(integrity_evidence="digest_reported", digest_kind="sha256", digest="{DIGEST}")
return ToolResult(value, memory_metadata=[entry])
"""


def paused(project, fetch="return value", **options):
    project.strategy(BODY, header=HEADER)
    project.bind("Fetch", "read", body=fetch)
    project.bind("Save", "write")
    with project.runtime(**options) as runtime:
        result = runtime.run()
        runtime.approve(result.run_id, by="ana")
    return result


def resume(project, run_id, **options):
    with project.runtime(**options) as runtime:
        return runtime.resume(run_id)


def test_the_clock_is_read_once_and_each_event_is_heard_once(project):
    heard = []
    first = paused(project, on_event=heard.append)
    time.sleep(0.002)
    result = resume(project, first.run_id, on_event=heard.append)
    assert result.value[0] == first.pending[0]["context"] != result.value[1]
    kinds = [it["kind"] for it in heard]
    kinds.remove("run_completed")  # That of the pause.
    assert kinds == [it["kind"] for it in result.trace["events"]]


@pytest.mark.parametrize(
    ("fetch", "content", "policy"),
    [
        ("return value", "result", {"revoked_digests": [DIGEST]}),
        (REPORTING, None, {"revoked_digests": [DIGEST]}),
        (REPORTING, None, {"refuse_evidence": ["digest_reported"]}),
        (REPORTING, None, {"max_age_ms": 1000}),
        ("return value", None, {"require_metadata": True}),
    ],
)
def test_todays_policy_judges_a_recorded_read(project, fetch, content, policy):
    run_id = paused(project, fetch).run_id
    project.manifest["bindings"]["tool:desk/Fetch"]["memories"][0]["content"] = content
    project.resources[LEDGER]["integrity"] = policy
    refused = resume(project, run_id)
    assert (refused.reason, project.calls("Save")) == ("MemoryIntegrityRefused", [])
    del project.resources[LEDGER]["integrity"]
    result = resume(project, run_id)
    assert (result.status, len(project.calls())) == ("success", 2)
    assert len(events(result, "memory_integrity_refused")) == 1


def test_a_policy_that_the_read_meets_lets_the_run_go_on(project):
    run_id = paused(project, REPORTING).run_id
    project.resources[LEDGER]["integrity"] = {"refuse_evidence": ["digest_mismatch"]}
    project.manifest["bindings"]["tool:desk/Fetch"]["memories"][0]["content"] = "result"
    assert resume(project, run_id).status == "success"
