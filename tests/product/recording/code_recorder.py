"""Appends the code of each error, diagnostic and failure that Touba makes to a shared file.

It imports nothing of Touba's, since some tests count what a command imports.
"""

import os
import sys
from importlib.machinery import PathFinder

VARIABLE = "RAISED_CODES_FILE"
CARRIERS = {
    "touba.diagnostics.model": ("Diagnostic", "ToubaError"),
    "touba.diagnostics.faults": ("Failure", "Fault"),
    "touba.guard.verdicts": ("Refusal",),
}


def start():
    if path := os.environ.get(VARIABLE):
        sys.meta_path.insert(0, _Recorder(path))


class _Recorder:
    def __init__(self, path):
        self.path, self.seen = path, set()
        for name in CARRIERS.keys() & sys.modules.keys():
            self.watch(sys.modules[name])

    def find_spec(self, name, path, target=None):
        if name not in CARRIERS:
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_watch(module):
            execute(module)
            self.watch(module)

        spec.loader.exec_module = execute_and_watch
        return spec

    def watch(self, module):
        for name in CARRIERS[module.__name__]:
            carrier = getattr(module, name)
            carrier.__init__ = self.recording(carrier.__init__)

    def recording(self, initialise):
        def __init__(made, *arguments, **options):
            initialise(made, *arguments, **options)
            # What a test makes for itself, or a module for a table of its own, was not raised.
            maker = sys._getframe(1)
            is_raised = isinstance(made, Exception) or maker.f_code.co_name != "<module>"
            if is_raised and maker.f_globals.get("__name__", "").startswith("touba."):
                self.record(made.code)

        __init__.__wrapped__ = initialise
        return __init__

    def record(self, code):
        if code in self.seen:
            return
        try:
            file = os.open(self.path, os.O_WRONLY | os.O_APPEND)
            try:
                os.write(file, f"{code}\n".encode())
            finally:
                os.close(file)
        except OSError:  # Some tests take away the process's descriptors or disk.
            return
        self.seen.add(code)
