"""Damaged sources and host files give our own error, never another exception."""

import json
import re
from pathlib import Path

from hypothesis import given, note

from tests.fuzz import projects
from tests.fuzz.contracts import CANARY, LEAKS
from tests.fuzz.damage import ODD_VALUES, damaged, garbled
from tests.fuzz.profile import cases, generated
from tests.fuzz.stage import VERSIONS, compile_files, everything_said
from tests.fuzz.worlds import valid_world
from tests.guard.desk import CLERK, NOTES, RECALL, SEARCH, SOURCE, STORE, Desk
from touba import ToubaError
from touba.air import codec
from touba.compiler.access import report
from touba.diagnostics.catalogue import CATALOGUE
from touba.diagnostics.render import render
from touba.documents.json_text import parse_document
from touba.host.secret_stores import read_dotenv

EVERY_CONSTRUCT = (Path(__file__).parents[2] / "fixtures/formats/touba-air-tree-v1.tb").read_text()
WORD = re.compile(r"\w+|[^\w\s]")
PIECES = [*'\n\t\r\0"{}[]()#.,-\\é\u202e\ufeff', "    ", "\n    ", 'f"{', "9" * 30, "\\ud800"]


def damaged_source(dice):
    files = dice.pick([{"app.tb": EVERY_CONSTRUCT}, {"app.tb": SOURCE}, None])
    files = files or projects.sources(valid_world(dice))
    name = dice.pick(files)
    for _ in range(1 + dice.below(3)):
        text, move = files[name], dice.below(5)
        lines, words = text.split("\n"), list(WORD.finditer(text))
        if move == 0 or not words:
            files[name] = garbled(dice, text, PIECES)
        elif move < 3:
            old, new = dice.pick(words), dice.pick(words)
            files[name] = text[: old.start()] + new[0] + text[old.end() :]
        else:
            at = dice.below(len(lines))
            lines[at : at + move - 3] = [dice.pick(lines)] * dice.below(2)
            files[name] = "\n".join(lines)
    return files


@cases(200)
@given(generated(damaged_source))
def test_a_damaged_source_is_diagnosed_or_gives_air_that_loads(files):
    compilation = compile_files(files)
    assert all(it.code in CATALOGUE and it.line >= 1 for it in compilation.diagnostics)
    assert "\x1b" not in render(compilation.diagnostics, colour=False)
    if compilation.program:
        air = parse_document(codec.encode(compilation.program).decode(), "air", code="AirInvalid")
        assert codec.decode(air).program == compilation.program
        report(compilation.program)


def full_host():
    """Every key that the three files can have."""
    desk = Desk()
    fields = {"size": {"type": "integer", "min": 1, "max": 9}, "tag": {"type": "string"}}
    desk.bindings[RECALL] |= {
        "memories": [{"ref": NOTES, "access": "read", "content": "result"}],
        "grants": ["memory_read", "secret_read"],
        "secrets": ["DESK_KEY"],
        "payload_constraints": {
            "input": {"key": {"non_empty": True, "max_length": 9, "allowed_values": ["k", 1]}},
            "output": {"$": {"max_length": 9}},
        },
        "sandbox": {"required": False, "profile": "default", "read_paths": ["data"]},
        "configuration": {
            "schema": {"schema_version": "touba-handler-configuration-v1", "fields": fields},
            "values": {"size": 3, "tag": "a"},
        },
    }
    desk.bindings[SEARCH]["memories"][0]["content"] = "result.title"
    desk.bindings[STORE]["effect_contract"] = {"kind": "external_write", "retry_mode": "none"}
    desk.bindings[STORE]["approval_policy"] = {"role": "lead", "timeout_ms": 5}
    desk.manifest["run_limits"] = {"max_steps": 50, "max_tool_calls": 5}
    desk.backends[NOTES] |= {
        "config": {"url": "https://notes.example", "pool": {"sizes": [1, 2]}},
        "secrets": ["DESK_KEY"],
        "required_secrets": ["DESK_KEY"],
        "limits": {"max_payload_bytes": 9999},
        "integrity": {"refuse_evidence": ["digest_reported"], "revoked_digests": ["ab"]},
    }
    desk.resources["required_resources"] = [NOTES]
    source = {"source": "env", "name": "DESK_KEY", "status": "active", "expires_at": "2999-01-01"}
    desk.secrets = {"secrets": {"DESK_KEY": source}}
    return desk


def damaged_host(dice):
    desk, kind = full_host(), dice.pick([*VERSIONS, "manifest", "resources"])
    plants = dice.pick([ODD_VALUES, ODD_VALUES, LEAKS[2:], [CLERK, NOTES, RECALL, "write"]])
    whole = VERSIONS[kind] | getattr(desk, kind)
    text = json.dumps(damaged(dice, whole, plants, dice.pick([1, 1, 2, 5])), indent=1)
    if dice.one_in(5):
        text = garbled(dice, text, [*PIECES, "1e999", "NaN", "[" * 2000, '"grants": [],'])
        # A canary that was cut from the `:` or `=` before it is a plain word, and may be named.
        text = re.sub(f"(?<!=)(?<!app:){CANARY}", "word", text)
    return kind, text


def check_host(kind, text):
    desk = full_host()
    setattr(desk, kind, text)
    try:
        said = "".join(map(str, desk.check()))
        for entry in ("Main", "Delegate"):
            outcome = desk.run(entry)
            assert outcome.reason != "GuardCheckFailed"
            said += everything_said(outcome)
    except ToubaError as error:
        assert error.code in CATALOGUE
        assert all(it.file == f"touba.{kind}.json" for it in error.diagnostics[:1])
        said = str(error)
    assert CANARY not in said


def test_the_undamaged_host_runs():
    assert all(it.severity == "warning" for it in full_host().check())
    assert [full_host().run(it).reason for it in ("Main", "Delegate")] == ["completed"] * 2


@cases(400)
@given(generated(damaged_host, 60))
def test_a_damaged_host_file_is_diagnosed_and_never_quoted(case):
    note(case[1])
    check_host(*case)


def dotenv_file(dice):
    characters = ["a", "#", " ", "=", "$", "{", "é", "\\\\", "\\b", '"', "'", "\t"]
    values, lines = {}, []
    for name in dice.some(["A", "B", "LONG_NAME_2"], 3):
        value = "".join(dice.pick(characters) for _ in range(dice.below(6)))
        forms = ['"' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\t", "\\t") + '"']
        forms += [f"'{value}'"] * ("'" not in value)
        forms += [value] * (not set(value) & set(" \t\"'#"))
        values[name] = value
        lines += dice.some(["", "  ", "# a = 'comment"], 1)
        before, after = dice.pick(["", "export ", "  "]), dice.pick(["", "  ", " # note"])
        lines.append(f"{before}{name}{dice.pick(['=', ' = '])}{dice.pick(forms)}{after}")
    return values, dice.pick(["", "\ufeff"]) + dice.pick(["\n", "\r\n"]).join(lines)


@cases(100)
@given(generated(dotenv_file, 60))
def test_a_dotenv_file_gives_back_what_was_written(tmp_path_factory, case):
    path = tmp_path_factory.getbasetemp() / "fuzz.env"
    path.write_bytes(case[1].encode())
    assert read_dotenv(path) == case[0]
