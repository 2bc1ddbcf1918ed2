"""Mutation testing of the rules of authority: `python -m tests.fuzz.mutate [FILE...]`.

Tests are collected once. Each mutant then runs in a forked child, which replaces the module in
memory and stops at the first failure, so no file is ever changed. Exits 1 if a mutant survives
that harmless_mutants.txt does not explain.
"""

import ast
import enum
import gc
import importlib
import os
import signal
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import Phase, settings

from tests.fuzz import profile
from tests.fuzz.mutants import mutants

ROOT = Path(__file__).parents[2]
GUARD_TESTS = ("tests/guard/",)
SCOPE_TESTS = ("test_scope_inference", "test_the_compiler_agrees", "tests/compiler/test_render")
FLOW_TESTS = ("test_a_program_that_is_seldom", "test_untrusted_data_never")
INFERENCE_TESTS = ("tests/compiler/labels/", "labels.tb", *FLOW_TESTS)
LABEL_TESTS = ("interpreter/test_labels", "interpreter/test_known", *FLOW_TESTS)


def modules(folder):
    return [it.relative_to(ROOT).as_posix() for it in sorted(ROOT.glob(f"{folder}/[a-z]*.py"))]


TESTS_OF = {
    **dict.fromkeys(modules("touba/guard"), GUARD_TESTS),
    "touba/guard/authorization.py": (*GUARD_TESTS, "test_locks_"),
    "touba/guard/preflight.py": (*GUARD_TESTS, "test_the_guard_the_host"),
    "touba/compiler/scopes.py": SCOPE_TESTS,
    "touba/compiler/graphs.py": (*SCOPE_TESTS, "test_graphs"),
    **dict.fromkeys(modules("touba/compiler/labels"), INFERENCE_TESTS),
    "touba/air/labels.py": (*GUARD_TESTS, *INFERENCE_TESTS),
    "touba/air/principals.py": (*GUARD_TESTS, "test_tenants", "tests/runtime/test_requests"),
    "touba/runtime/interpreter/known.py": ("interpreter/test_known",),
    "touba/runtime/interpreter/labels.py": LABEL_TESTS,
    "touba/runtime/interpreter/sites.py": LABEL_TESTS,
    "touba/runtime/interpreter/sources.py": LABEL_TESTS,
    "touba/runtime/agents/setbacks.py": ("test_setback", "test_uncertain_writes"),
}
# These start commands, which would read the module from disk, or they test only touba/host.
LEFT_OUT = ("test_secrets", "test_host_files", "test_manual")
CPU_SECONDS_FOR_A_TEST = 30
SECONDS_FOR_A_TEST = 180
"""Generous, or a busy machine would seem to kill mutants."""
SURVIVED, KILLED = 0, 1


def swap(module, tree):
    """Run the tree as the module, and update every name that was imported from it."""
    before = dict(vars(module))
    # An enum stays, since other modules hold its members as default arguments.
    enums = [name for name, it in before.items() if isinstance(it, enum.EnumType)]
    body = [it for it in tree.body if getattr(it, "name", None) not in enums]
    exec(compile(ast.Module(body, []), module.__file__, "exec"), vars(module))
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
        if session.testsfailed:
            pytest.exit("some tests cannot be collected")
        session.config.pluginmanager.unregister(name="terminalreporter")
        gc.freeze()  # Or each child would copy every page that the collector visits.
        items = [it for it in session.items if not any(part in it.nodeid for part in LEFT_OUT)]
        for file in self.files:
            chosen = [it for it in items if any(part in it.nodeid for part in TESTS_OF[file])]
            self.mutate(file, chosen)
        return True

    def mutate(self, file, items):
        module = importlib.import_module(file.removesuffix(".py").replace("/", "."))
        source = (ROOT / file).read_text(encoding="utf-8")
        has_passed, lines = run_forked(module, ast.parse(source), items, traced=True)
        if not has_passed:
            print(f"{items[len(lines)].nodeid} fails with {file} unchanged")
            pytest.exit("no mutant can be judged")
        lines_of = dict(zip(items, lines, strict=True))
        for mutant in mutants(source):
            self.tried += 1
            # No test is seen to run a line that runs on import, and any may depend on it.
            chosen = [it for it in items if mutant.line in lines_of[it]] or items
            has_passed, finished = run_forked(module, mutant.tree, chosen)
            if has_passed:
                self.survivors.append(f"{file}: {mutant.change}")
                print(f"survived {file}:{mutant.line}: {mutant.change}", flush=True)
            else:
                killer = chosen[len(finished)]  # It may well kill the next one too.
                items.insert(0, items.pop(items.index(killer)))
        print(f"finished {file}: {self.tried} mutants so far", flush=True)


def run_forked(module, tree, items, *, traced=False):
    """Whether all passed; and for each test that did, the lines of the module that it ran."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            swap(module, tree)
            _run(items, writing, module.__file__ if traced else None)
            os._exit(SURVIVED)
        finally:
            os._exit(KILLED)
    os.close(writing)
    with open(reading, "rb") as progress:
        lines = [set(map(int, it.split())) for it in progress]
    return os.waitpid(child, 0)[1] == SURVIVED, lines


def _run(items, progress, traced_file):
    lines = set()

    def trace(frame, *_):
        if frame.f_code.co_filename != traced_file:
            return None
        lines.add(str(frame.f_lineno))
        return trace

    if traced_file:
        sys.settrace(trace)
        threading.settrace(trace)  # A Runtime runs on a thread of its own.
    for item, following in zip(items, [*items[1:], None], strict=True):
        signal.alarm(SECONDS_FOR_A_TEST)
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS_FOR_A_TEST)
        item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
        os.write(progress, f"{' '.join(lines)}\n".encode())
        lines.clear()


def main(files):
    # An eighth of each property's seeded cases, and no shrinking of a failure.
    profile.SHARE = 1 / 8
    settings.register_profile("mutants", phases=[Phase.generate])
    settings.load_profile("mutants")
    mutator = Mutator(files or list(TESTS_OF))
    folders = [str(ROOT / "tests" / it) for it in ("guard", "compiler", "runtime", "fuzz")]
    options = ["-qs", "--tb=no", "--assert=plain", "-pno:cacheprovider"]
    if status := pytest.main([*options, *folders], [mutator]):
        return status
    explained = (ROOT / "tests/fuzz/harmless_mutants.txt").read_text(encoding="utf-8").splitlines()
    unexplained = [it for it in mutator.survivors if it not in explained]
    survived = f"{len(mutator.survivors)} survived"
    print(f"{mutator.tried} mutants, {survived}, {len(unexplained)} unexplained")
    print(*unexplained, sep="\n")
    return int(bool(unexplained) or not mutator.tried)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
