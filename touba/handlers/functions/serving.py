"""The program of a worker that runs a Python function.

It reads a pickled `Setup`, and answers with one line. Then it answers each request with one line.
"""

import os
import pickle
import traceback
from collections.abc import Awaitable
from contextlib import ExitStack
from contextvars import copy_context
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import orjson

from touba.air.definitions import Program, Tool
from touba.handlers.functions.calling import Fault
from touba.handlers.functions.loading import load_function
from touba.handlers.functions.modules import FolderModules
from touba.sdk._serving import claim_stdin, claim_stdout

if TYPE_CHECKING:
    import asyncio

READY = b'{"ok":true,"value":null}'
FAULT_BEGINS = b'{"ok":false,"fault":'


class Setup(NamedTuple):
    function: str
    tool: Tool
    program: Program
    folder: Path


def main() -> None:
    with claim_stdin() as requests, claim_stdout() as replies, ExitStack() as at_exit:

        def reply(outcome: bytes | Fault) -> None:
            if isinstance(outcome, Fault):
                outcome = FAULT_BEGINS + orjson.dumps(tuple(outcome)) + b"}"
            replies.write(outcome + b"\n")
            replies.flush()

        @cache
        def runner() -> "asyncio.Runner":
            import asyncio  # It takes longer to import than the rest of a worker.

            return at_exit.enter_context(asyncio.Runner())

        setup: Setup = pickle.load(requests)
        environment = dict(os.environ)
        # Touba searches stderr for what a sandbox denied, and shows it to nobody.
        modules, on_crash = FolderModules(setup.folder), traceback.print_exception
        function = load_function(setup.function, setup.tool, setup.program, modules, on_crash)
        if isinstance(function, Fault):
            reply(function)
            return
        reply(READY)
        for line in requests:
            request, context = orjson.loads(line), copy_context()
            secrets = {it: environment[it] for it in request["secret_handles"] if it in environment}
            outcome = context.run(function.start, request, line, secrets)
            if isinstance(outcome, Awaitable):
                outcome = runner().run(function.finish(outcome, request), context=context)
            reply(outcome)
