import json
import sys
from pathlib import Path

import pytest

from touba.cli import toubac as main
from touba.diagnostics.catalogue import CATALOGUE

GOOD = "module app\ntool Ping\n    gives Text\nstrategy Main\n    uses Ping\n    do\n        Ping\n"
WARNS = GOOD + "        give not true == false\n"
BAD = GOOD + "        give missing\n"


@pytest.fixture
def toubac(tmp_path, monkeypatch, capsys):
    def run(source, *arguments):
        Path("app.tb").write_text(source)
        monkeypatch.setattr(sys, "argv", ["toubac", *arguments])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    return run


def test_air_goes_to_stdout_or_a_file_and_warnings_to_stderr(toubac):
    status, air, errors = toubac(WARNS, "compile", "app.tb")
    assert (status, json.loads(air)["module"]) == (0, "module:app")
    assert errors.startswith("warning[AmbiguousNegation]")
    assert toubac(WARNS, "compile", "app.tb", "-o", "out/app.json") == (0, "", errors)
    assert Path("out/app.json").read_text() == air


def test_out_and_stdout_say_where_the_air_goes(toubac):
    air = toubac(GOOD, "compile", "app.tb")[1]
    assert toubac(GOOD, "compile", "app.tb", "--stdout") == (0, air, "")
    assert toubac(GOOD, "compile", "app.tb", "--out", "a.air.json") == (0, "", "")
    assert toubac(GOOD, "compile", "app.tb", "--out", "b.air.json", "--stdout") == (0, air, "")
    assert Path("a.air.json").read_text() == Path("b.air.json").read_text() == air
    assert toubac(GOOD, "compile", "app.tb", "--out", "c.json", "-o", "d.json")[:2] == (2, "")


@pytest.mark.parametrize(("source", "options"), [(BAD, []), (WARNS, ["--strict"])])
def test_a_failed_compile_keeps_the_old_output(toubac, source, options):
    Path("app.json").write_text("old")
    status, printed, errors = toubac(source, "compile", "app.tb", "-o", "app.json", *options)
    assert (status, printed, Path("app.json").read_text()) == (1, "", "old")
    assert "Found 1 error." in errors


def test_a_flood_is_cut_short_and_no_warning_hides_an_error(toubac):
    warnings = "".join(f"        bind a{n} as Boolean = not true == false\n" for n in range(1_002))
    _, _, errors = toubac(GOOD + warnings + "        give missing\n", "check", "app.tb")
    assert errors.startswith("error[UnknownValue]")
    assert errors.count("warning[") == 999
    assert "3 more are not shown" in errors
    assert errors.endswith("toubac explain UnknownValue\n")


def test_the_output_never_replaces_a_source(toubac):
    status, _, errors = toubac(GOOD, "compile", "app.tb", "-o", "./app.tb")
    assert (status, Path("app.tb").read_text()) == (2, GOOD)
    assert "OutputWriteFailed" in errors


@pytest.mark.parametrize("arguments", [["gone.tb"], ["."], ["app.tb", "--root", "gone"]])
def test_what_cannot_be_read_is_bad_usage(toubac, arguments):
    assert toubac(GOOD, "check", *arguments)[:2] == (2, "")


def test_check_prints_json_for_success_and_failure(toubac):
    status, printed, _ = toubac(GOOD, "check", "app.tb", "--format", "json")
    assert (status, json.loads(printed)) == (0, {"diagnostics": []})
    status, printed, _ = toubac(BAD, "check", "app.tb", "--format", "json")
    [it] = json.loads(printed)["diagnostics"]
    assert (status, it["code"], it["file"]) == (1, "UnknownValue", "app.tb")
    assert (it["line"], it["column"]) == (8, 14)


def test_explain(toubac):
    status, printed, _ = toubac("", "explain", "parseerror")
    assert (status, printed.split()[:2]) == (0, ["ParseError", "(compile)"])
    listed = dict(line.split() for line in toubac("", "explain")[1].splitlines())
    assert listed == {code: entry.family for code, entry in CATALOGUE.items()}
    status, _, errors = toubac("", "explain", "ParseEror")
    assert status == 2
    assert "UnknownCode" in errors
    assert "`ParseError`?" in errors


def test_a_host_refusal_is_placed_in_a_file_that_opens(toubac):
    Path("src").mkdir()
    Path("src/app.tb").write_text(GOOD)
    Path("m.json").write_text('{"manifest_version": "touba-manifest-v1", "bindings": {}}')
    status, printed, _ = toubac("", "check", "src/app.tb", "--manifest=m.json", "--format=json")
    [it] = json.loads(printed)["diagnostics"]
    files = {place["file"] for place in [it, *it["related"]]}
    assert status == 1
    assert str(Path("src/app.tb")) in files
    assert all(Path(file).is_file() for file in files)
