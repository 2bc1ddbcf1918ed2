"""What a newcomer types before reading anything."""

import subprocess

import pytest

from tests.project import BIN


def run(program, *arguments):
    return subprocess.run([BIN / program, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("touba check main.tb", "`toubac check`"),
        ("toubac exec main.tb", "`touba exec`"),
        ("toubac main.tb", "`toubac check FILE` or `touba exec FILE`"),
    ],
)
def test_a_misplaced_command_names_the_one_that_was_meant(typed, meant):
    done = run(*typed.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert f"Did you mean {meant}?" in done.stderr


@pytest.mark.parametrize("program", ["touba", "toubac"])
def test_no_summary_is_cut_short(program):
    commands = run(program, "--help").stdout.partition("Show this message")[2]
    assert "compile" in commands
    assert "..." not in commands
