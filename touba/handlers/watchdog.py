"""A script that kills the handlers' process groups once the runtime is gone, however it went.

Nothing that the runtime could do at exit would survive SIGKILL. Its argument is the runtime's
process id. The runtime writes `N` for a group that began and `-N` for one that ended.
"""

import os
import select
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress

_POLL_SECONDS = 0.2


def changes(runtime: int) -> Iterator[int]:
    # A fork of the runtime may keep the pipe open, so its end is not the only sign.
    unfinished = b""
    while True:
        is_orphan = os.getppid() != runtime
        if select.select([0], [], [], 0 if is_orphan else _POLL_SECONDS)[0]:
            if not (data := os.read(0, 4096)):
                return
            *lines, unfinished = (unfinished + data).split(b"\n")
            yield from map(int, lines)
        elif is_orphan:
            return


def main() -> None:
    groups: set[int] = set()
    for group in changes(int(sys.argv[1])):
        if group > 0:
            groups.add(group)
        else:
            groups.discard(-group)
    for group in groups:
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)


if __name__ == "__main__":
    main()
