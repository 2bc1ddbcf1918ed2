"""Outcomes and details, compressed and cut into pages, since they may outgrow any payload."""

import base64
import zlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import orjson
from attrs import frozen

from touba.diagnostics.faults import Failure
from touba.dispatch.effects import PersonRequest, from_json, to_json
from touba.documents.files import MIB
from touba.runs.temporal.messages import Page
from touba.runtime.outcome import RunOutcome, Status
from touba.trace.writing import Trace

PAGE_BYTES = MIB // 2
_EVENTS_PER_LINE = 2_000
_LINES_PER_REST = 10
_BYTES_PER_REST = 4 * MIB


@frozen
class _Ending:
    """A RunOutcome without its trace."""

    run_id: str
    status: Status
    reason: str
    result: Any
    messages: tuple[dict[str, str], ...]
    pending: tuple[PersonRequest, ...]
    failure: Failure | None
    elapsed_ms: float
    steps: int = 0


class Compressed(NamedTuple):
    data: bytes
    """Its length can differ between two builds of zlib, so no workflow's command depends on it."""
    plain_size: int

    @property
    def may_need_pages(self) -> bool:
        return self.plain_size > PAGE_BYTES * 0.99  # Compressing can add a little.


def page_of(compressed: bytes, index: int) -> Page:
    piece = compressed[index * PAGE_BYTES : (index + 1) * PAGE_BYTES]
    edition = f"{len(compressed)}-{zlib.crc32(compressed)}"
    return Page(edition, -(-len(compressed) // PAGE_BYTES), base64.b64encode(piece).decode())


async def read_pages(fetch: Callable[[int], Awaitable[Page]]) -> bytes:
    pages: list[Page] = []
    while not pages or len(pages) < pages[0].count:
        pages.append(await fetch(len(pages)))
        if pages[-1].edition != pages[0].edition:  # The run moved on in the meantime.
            pages.clear()
    return joined(pages)


def joined(pages: Sequence[Page]) -> bytes:
    return zlib.decompress(b"".join(base64.b64decode(page.base64) for page in pages))


def compressed(message: Any) -> bytes:
    return zlib.compress(to_json(message), 1)


async def compress_outcome(outcome: RunOutcome, rest: Callable[[], Awaitable[None]]) -> Compressed:
    """`rest` is awaited between long stretches of work."""
    packer, pieces, size = zlib.compressobj(1), [], 0
    for index, stretch in enumerate(_stretches(outcome)):
        if index:
            await rest()
        pieces.append(packer.compress(stretch))
        size += len(stretch)
    return Compressed(b"".join(pieces) + packer.flush(), size)


def read_outcome(text: bytes) -> RunOutcome:
    ending, header, *lines = map(orjson.loads, text.splitlines())
    events = [tuple(event) for line in lines for event in line]
    fields = attrs.asdict(from_json(_Ending, ending), recurse=False)
    return RunOutcome(trace=Trace(header, events), **fields)


def _stretches(outcome: RunOutcome) -> Iterator[bytes]:
    """Lines of JSON: the ending, the trace's header, and then its events in batches."""
    ending = _Ending(**{name: getattr(outcome, name) for name in attrs.fields_dict(_Ending)})
    head = to_json(ending) + b"\n" + to_json(outcome.trace.run)
    *long_start, text = (head[at : at + _BYTES_PER_REST] for at in _every(_BYTES_PER_REST, head))
    yield from long_start
    events = outcome.trace.events
    for count, at in enumerate(_every(_EVENTS_PER_LINE, events), 1):
        text += b"\n" + to_json(events[at : at + _EVENTS_PER_LINE])
        if count % _LINES_PER_REST == 0:
            yield text
            text = b""
    yield text


def _every(stride: int, items: Sequence[Any]) -> range:
    return range(0, len(items), stride)
