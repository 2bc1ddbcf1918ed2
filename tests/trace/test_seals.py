import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.audit.traces import Run, digest, saved, touba
from touba.diagnostics import ToubaError
from touba.trace import seal_keys, seal_log
from touba.trace.seal import Sealer
from touba.trace.seal_check import FolderCheck

TRACES, LOG = Path("traces"), Path("traces/seals.log")
WRITER = """
import itertools, pathlib, sys
from touba.trace.seal import Sealer
sealer = Sealer("key")
for index in itertools.islice(itertools.count(), int(sys.argv[2])):
    sealer.write(pathlib.Path(f"traces/{sys.argv[1]}-{index}.json"), [b"[]"])
    print(flush=True)
"""


def trace_bytes(run_id):
    return json.dumps(Run(run_id).tool("r", "Recall", read="F").trace()).encode()


@pytest.fixture(autouse=True)
def sealer(tmp_path, monkeypatch):
    """A key, and the sealed traces a, b and c."""
    monkeypatch.chdir(tmp_path)
    assert touba("seal", "keygen", "key").exit_code == 0
    sealer = Sealer("key")
    for name in "abc":
        sealer.write(TRACES / f"{name}.json", [trace_bytes(name)])
    return sealer


def check(*options, folder=TRACES):
    """The lines that name a fault."""
    done = touba("seal", "check", folder, "--key", "key.pub", *options)
    faults = [line for line in done.stdout.splitlines() if ": " in line]
    assert done.exit_code == bool(faults)
    return faults


def kinds():
    return [tuple(line.split(": ")[:2]) for line in check()]


def edit_log(edit):
    LOG.write_bytes(b"".join(edit(LOG.read_bytes().splitlines(keepends=True))))


def code_of(action, *arguments):
    with pytest.raises(ToubaError) as raised:
        action(*arguments)
    return raised.value.code


def test_a_jwt_library_can_check_the_chain():
    previous, key = None, Path("key.pub").read_text()
    for name, line in zip("abc", LOG.read_bytes().splitlines(), strict=True):
        claims = jwt.decode(line, key, algorithms=["EdDSA"])
        assert abs(claims.pop("iat") - time.time()) < 3600
        sealed = sha256(trace_bytes(name)).hexdigest()
        assert claims == {"file": f"{name}.json", "sha256": sealed, "previous": previous}
        previous = sha256(line).hexdigest()
    printed = touba("seal", "check", TRACES, "--key", "key.pub").stdout
    assert printed == f"3 traces unchanged, 0 faults\nhead {previous}\n"


def test_the_stored_sample_still_checks(pytestconfig):
    sample = pytestconfig.rootpath / "fixtures/formats/touba-seals-v1"
    shutil.copy(sample / "key.pub", "key.pub")
    assert check("--head", (sample / "head.txt").read_text(), folder=sample) == []


def test_each_changed_missing_and_unsealed_trace_is_named():
    (TRACES / "a.json").write_bytes(trace_bytes("x"))
    (TRACES / "b.json").rename(TRACES / "b.trace")
    (TRACES / "cut.json").write_text("{")
    (TRACES / "notes.txt").write_text("not a trace")
    saved(TRACES / "package.json", {"name": "not a trace"})
    assert kinds() == [
        ("changed", "traces/a.json"),
        ("missing", "traces/b.json"),
        ("unsealed", "traces/b.trace"),
        ("unsealed", "traces/cut.json"),
    ]


