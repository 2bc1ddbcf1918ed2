"""Compiles bytecode for an editable install, as pip does for any other.

Where Python may not write bytecode, as in many containers, each command would otherwise compile
Touba anew, which is about a third of its start-up time.
"""

import compileall
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileEditable(BuildHookInterface):
    def initialize(self, version, build_data):
        if version == "editable":
            compileall.compile_dir(Path(self.root, "touba"), quiet=2)
