"""A script that kills the handlers' process groups once the runtime is gone, however it went.

The runtime writes `N` for a group that began and `-N` for one that ended. Nothing that the runtime
could do at exit would survive SIGKILL, but the closing of this pipe does.
"""

import os
import signal
import sys
from contextlib import suppress


def main() -> None:
    groups: set[int] = set()
    for group in map(int, sys.stdin.buffer):
        if group > 0:
            groups.add(group)
        else:
            groups.discard(-group)
    for group in groups:
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)


if __name__ == "__main__":
    main()