def test_a_later_line_replaces_an_earlier_one(sealer):
    sealer.write(TRACES / "a.json", [trace_bytes("again")])
    assert check() == []
    (TRACES / "a.json").write_bytes(trace_bytes("a"))
    assert kinds() == [("changed", "traces/a.json")]


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda it: it[1:], "line 1: the line before it was removed"),
        (lambda it: [it[0], it[2]], "line 2: the line before it was removed"),
        (lambda it: [it[0], it[2], it[1]], "lines 2 to 3: the line before it"),
        (lambda it: [*it, it[0]], "line 4: the line before it"),
        (lambda it: [it[0], it[1][:-20] + b"A" * 19 + b"\n", it[2]], "line 2: changed"),
        (lambda it: [it[0], b"\xff\x00\x1b[2J\n", *it[1:]], "line 2: not a seal"),
        (lambda it: [b"x" * 100_000 + b"\n", *it], "line 1: not a seal"),
        (lambda it: [*it[:2], it[2][:50]], "line 3: cut short"),
        (lambda it: [], "it is empty"),
    ],
)
def test_each_break_in_the_log_is_named(edit, said):
    edit_log(edit)
    assert check()[0].startswith(f"break: {LOG}: {said}")


def test_a_cut_off_end_shows_only_against_a_kept_head(sealer):
    head = sha256(LOG.read_bytes().splitlines()[-1]).hexdigest()
    sealer.write(TRACES / "d.json", [trace_bytes("d")])
    assert check("--head", f"sha256:{head.upper()}") == []
    edit_log(lambda lines: lines[:2])
    for name in "cd":
        (TRACES / f"{name}.json").unlink()
    assert check() == []
    assert "cut off" in check("--head", head)[0]
    assert touba("seal", "check", TRACES, "--key", "key.pub", "--head", "abc").exit_code == 2


def test_a_log_as_an_editor_saved_it_checks_and_goes_on(sealer):
    LOG.write_bytes(b"\xef\xbb\xbf" + LOG.read_bytes().replace(b"\n", b" \r\n").rstrip())
    assert check() == []
    sealer.write(TRACES / "d.json", [trace_bytes("d")])
    assert check() == []


@pytest.mark.parametrize(
    ("claims", "algorithm"),
    [
        *(({"file": it}, "EdDSA") for it in ("../key", "", "seals.log", "a\0", "\ud800", 7)),
        ({"sha256": None}, "EdDSA"),
        ({}, "none"),
    ],
)
def test_a_line_that_is_no_seal_of_this_folder_is_a_break(claims, algorithm):
    claims = {"file": "a.json", "sha256": "0" * 64, "iat": 1} | claims
    key = Path("key").read_text() if algorithm == "EdDSA" else None
    edit_log(lambda lines: [*lines, jwt.encode(claims, key, algorithm).encode() + b"\n"])
    assert kinds() == [("break", str(LOG))]


def test_odd_names_are_sealed_and_printed_as_text(sealer):
    names = ["\x1b[2J\n.json", "é '\".json", os.fsdecode(b"\xff.json"), "\x01" * 255]
    for name in names:
        sealer.write(TRACES / name, [b"[]"])
    assert check() == []
    for name in names:
        (TRACES / name).unlink()
    assert [line.isprintable() for line in check()] == [True] * 4


def test_pipes_and_links_neither_hang_nor_get_written(sealer):
    (TRACES / "a.json").unlink()
    os.mkfifo(TRACES / "a.json")
    assert kinds() == [("unreadable", "traces/a.json")]
    for name in ("a.json", "seals.log"):
        assert code_of(sealer.check, TRACES / name) == "OutputWriteFailed"
    LOG.rename("elsewhere")
    LOG.symlink_to("../elsewhere")
    assert code_of(sealer.check, TRACES / "d.json") == "SealLogUnusable"
    LOG.unlink()
    os.mkfifo(LOG)
    assert kinds()[0] == ("break", str(LOG))
    assert code_of(sealer.write, TRACES / "d.json", [b"kept"]) == "SealLogUnusable"
    assert (TRACES / "d.json").read_bytes() == b"kept"


def test_a_log_that_stays_locked_is_an_error(sealer, monkeypatch):
    monkeypatch.setattr(seal_log, "LOCK_WAIT_SECONDS", 0)
    with LOG.open("rb") as log, seal_log.locked(log, exclusive=True):
        assert code_of(sealer.check_folder, TRACES) == "SealLogUnusable"


