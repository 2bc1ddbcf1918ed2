"""What the tests of the store run in processes of their own, in the folder of a Shelf."""

import json
import os
import resource
import signal
import sys
from importlib import import_module
from itertools import count

import touba
from tests.memory.shelves import DSN, call

PROGRAM = touba.compile("desk.tb")


def runtime(**options):
    return touba.Runtime(PROGRAM, touba.Host("."), **options)


def forked(work, *arguments):
    """Forking saves each child the imports and the compilation."""
    if child := os.fork():
        return child
    try:
        work(*arguments)
        os._exit(0)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    os._exit(1)


def status_of(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def die_at(point):
    """Before or after the statement that the point names."""
    name = "Postgres" if DSN in os.environ else "Sqlite"
    connection = getattr(import_module(f"touba.memory.{name.lower()}"), f"{name}Connection")
    execute, points = connection.execute, count()

    def pass_a_point():
        if next(points) == point:
            os.kill(os.getpid(), signal.SIGKILL)

    def dying(self, statement, *values):
        rows = execute(self, statement, *values)
        if not statement.lstrip().startswith(("SELECT", "PRAGMA")):
            pass_a_point()
        return rows

    connection.execute = dying
    pass_a_point()


def kill_each_write(operation):
    """A customer for each point, whose run is killed there and then started again."""

    def write(point, dies):
        inputs = {"put": {"key": "k", "value": "new"}, "append": {"value": "new"}}
        with runtime(state="state.db") as opened:
            if dies:
                die_at(point)
            given = inputs.get(operation, {"key": "k"})
            return call(opened, operation, f"c{point}", f"job-{point}", **given)

    def read(point):
        with runtime() as opened:
            listed = call(opened, "list", f"c{point}").value
            found = call(opened, "search", f"c{point}", query="old new").value
        assert sorted(found) == sorted(listed)
        return listed

    outcomes = []
    for point in count():
        if operation != "append":
            with runtime() as opened:
                call(opened, "put", f"c{point}", key="k", value="old")
        if (status := status_of(forked(write, point, True))) == 0:
            break
        assert status == -signal.SIGKILL
        outcomes.append([read(point), write(point, False).value, read(point)])
    return outcomes


def kill_each_erasure():
    def erase(point):
        die_at(point)
        with runtime() as opened:
            opened.erase({"customer": "ana"})

    left = []
    for point in count():
        with runtime() as opened:
            for who in ("ana", "ana", "bo"):
                call(opened, "append", who, value=f"zz{who}zz")
        status = status_of(forked(erase, point))
        with runtime() as opened:
            left.append(sum(opened.erase({"customer": "ana"})["rows"].values()))
        if status == 0:
            break
    return left


def append_at_once(processes, each):
    gate, opener = os.pipe()

    def append(number):
        with runtime() as opened:
            os.close(opener)
            os.read(gate, 1)
            for index in range(int(each)):
                done = call(opened, "append", value=f"{number} {index}")
                assert done.status == "success", done.error

    children = [forked(append, it) for it in range(int(processes))]
    os.close(opener)
    return [status_of(it) for it in children]


def fill_the_disk():
    """A limit on a file's size fails a write as a full disk does."""
    _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
    with runtime() as opened:
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, most))
        results = [call(opened, "append", value=f"{it} " + "x" * 9000) for it in range(40)]
        readable = call(opened, "list", limit=99).value
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
        after = call(opened, "append", value="after").status
    return [it.reason for it in results], len(readable), after


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
