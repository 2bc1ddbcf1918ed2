"""Workers are really killed, and clients really interrupted."""

import asyncio
import signal

import pytest

from tests.runs.temporal.cluster import finish, payloads, wait_until
from tests.runs.temporal.programs import GATED, HANG_ONCE, READ_THEN_WRITE, desk

pytestmark = pytest.mark.services
START = ("exec", "desk.tb", "--run-id")
INPUTS = ("--inputs-json", '{"key": "k"}')


def hanging_worker(project):
    path = project.root / "hanging.pid"
    wait_until(path.exists)
    return int(path.read_text())


def tools_called(project):
    return [call["tool"] for call in project.calls()]


def kill_during_the_call(cluster):
    cluster.start_workers(2)
    client = cluster.start(*START, cluster.queue, *INPUTS)
    cluster.kill(hanging_worker(cluster.project))
    return finish(client)


def test_another_worker_makes_an_interrupted_read_again(project, cluster):
    desk(project, READ_THEN_WRITE, fetch=HANG_ONCE)
    outcome = kill_during_the_call(cluster)
    assert (outcome["exit"], outcome["result"]) == (0, "k")
    assert tools_called(project) == ["Fetch", "Fetch", "Save"]


def test_an_idempotent_write_is_sent_again_with_the_same_id(project, cluster):
    _, save = desk(project, READ_THEN_WRITE, save=HANG_ONCE)
    save["effect_contract"] = {"kind": "external_write", "retry_mode": "idempotency_key"}
    outcome = kill_during_the_call(cluster)
    assert (outcome["exit"], outcome["result"]) == (0, "k")
    first, second = (project.root / "effects.txt").read_text().split()
    assert first == second != "None"
    assert [it["attempt_index"] for it in payloads(outcome, "effect_dispatched")] == [1, 2]
    assert len(payloads(outcome, "memory_write_uncertain")) == 1
    assert tools_called(project) == ["Fetch", "Save", "Save"]


def test_any_other_write_halts_until_an_operator_resolves_it(project, cluster):
    desk(project, READ_THEN_WRITE, save=HANG_ONCE)
    outcome, run = kill_during_the_call(cluster), cluster.queue
    assert (outcome["exit"], outcome["reason"]) == (1, "EffectOutcomeUnknown")
    assert "touba runs resolve" in outcome["stderr"]
    assert cluster.outcome("resume", run)["reason"] == "EffectOutcomeUnknown"

    resolve = ("runs", "resolve", run, "--applied", "--value-json")
    assert "ToolOutputSchemaInvalid" in cluster.cli(*resolve, "7").stderr
    assert cluster.cli(*resolve, '"found"').returncode == 0
    outcome = cluster.outcome("resume", run)
    assert (outcome["exit"], outcome["result"]) == (0, "found")
    assert len(payloads(outcome, "memory_write_uncertain")) == 1
    assert tools_called(project) == ["Fetch", "Save"]


def test_an_approval_survives_a_restart_of_both_workers(project, cluster):
    desk(project, GATED)
    cluster.start_workers(2)
    paused = cluster.exec()
    assert (paused["exit"], paused["reason"]) == (3, "human_approval_pending")
    run, signer = paused["run_id"], ("--as", "ana", "--role", "editor")
    cluster.stop()
    cluster.start_workers(2)
    assert "HumanApprovalRoleRequired" in cluster.cli("approve", run, "--as", "bo").stderr
    assert cluster.cli("approve", run, *signer).returncode == 0
    cluster.stop()
    cluster.start_workers(2)
    assert "RequestAlreadyDecided" in cluster.cli("reject", run, *signer).stderr

    racing = [cluster.start("resume", run) for _ in range(3)]
    assert [finish(client)["result"] for client in racing] == ["k"] * 3
    assert tools_called(project) == ["Fetch", "Save"]

    cluster.stop()
    assert cluster.outcome("resume", run)["result"] == "k"
    assert "Approved by ana" in cluster.cli("runs", "show", run).stdout
    assert "RequestAlreadyDecided" in cluster.cli("approve", run, *signer).stderr


def test_ctrl_c_ends_a_write_and_keeps_the_trace(project, cluster):
    desk(project, READ_THEN_WRITE, save=HANG_ONCE)
    cluster.start_workers()
    run = cluster.queue
    client = cluster.start(*START, run, *INPUTS)
    hanging_worker(project)
    assert "RunBusy" in cluster.cli("runs", "delete", run).stderr
    client.send_signal(signal.SIGINT)
    outcome = finish(client)
    assert (outcome["exit"], outcome["reason"]) == (5, "cancelled")
    assert [it["reason"] for it in payloads(outcome, "memory_write_uncertain")] == ["cancelled"]

    assert cluster.outcome("resume", run)["reason"] == "EffectOutcomeUnknown"
    assert cluster.cli("runs", "resolve", run, "--not-applied").returncode == 0
    assert cluster.outcome("resume", run)["result"] == "k"
    assert tools_called(project) == ["Fetch", "Save", "Save"]


def test_a_timeout_cancels_a_read_which_a_resume_makes_again(project, cluster):
    desk(project, READ_THEN_WRITE, fetch=HANG_ONCE)
    cluster.start_workers()
    outcome = cluster.exec(*INPUTS, "--run-timeout-ms", 3000)
    assert (outcome["exit"], outcome["reason"]) == (5, "timeout")
    (project.root / "hanging.pid").touch()
    assert cluster.outcome("resume", outcome["run_id"])["result"] == "k"


def test_sigterm_lets_a_write_finish_and_the_run_outlives_its_client(project, cluster):
    wait = "while not pathlib.Path('go').exists(): await asyncio.sleep(0.05)\nreturn value"
    desk(project, READ_THEN_WRITE, save=wait)
    (worker,) = cluster.start_workers()
    client = cluster.start(*START, cluster.queue, *INPUTS)
    wait_until(lambda: project.calls("Save"))
    client.kill()
    client.communicate()
    worker.terminate()
    wait_until(lambda: "Stopping" in cluster.log.read_text())
    project.write("go", "")
    assert worker.wait(60) == 0
    cluster.start_workers()
    assert cluster.outcome("resume", cluster.queue)["result"] == "k"
    assert tools_called(project) == ["Fetch", "Save"]


def test_temporals_own_cancel_is_like_ctrl_c(project, local):
    desk(project, READ_THEN_WRITE, fetch="await asyncio.sleep(600)")

    async def scenario():
        run = local.settings.task_queue
        running = asyncio.create_task(local.start(run, key="k"))
        await asyncio.to_thread(wait_until, project.calls)
        await local.handle(run).cancel()
        assert (await running).status == "cancelled"
        project.resources.clear()
        desk(project, READ_THEN_WRITE)
        project.save()
        return await local.resume(run)

    assert local.run(scenario).result == "k"
