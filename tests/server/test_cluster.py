"""Several servers on Temporal's development server."""

import asyncio
import base64
import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest
from temporalio.api.workflowservice.v1 import ListScheduleMatchingTimesRequest
from temporalio.client import Client, Schedule, ScheduleActionStartWorkflow, ScheduleState

from tests.runs.temporal.conftest import address, no_outside_settings  # noqa: F401
from tests.server.receiver import receiver
from tests.server.shop import APPROVE, HELD, eventually, refusal
from touba.server.cluster_schedules import wake_times
from touba.server.schedules import Cron

pytestmark = pytest.mark.services


def test_two_servers_share_events_quotas_schedules_and_requests(shop, address, monkeypatch):  # noqa: F811
    queue, notices = f"queue-{uuid.uuid4().hex[:8]}", []
    monkeypatch.setenv("TOUBA_NOTIFY_SECRET", "whsec_" + base64.b64encode(b"k" * 32).decode())
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("TOUBA_CODEC_KEY_HANDLE", "CODEC_KEY")
    monkeypatch.setenv("CODEC_KEY", base64.b64encode(b"c" * 32).decode())
    shop.sale["limits"] = {"max_runs_per_day": 3}
    shop.enable_tick()

    def hear(path, headers, body):
        notices.append(json.loads(body)["data"]["run_id"])
        return 204, None

    def spawn():
        place = ("--temporal", address, "--task-queue", queue)
        return shop.spawn("--notify", url, "--traces", "traces", place=place)

    async def schedules():
        listed = await (await Client.connect(address)).list_schedules()
        return [it.id async for it in listed if it.id.startswith(queue)]

    with receiver(hear) as url:
        (first, one), (second, two) = spawn(), spawn()
        with ThreadPoolExecutor(4) as pool:
            same = list(pool.map(lambda it: it.event("a", "a"), [one, two] * 2))
            others = list(pool.map(lambda it, name: it.event(name, name), [one, two] * 2, "bcde"))
        assert {it.status_code for it in same} <= {202, 409}
        assert sorted(it.status_code for it in others) == [202, 202, 429, 429]
        for answer in (it for it in same + others if it.status_code == 202):
            assert two.settled(answer.json()["run_id"])["status"] == "success"
        assert refusal(one.event("a", "a")) == (409, "TriggerReplayRejected")
        assert refusal(two.event("a", "other")) == (409, "TriggerEventPayloadConflict")
        eventually(lambda: shop.logged().count("tick") == 2)
        assert len(eventually(lambda: asyncio.run(schedules()))) == 1

        run_id, request = one.refund()
        eventually(lambda: notices)
        [listed] = eventually(lambda: two.get("/v1/requests", "ana").json()["requests"])
        assert listed["run_id"] == run_id
        first.kill()
        assert two.post(request, APPROVE, "ben").status_code == 403
        assert two.post(request, APPROVE, "ana").status_code == 200
        assert two.events(run_id)[-1][1]["payload"]["status"] == "success"
        assert two.post(request, APPROVE, "ana").status_code == 409
        assert two.settled(run_id)["result"] == "A-1"
        trace = shop.root / "traces" / f"{run_id}.json"
        eventually(lambda: '"status":"success"' in trace.read_text().splitlines()[-2])
        second.terminate()
        assert second.wait(60) == 0

        shop.triggers["trigger:desk/Tick"]["enabled"] = False
        spawn()
        eventually(lambda: not asyncio.run(schedules()))
    assert notices == [run_id]
    assert (len(shop.logged()), len(shop.project.calls("Refund"))) == (3 + 2 + 1, 1)


def test_a_full_queue_turns_new_events_away_until_it_has_room(shop, address):  # noqa: F811
    shop.project.bind("Log", body=HELD)
    place = "--temporal", address, "--task-queue", uuid.uuid4().hex
    _, server = shop.spawn("--queue-max-entries", "2", place=place)
    ids = (uuid.uuid4().hex for _ in count())
    assert server.event(first := next(ids)).status_code == 202
    [full] = eventually(lambda: [it for it in [server.event(next(ids))] if it.status_code != 202])
    assert (refusal(full), full.headers["retry-after"]) == (
        (503, "TriggerQueueCapacityExceeded"),
        "2",
    )
    assert server.event(first).json()["deduplicated"]
    shop.release()
    eventually(lambda: server.event(next(ids)).status_code == 202)


def test_a_server_reaches_only_the_runs_of_its_own_task_queue(shop, address):  # noqa: F811
    (_, own), (_, other) = (
        shop.spawn(place=("--temporal", address, "--task-queue", uuid.uuid4().hex)) for _ in "ab"
    )
    run_id, request = own.refund()
    for path in (run_id, f"{run_id}/trace", f"{run_id}/events", "x" * 2000):
        assert refusal(other.get(f"/v1/runs/{path}")) == (404, "RunNotFound")
    assert refusal(other.post(request, APPROVE, "ana")) == (404, "RunNotFound")
    again = {"run_id": run_id, "inputs": {"order": "A-1", "amount": 500}}
    assert refusal(other.post("/v1/runs", again, "app")) == (409, "RunConflict")
    assert own.post(request, APPROVE, "ana").status_code == 200


@pytest.mark.parametrize(
    ("expression", "zone"),
    [
        ("30 2 * * *", "Europe/Paris"),
        ("0 9 15 * mon", "Australia/Adelaide"),
        ("5/20 1-3 * * 7", "America/New_York"),
    ],
)
def test_temporal_wakes_a_server_whenever_cron_is_due(address, expression, zone):  # noqa: F811
    """Through a whole year, and so through both changes of the clocks."""
    cron, start = Cron(expression, zone), datetime.now(UTC) + timedelta(days=1)

    async def woken():
        client, name, found = await Client.connect(address), uuid.uuid4().hex, set()
        action = ScheduleActionStartWorkflow("none", id=name, task_queue=name)
        await client.create_schedule(
            name, Schedule(action, wake_times(cron), state=ScheduleState(paused=True))
        )
        for day in range(0, 400, 50):
            request = ListScheduleMatchingTimesRequest(namespace=client.namespace, schedule_id=name)
            request.start_time.FromDatetime(start + timedelta(days=day))
            request.end_time.FromDatetime(start + timedelta(days=day + 51))
            answer = await client.workflow_service.list_schedule_matching_times(request, retry=True)
            found |= {it.seconds for it in answer.start_time}
        return found

    due = [cron.next_after(start.timestamp())]
    while due[-1] < (start + timedelta(days=366)).timestamp():
        due.append(cron.next_after(due[-1]))
    taken = sorted(it for it in asyncio.run(woken()) if cron.next_after(it - 1) == it)
    assert taken[: len(due)] == due
