"""The plugin in `raised_codes.py`, which holds the tests to the catalogue of codes."""

import os
import subprocess
import sys
from pathlib import Path

from tests.product.raised_codes import SERVICES_ONLY
from touba.diagnostics.catalogue import CATALOGUE

ROOT = Path(__file__).parents[2]

SMALL_SUITE = """
import subprocess, sys
import pytest, touba

def test_in_this_process():
    with pytest.raises(touba.ToubaError):
        touba.load("absent.air.json")

def test_in_a_child():
    command = "import sys, touba.cli; sys.argv[1:] = ['inspect', 'absent']; touba.cli.touba()"
    assert subprocess.run([sys.executable, "-c", command]).returncode

def test_that_only_names_codes():
    touba.ToubaError("SealKeyExists", "made by a test")  # SealKeyExposed
"""


def test_the_codes_left_to_the_services_suite_exist():
    assert set(SERVICES_ONLY.read_text().split()) - CATALOGUE.keys() == set()


def test_a_suite_fails_for_each_code_that_it_names_but_does_not_raise(project):
    project.write("pytest.ini", "[pytest]\ntestpaths = suite\naddopts = -m 'not services'\n")
    project.write("suite/test_small.py", SMALL_SUITE)
    plugins = ["-p", "xdist", "-p", "tests.product.raised_codes"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *plugins, "--numprocesses", "1"],
        env={**os.environ, "PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "3 passed" in done.stdout) == (1, True), done.stdout + done.stderr
    of_services = set(SERVICES_ONLY.read_text().split())
    not_listed = CATALOGUE.keys() - set(done.stdout.split()) - of_services
    assert not_listed == {"AirInvalid", "AuditFileUnreadable"}
