import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.project import BIN, DESK, FETCH_ONE
from tests.server.shop import eventually
from touba.trace.seal_keys import generate

SLEEPER = """
    import os, pathlib, time
    pathlib.Path("pid.tmp").write_text(str(os.getpid()))
    os.rename("pid.tmp", "pid")
    time.sleep(600)
"""


@pytest.fixture
def binding(project):
    project.source(DESK, FETCH_ONE)
    return project.bind("Fetch", "read", body='print("a log line")\nreturn "red \\x1b[31m \\x9b"')


def trace_kinds(project):
    return [event["kind"] for event in json.loads((project.root / "t.json").read_text())["events"]]


def test_stdout_holds_only_the_result_and_no_escape_code(project, binding):
    shown = project.exec()
    assert (shown.stdout, shown.stderr) == ("red \\x1b[31m \\x9b\n", "a log line\n")
    enveloped = project.exec("--output", "json").stdout
    assert json.loads(enveloped)["result"] == "red \x1b[31m \x9b"
    assert "\x9b" not in enveloped


def test_a_refusal_names_the_layer_the_file_and_the_line_to_add(project, binding):
    binding["memories"] = []
    done = project.exec("--trace-out", "t.json")
    assert (done.returncode, done.stdout) == (1, "")
    assert "In touba.manifest.json, add" in done.stderr
    assert '{"ref": "memory:desk/Ledger", "access": "read"}' in done.stderr
    assert "memory_access_refused" in trace_kinds(project)


@pytest.mark.parametrize(
    "options, status, code",
    [
        (["--inputs-json", "{oops"], 2, "ArgumentsInvalid"),
        (["--inputs", "{}"], 2, "use --inputs-json"),
        (["--host", "nowhere"], 2, "HostFolderNotFound"),
        (["--inputs-json", '{"extra": 1}'], 1, "EntryInputSchemaInvalid"),
        (["--entry", "Mian"], 1, "MissingEntry"),
    ],
)
def test_a_run_that_cannot_start_still_leaves_a_trace(project, binding, options, status, code):
    done = project.exec(*options, "--trace-out", "t.json")
    assert (done.returncode, trace_kinds(project)) == (status, ["admission_refused"])
    assert code in done.stderr


def test_an_unwritable_trace_is_found_before_anything_runs(project, binding):
    done = project.exec("--trace-out", "desk.tb/t.json")
    assert (done.returncode, project.calls()) == (2, [])
    assert "OutputWriteFailed" in done.stderr


@pytest.mark.parametrize("name", ["desk.tb", "runs.db", "key"])
def test_the_trace_never_replaces_the_program_the_state_or_the_key(project, binding, name):
    generate(project.root / "key")
    done = project.exec("--state", "runs.db", "--seal-key", "key", "--trace-out", f"./{name}")
    assert (done.returncode, project.calls()) == (2, [])
    assert "OutputWriteFailed" in done.stderr


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("command", ["touba exec desk.tb --host .", "toubac explain ParseError"])
def test_a_full_disk_under_stdout_is_one_error(project, binding, command, unbuffered):
    project.bind("Fetch", "read")
    project.save()
    program, *arguments = command.split()
    env = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    with open("/dev/full", "wb") as full:
        done = subprocess.run(
            [BIN / program, *arguments], stdout=full, stderr=subprocess.PIPE, env=env, text=True
        )
    said = "error[OutputWriteFailed]: cannot write the output: No space left on device\n"
    assert (done.returncode, done.stderr) == (2, said)


def test_a_summary_names_a_trace_file_that_is_not_utf_8(project, binding):
    done = project.exec("--output", "run-summary", "--trace-out", os.fsdecode(b"\xff.json"))
    assert json.loads(done.stdout)["trace_ref"] == "file:\\udcff.json"


def test_a_second_signal_of_any_kind_kills_a_run_that_will_not_end(project, binding):
    body = 'pathlib.Path("began").touch()\ntime.sleep(600)'
    project.bind("Fetch", "read", body=body)["timeout_ms"] = 600_000
    project.save()
    with project.start("touba", "exec", "desk.tb", "--host", ".") as run:
        try:
            eventually((project.root / "began").exists)
            run.send_signal(signal.SIGINT)
            eventually(lambda: not catches(run, signal.SIGINT))
            run.send_signal(signal.SIGTERM)
            assert run.wait(60) == -signal.SIGTERM
        finally:
            run.kill()


def catches(process, number):
    mask = Path(f"/proc/{process.pid}/status").read_text().partition("SigCgt:")[2].split()[0]
    return int(mask, 16) >> (number - 1) & 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_handler_and_the_trace_is_written(project, binding, number):
    project.write("sleeper.py", SLEEPER)
    binding["handler"] = {"kind": "process", "command": "python3", "args": ["sleeper.py"]}
    binding["timeout_ms"] = 600_000
    project.save()
    with project.start("touba", "exec", "desk.tb", "--host", ".", "--trace-out", "t.json") as run:
        eventually((project.root / "pid").exists)
        run.send_signal(number)
        assert run.wait() == 5
    assert trace_kinds(project)[-2:] == ["run_cancelled", "run_completed"]
    with pytest.raises(ProcessLookupError):
        os.kill(int((project.root / "pid").read_text()), 0)


def test_a_timeout_cancels_even_pure_code(project):
    project.strategy("while 1 < 2\n    bind n as Int = 1")
    many = str(10**12)
    limits = ["--max-steps", many, "--max-loop-iterations", many, "--run-timeout-ms", "50"]
    done = project.exec(*limits, "--output", "json")
    assert (done.returncode, json.loads(done.stdout)["reason"]) == (5, "timeout")


def test_running_air_imports_neither_the_compiler_nor_a_database(project, binding):
    project.program().save(project.root / "desk.air.json")
    project.save()
    env = {"PYTHONPROFILEIMPORTTIME": "1"}
    done = project.cli("touba", "exec", "desk.air.json", "--host", ".", env=env)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "touba.guard.admission" in imported
    assert not imported & {"lark", "touba.compiler", "sqlite3", "rich", "jinja2"}
