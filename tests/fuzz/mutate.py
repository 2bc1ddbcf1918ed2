"""Mutation testing of the guard and of scope inference: `python -m tests.fuzz.mutate [FILE...]`.

Tests are collected once. Each mutant then runs in a forked child, which replaces the module in
memory and stops at the first failure, so no file is ever changed. Exits 1 if a mutant survives
that harmless_mutants.txt does not explain.
"""

import importlib
import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import Phase, settings

from tests.fuzz import profile
from tests.fuzz.mutants import mutants

ROOT = Path(__file__).parents[2]
GUARD_TESTS = ("tests/guard/", "test_the_guard_the_host", "test_the_oracle_has", "test_locks_")
SCOPE_TESTS = ("tests/compiler/", "test_the_compiler_agrees", "test_scope_inference")
TESTS_OF = {
    **{f"touba/guard/{it.name}": GUARD_TESTS for it in sorted(ROOT.glob("touba/guard/[a-z]*.py"))},
    "touba/compiler/scopes.py": SCOPE_TESTS,
    "touba/compiler/graphs.py": SCOPE_TESTS,
}
# These start commands, which would read the module from disk, or they are slow and add nothing.
LEFT_OUT = ("test_secrets", "test_host_files", "test_commands", "test_limits", "test_untidy")
SECONDS_FOR_A_TEST = 60
SURVIVED, KILLED = 0, 1


def swap(module, tree):
    """Run the tree as the module, and update every name that was imported from it."""
    before = dict(vars(module))
    exec(compile(tree, module.__file__, "exec"), vars(module))
    for other in [it for name, it in sys.modules.items() if name.startswith(("touba", "tests"))]:
        for name, value in list(vars(other).items()):
            if name in before and value is before[name] and not name.startswith("__"):
                setattr(other, name, getattr(module, name))


class Mutator:
    def __init__(self, files):
        self.files = files
        self.tried, self.survivors = 0, []

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call):
        """Only a child runs tests, and it has no use for a report."""
        if call.excinfo and not call.excinfo.errisinstance(pytest.skip.Exception):
            os._exit(KILLED)

    def pytest_runtestloop(self, session):
        session.config.pluginmanager.unregister(name="terminalreporter")
        items = [it for it in session.items if not any(part in it.nodeid for part in LEFT_OUT)]
        for file in self.files:
            chosen = [it for it in items if any(part in it.nodeid for part in TESTS_OF[file])]
            self.mutate(file, chosen)
        return True

    def mutate(self, file, items):
        module = importlib.import_module(file.removesuffix(".py").replace("/", "."))
        source = (ROOT / file).read_text(encoding="utf-8")
        if (failed := self.first_failure(module, source, items)) is not None:
            raise SystemExit(f"{items[failed].nodeid} fails with {file} unchanged")
        for mutant in mutants(source):
            self.tried += 1
            killer = self.first_failure(module, mutant.tree, items)
            if killer is None:
                self.survivors.append(f"{file}: {mutant.change}")
                print(f"survived {file}:{mutant.line}: {mutant.change}", flush=True)
            else:
                items.insert(0, items.pop(killer))  # It may well kill the next one too.
        print(f"finished {file}: {self.tried} mutants so far", flush=True)

    def first_failure(self, module, code, items):
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            status = KILLED
            try:
                swap(module, code)
                status = self.run(items, writing)
            finally:
                os._exit(status)
        os.close(writing)
        with open(reading, "rb") as progress:
            passed = len(progress.read())
        return None if os.waitpid(child, 0)[1] == SURVIVED else passed

    def run(self, items, progress):
        for item, following in zip(items, [*items[1:], None], strict=True):
            signal.alarm(SECONDS_FOR_A_TEST)
            item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
            os.write(progress, b".")
        return SURVIVED


def main(files):
    # An eighth of each property's seeded cases, and no shrinking of a failure.
    profile.SHARE = 1 / 8
    settings.register_profile("mutants", phases=[Phase.generate])
    settings.load_profile("mutants")
    mutator = Mutator(files or list(TESTS_OF))
    folders = [str(ROOT / "tests" / it) for it in ("guard", "compiler", "fuzz")]
    pytest.main(["-qs", "--tb=no", "--assert=plain", "-pno:cacheprovider", *folders], [mutator])
    explained = (ROOT / "tests/fuzz/harmless_mutants.txt").read_text(encoding="utf-8").splitlines()
    unexplained = [it for it in mutator.survivors if it not in explained]
    survived = f"{len(mutator.survivors)} survived"
    print(f"{mutator.tried} mutants, {survived}, {len(unexplained)} unexplained")
    print(*unexplained, sep="\n")
    return int(bool(unexplained) or not mutator.tried)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