def test_a_folder_without_a_log_is_not_all_clear():
    LOG.unlink()
    assert [kind for kind, _ in kinds()] == ["break", "unsealed", "unsealed", "unsealed"]
    done = touba("seal", "check", "absent", "--key", "key.pub")
    assert (done.exit_code, "AuditFileUnreadable" in done.stderr) == (1, True)


def test_the_log_goes_on_unbroken_wherever_a_writer_stopped(sealer):
    *earlier, last = LOG.read_bytes().splitlines(keepends=True)
    for written in [*range(0, len(last), 13), len(last) - 2, len(last) - 1]:
        LOG.write_bytes(b"".join(earlier) + last[:written])
        sealer.write(TRACES / "d.json", [trace_bytes("d")])
        is_whole = written == len(last) - 1
        assert kinds() == ([] if is_whole else [("unsealed", "traces/c.json")])


def test_a_trace_that_fails_half_way_leaves_the_sealed_one(sealer):
    def chunks():
        yield b"{"
        raise OSError(28, "No space left on device")

    assert code_of(sealer.write, TRACES / "a.json", chunks()) == "OutputWriteFailed"
    assert (check(), len(os.listdir(TRACES))) == ([], 4)


def test_threads_keep_one_log_and_a_check_meanwhile_finds_nothing(sealer):
    key = seal_keys.read_public(Path("key.pub"))
    with ThreadPoolExecutor(6) as pool:
        writes = [
            pool.submit(sealer.write, TRACES / f"{index % 7}.json", [trace_bytes(str(index))])
            for index in range(60)
        ]
        while not writes[-1].done():
            assert list(FolderCheck(TRACES, key).faults()) == []
    assert [it.result() for it in writes] == [None] * 60
    assert (check(), len(LOG.read_bytes().splitlines())) == ([], 63)


@pytest.mark.services
def test_processes_keep_one_log_although_some_are_killed(sealer):
    def start(name, count):
        command = [sys.executable, "-c", WRITER, name, str(count)]
        return subprocess.Popen(command, stdout=subprocess.PIPE)

    steady = [start(f"steady{index}", 100) for index in range(3)]
    for index in range(8):
        with start(f"killed{index}", 10**6) as victim:
            victim.stdout.readline()
            time.sleep(index * 0.0013)
            victim.kill()
        assert victim.returncode == -signal.SIGKILL
    assert [it.communicate()[0] for it in steady] == [b"\n" * 100] * 3
    sealer.write(TRACES / "last.json", [b"[]"])
    # A writer that was killed between a trace and its line may leave that one trace unsealed.
    assert all(kind == "unsealed" and "killed" in path for kind, path in kinds())


def test_keygen_makes_a_private_file_and_never_replaces_a_key():
    assert Path("key").stat().st_mode & 0o777 == 0o600
    before = Path("key").read_bytes()
    assert code_of(seal_keys.generate, Path("key")) == "SealKeyExists"
    assert Path("key").read_bytes() == before


def test_each_fault_of_a_key_has_its_name():
    pem = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8)
    ours, other = seal_keys.read_private(Path("key")), ec.generate_private_key(ec.SECP256R1())
    Path("curve").write_bytes(other.private_bytes(*pem, serialization.NoEncryption()))
    password = serialization.BestAvailableEncryption(b"word")
    Path("encrypted").write_bytes(ours.private_bytes(*pem, password))
    Path("empty").touch()
    os.mkfifo("pipe")
    for name in ("key.pub", "curve", "encrypted", "empty"):
        assert code_of(Sealer, name) == "SealKeyInvalid"
    for name in ("absent", "traces", "pipe"):
        assert code_of(Sealer, name) == "SealKeyUnreadable"
    for mode in (0o644, 0o640, 0o602):
        Path("key").chmod(mode)
        assert code_of(Sealer, "key") == "SealKeyExposed"
    done = touba("seal", "check", TRACES, "--key", "key")
    assert (done.exit_code, "SealKeyInvalid" in done.stderr) == (1, True)


