"""Starts the recorder in each Python process that a test starts, through `PYTHONPATH`."""

import code_recorder

code_recorder.start()
