"""Finding the runs of one task queue. Temporal's index can lag a moment behind them."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from temporalio.service import RPCError

from touba.runs.errors import bad_cursor
from touba.runs.records import Page, RunSummary
from touba.runs.temporal import messages
from touba.runs.temporal.connection import Connection, server_fault
from touba.runs.temporal.remote import status_of

T = TypeVar("T")


async def summaries(connection: Connection, *, only_open: bool = False) -> list[RunSummary]:
    """Newest first."""
    query = f"WorkflowType = '{messages.WORKFLOW}'"
    if only_open:
        query += " AND ExecutionStatus = 'Running'"
    found = []
    try:
        async for execution in connection.client.list_workflows(query):
            is_ours = execution.task_queue == connection.task_queue
            if is_ours and (status := await status_of(execution)):
                found.append(status.summary)
    except RPCError as error:
        raise server_fault(connection.address, error) from None
    return sorted(found, key=lambda it: it.started_at, reverse=True)


def page(
    items: Iterable[T], key: Callable[[T], tuple[float, str]], limit: int | None, after: str | None
) -> Page[T]:
    """In the order of `key`. A cursor is the key of the last item that was given."""
    ordered = sorted(items, key=key)
    if after is not None:
        number, _, name = after.partition("~")
        try:
            last = float(number), name
        except ValueError:
            raise bad_cursor() from None
        ordered = [it for it in ordered if key(it) > last]
    if limit is None or len(ordered) <= limit:
        return Page(ordered)
    return Page(ordered[:limit], "{!r}~{}".format(*key(ordered[limit - 1])))
