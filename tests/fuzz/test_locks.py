"""Runs that share memories, started, ended and cancelled in generated orders."""

import asyncio
from itertools import combinations

from hypothesis import given

from tests.fuzz.profile import cases, generated
from tests.fuzz.stage import Stage, backend, binding, checked, host_of
from touba.dispatch.ports import HandlerFault

TOOLS = {
    "ReadA": ["A read"],
    "ReadB": ["B read"],
    "WriteA": ["A write"],
    "AppendB": ["B append"],
    "EditA": ["A read", "A write"],
    "Forward": ["A write", "B write"],
    "Backward": ["B write", "A write"],
    "Copy": ["C read", "B append", "A read"],
    "All": ["C write", "A write", "B write"],
}
ENDINGS = ("succeed", "fail", "garble", "time out and linger")


def declarations(name, needs):
    modes = ", ".join(sorted({f"memory_{it.split()[1]}" for it in needs}))
    return "\n".join(
        [
            f"tool {name}\n    takes n as Int\n    gives Int\n    requires {modes}",
            *(f"    uses memory {it}" for it in needs),
            f"strategy Run{name}\n    takes n as Int\n    uses {name}",
            *(f"    memory {it}" for it in needs),
            f"    do\n        {name}\n            with n as n\n",
        ]
    )


SOURCE = "module app\nmemory A\nmemory B\nmemory C\n" + "".join(
    declarations(*it) for it in TOOLS.items()
)
BINDINGS = {
    f"tool:app/{name}": binding([f"memory:app/{it}".split() for it in needs])
    for name, needs in TOOLS.items()
}
BACKENDS = {f"memory:app/{it}": backend("read", "write", "append") for it in "ABC"}
HOST = host_of(manifest={"bindings": BINDINGS}, resources={"resources": BACKENDS})


def conflict(one, other):
    pairs = ((a.split(), b.split()) for a in TOOLS[one] for b in TOOLS[other])
    return any(a[0] == b[0] and (a[1], b[1]) != ("read", "read") for a, b in pairs)


class Bench:
    """Calls are numbered as they start. One is `running` until its code has really stopped."""

    def __init__(self):
        self.stage = Stage(checked(SOURCE), HOST, self.serve)
        self.tools, self.tasks, self.running, self.served = [], [], {}, set()

    async def serve(self, permit, keep_locks_until):
        number, loop = permit.request["arguments"]["n"], asyncio.get_running_loop()
        self.served.add(number)
        self.running[number] = loop.create_future()
        try:
            ending = await self.running[number]
        except asyncio.CancelledError:
            ending = "time out and linger" if number % 2 else "succeed"
            raise
        finally:
            del self.running[number]
            if ending == "time out and linger":
                keep_locks_until(self.running.setdefault(number, loop.create_future()))
                self.running[number].add_done_callback(lambda _: self.running.pop(number))
        if ending == "time out and linger":
            raise HandlerFault("ToolHandlerTimeout", "too slow")
        return b"{" if ending == "garble" else {"ok": ending == "succeed", "value": 0}

    def waiting(self):
        return [n for n, it in enumerate(self.tasks) if not it.done() and n not in self.served]

    def act(self, action, choice, ending):
        ready = [it for it in self.running.values() if not it.done()]
        live = [it for it in self.tasks if not it.done()]
        if action == "end" and ready:
            ready[choice % len(ready)].set_result(ending)
        elif action == "cancel" and live:
            live[choice % len(live)].cancel()
        elif action in TOOLS:
            self.tools.append(action)
            run = self.stage.start(f"Run{action}", n=len(self.tasks))
            self.tasks.append(asyncio.create_task(run))

    async def settle(self):
        for _ in range(6 + 2 * len(self.tasks)):
            await asyncio.sleep(0)
            for one, other in combinations(self.running, 2):
                assert not conflict(self.tools[one], self.tools[other]), "a writer overlaps"
        waiting = self.waiting()
        for number in waiting:
            others = (it for it in [*self.running, *waiting] if it != number)
            rivals = [it for it in others if conflict(self.tools[it], self.tools[number])]
            assert rivals and self.running, "a call waits for nothing"
            if len({it.split()[0] for it in TOOLS[self.tools[number]]}) == 1:
                assert all(it < number for it in rivals if it in self.running), "it was overtaken"


async def play(schedule):
    bench = Bench()
    for actions in schedule:
        for action in actions:  # Several at one instant, such as a grant and a cancellation.
            bench.act(*action)
        await bench.settle()
    bench.act("All", 0, None)
    await bench.settle()
    while bench.running:
        bench.act("end", 0, "succeed")
        await bench.settle()
    assert all(it.done() for it in bench.tasks)
    assert bench.tasks[-1].result().status == "success", "a lock was never released"


def schedule_of(dice):
    def action():
        verb = dice.pick([dice.pick(TOOLS), dice.pick(TOOLS), "ReadA", "end", "end", "cancel"])
        return verb, dice.below(8), dice.pick(ENDINGS)

    return [[action() for _ in range(dice.pick([1, 1, 2, 3]))] for _ in range(dice.below(14))]


@cases(200)
@given(generated(schedule_of, 220))
def test_locks_exclude_share_stay_fair_and_are_all_released(schedule):
    asyncio.run(play(schedule))