def test_another_key_can_neither_go_on_with_a_log_nor_pass_it(sealer):
    seal_keys.generate(Path("other"))
    assert code_of(Sealer("other").check, TRACES / "d.json") == "SealKeyMismatch"
    edit_log(lambda lines: [*lines[:2], lines[2][:-20] + b"A" * 19 + b"\n"])
    sealer.check(TRACES / "d.json")
    shutil.copy("other.pub", "key.pub")
    assert "lines 1 to 3: changed, or signed with another key" in check()[0]


def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "jwt", None)
    monkeypatch.delitem(sys.modules, "touba.trace.seal_keys")
    with pytest.raises(ToubaError) as raised:
        __import__("touba.trace.seal_keys")
    assert (raised.value.code, "touba[seal]" in raised.value.help) == ("SealExtraMissing", True)


@pytest.mark.parametrize(
    "command", [["inspect", "traces/a.json"], ["lineage", digest("F"), TRACES]]
)
def test_the_readers_say_first_what_is_changed_or_missing(command):
    command = [*command, "--key", "key.pub"]
    done = touba(*command)
    assert (done.exit_code, done.stderr) == (0, "")
    assert "- seals: No sealed trace is changed or missing." in done.stdout
    (TRACES / "a.json").write_bytes(trace_bytes("x"))
    (TRACES / "b.json").unlink()
    done = touba(*command)
    assert done.exit_code == 1
    assert [line.split(": ")[1:3] for line in done.stdout.splitlines()[:2]] == [
        ["changed", "traces/a.json"],
        ["missing", "traces/b.json"],
    ]
    answer = json.loads(touba(*command, "--format", "json").stdout)
    assert (answer["seals"]["fault_count"], "a.json" in answer["notes"][0]) == (2, True)
    (TRACES / "a.json").write_text("{")
    assert touba(*command).stdout.startswith("seal check: changed: traces/a.json")


def test_the_readers_want_a_seal_on_every_trace_that_they_read():
    Run("d").save(TRACES)
    Run("e").save(TRACES / "deeper")
    assert touba("inspect", "traces/a.json", "--key", "key.pub").exit_code == 0
    assert "unsealed: traces/d.json" in touba("inspect", "traces/d.json", "--key", "key.pub").stdout
    printed = touba("lineage", digest("F"), TRACES, "--key", "key.pub").stdout
    assert "unsealed: traces/d.json" in printed
    assert "unsealed: traces/deeper/e.json" in printed


def test_a_sealed_trace_that_became_a_link_to_another_folder_is_changed(sealer):
    sealer.write(Path("other/x.json"), [trace_bytes("x")])
    Path("latest.json").symlink_to("other/x.json")
    assert touba("inspect", "latest.json", "--key", "key.pub").exit_code == 0
    (TRACES / "a.json").unlink()
    (TRACES / "a.json").symlink_to("../other/x.json")
    done = touba("inspect", "traces/a.json", "--key", "key.pub")
    assert (done.exit_code, "changed: traces/a.json" in done.stdout) == (1, True)


def test_another_key_does_not_remove_a_lone_seal_that_lost_its_newline():
    seal_keys.generate(Path("other"))
    edit_log(lambda lines: [lines[0].rstrip()])
    before = LOG.read_bytes()
    assert code_of(Sealer("other").check, TRACES / "d.json") == "SealKeyMismatch"
    assert LOG.read_bytes() == before


def test_a_first_line_that_was_cut_short_is_removed(sealer):
    first = LOG.read_bytes().splitlines()[0]
    for length in range(len(first) - 90, len(first)):
        LOG.write_bytes(first[:length])
        sealer.check(TRACES / "d.json")
        assert LOG.read_bytes() == b""
