"""A handler that does what its argument says, to a file, listener or process of the test's own."""

import asyncio
import errno
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

# It leaves the handler's session, and holds a lock on the file for as long as it lives.
DAEMON = """
import fcntl, sys, time
fcntl.flock(held := open(sys.argv[1], "w"), fcntl.LOCK_EX)
print("held", file=held, flush=True)
print(flush=True)
time.sleep(120)
"""


def act(key):
    match key.split("|"):
        case ["try", *rest]:
            try:
                return act("|".join(rest))
            except OSError as error:
                return errno.errorcode[error.errno]
        case ["read", path]:
            return Path(path).read_text()
        case ["list", path]:
            return " ".join(sorted(os.listdir(path)))
        case ["write", path]:
            Path(path).write_text("written")
        case ["remove", path]:
            os.remove(path)
        case ["rename", path, target]:
            os.rename(path, target)
        case ["link", path, target]:
            os.symlink(target, path)
        case ["connect", port]:
            socket.create_connection(("127.0.0.1", int(port)), 20).close()
        case ["unix", path]:
            with socket.socket(socket.AF_UNIX) as client:
                client.connect(path)
        case ["spawn"]:
            subprocess.run([sys.executable, "-S", "-c", ""], check=True)
        case ["thread"]:
            (thread := threading.Thread()).start()
            thread.join()
        case ["signal", pid]:
            os.kill(int(pid), 0)
        case ["variable", name]:
            return os.environ.get(name, "unset")
        case ["daemon", path, seconds]:
            command = [sys.executable, "-S", "-c", DAEMON, path]
            daemon = subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True)
            daemon.stdout.readline()
            time.sleep(float(seconds))
    return "done"


if __name__ == "__main__":
    from touba.sdk import define_tool

    def run(request, context):
        return act(request["key"])

    asyncio.run(define_tool(tool_ref=sys.argv[1], run=run))
