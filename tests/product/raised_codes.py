"""A pytest plugin: a whole run of either suite fails unless Touba really raised each code.

`pytest --unraised-codes tests/FOLDER` lists what a part of the suite leaves out.
"""

import os
import tempfile
from pathlib import Path

import pytest

from tests.product.recording import code_recorder
from touba.diagnostics.catalogue import AREAS, CATALOGUE

# Only a real server raises these, so `make test-services` answers for them.
SERVICES_ONLY = Path(__file__).with_name("codes_of_services.txt")


def pytest_addoption(parser):
    parser.addoption("--unraised-codes", action="store_true", help="list the codes not raised")


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        return  # A worker of xdist inherits the recorder, like any other child.
    if is_whole_suite(config) or config.option.unraised_codes:
        config.pluginmanager.register(_Check(config))


def is_whole_suite(config):
    narrowing = ("keyword", "deselect", "ignore", "ignore_glob", "lf", "stepwise", "collectonly")
    return (
        config.args_source == config.ArgsSource.TESTPATHS
        and config.option.markexpr in ("services", "not services")
        and not any(config.getoption(it, None) for it in narrowing)
    )


def expected_codes(config):
    of_services = set(SERVICES_ONLY.read_text().split())
    return of_services if config.option.markexpr == "services" else CATALOGUE.keys() - of_services


class _Check:
    def __init__(self, config):
        self.config, self.lines = config, []
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        self.record = Path(folder.name, "codes")
        self.record.touch()
        environment = pytest.MonkeyPatch()
        config.add_cleanup(environment.undo)
        environment.setenv(code_recorder.VARIABLE, str(self.record))
        environment.setenv("PYTHONPATH", str(Path(code_recorder.__file__).parent), os.pathsep)
        code_recorder.start()

    def pytest_sessionfinish(self, session):
        raised = set(self.record.read_text().split())
        unraised = expected_codes(self.config) - raised
        for area in AREAS:
            if codes := sorted(area.CODES.keys() & unraised):
                self.lines.append(f"No test raised, of {area.__name__}: {' '.join(codes)}")
        # A reason for stopping, such as `human_approval_rejected`, is not a code.
        if unknown := sorted(it for it in raised - CATALOGUE.keys() if not it.islower()):
            self.lines.append(f"Raised, but not in the catalogue: {' '.join(unknown)}")
        if self.lines and is_whole_suite(self.config) and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        if self.lines:
            terminalreporter.section("codes", red=True)
        for line in self.lines:
            terminalreporter.line(line)
