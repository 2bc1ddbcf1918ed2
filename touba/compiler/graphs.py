"""Graph searches that use no recursion, as call chains can be thousands long."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

N = TypeVar("N", bound=Hashable)

Graph = dict[str, list[str]]
"""The successors of each node. A node that is not a key has none."""


def inverted(graph: Mapping[N, Iterable[N]]) -> dict[N, list[N]]:
    inverse: dict[N, list[N]] = defaultdict(list)
    for start, ends in graph.items():
        for end in ends:
            inverse[end].append(start)
    return inverse


def closure(starts: Iterable[N], graph: Mapping[N, Iterable[N]]) -> set[N]:
    """The starts, and all that they lead to."""
    found = set(starts)
    pending = list(found)
    while pending:
        fresh = set(graph.get(pending.pop(), ())) - found
        found |= fresh
        pending += fresh
    return found


def components(graph: Mapping[N, Sequence[N]]) -> Iterator[list[N]]:
    """The strongly connected components, each after all that it leads to (Tarjan)."""
    order: dict[N, int] = {}
    lowest: dict[N, int] = {}  # Only for the nodes whose component is still open.
    open_nodes: list[N] = []
    trail: list[tuple[N, Iterator[N], int]] = []

    def enter(node: N) -> None:
        order[node] = lowest[node] = len(order)
        trail.append((node, iter(graph.get(node, ())), len(open_nodes)))
        open_nodes.append(node)

    for root in graph:
        if root not in order:
            enter(root)
        while trail:
            node, successors, height = trail[-1]
            for successor in successors:
                if successor not in order:
                    enter(successor)
                    break
                if successor in lowest:
                    lowest[node] = min(lowest[node], order[successor])
            else:
                trail.pop()
                if lowest[node] < order[node]:
                    parent = trail[-1][0]
                    lowest[parent] = min(lowest[parent], lowest[node])
                    continue
                component = open_nodes[height:]
                del open_nodes[height:]
                for member in component:
                    del lowest[member]
                yield component


def shortest_path(
    graph: Graph, start: str, is_goal: Callable[[str], bool]
) -> tuple[list[str], int]:
    """A path to a goal that is known to be reachable, and how many edges the search followed."""
    came_from, queue, followed = {start: start}, [start], 0
    for node in queue:  # It grows as the search spreads.
        if is_goal(node):
            break
        for successor in graph.get(node, ()):
            followed += 1
            if successor not in came_from:
                came_from[successor] = node
                queue.append(successor)
    path = [node]
    while path[-1] != start:
        path.append(came_from[path[-1]])
    return path[::-1], followed
