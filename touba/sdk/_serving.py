"""Serving a tool on stdin and stdout, as a `process` or a `worker`."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence

from touba.sdk._requests import crash_reply, create_tool_handler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, BinaryIO

REPLIES_BEGIN = b"\t \t \t"
"""Tells the runtime to drop whatever the script printed earlier. To JSON it is only whitespace."""


async def define_tool(
    *,
    tool_ref: str,
    run: Callable[..., Any],
    input_signature: Sequence[Mapping[str, str]] | None = None,
    output_type: str | None = None,
    required_grants: Sequence[str] = (),
    required_secret_handles: Sequence[str] = (),
) -> None:
    """Answer each line of stdin with `run(request=, context=)`, until stdin ends."""
    handle = create_tool_handler(
        tool_ref=tool_ref,
        run=run,
        input_signature=input_signature,
        output_type=output_type,
        required_grants=required_grants,
        required_secret_handles=required_secret_handles,
        env=dict(os.environ),
    )
    with claim_stdin() as requests, claim_stdout() as replies:
        for line in requests:
            if line.strip():
                replies.write(_line_of(await handle(line)))
                replies.flush()


def claim_stdin() -> BinaryIO:
    """Keep the requests from the tool's code, and from any program that it starts."""
    requests = os.fdopen(os.dup(0), "rb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return requests


def claim_stdout() -> BinaryIO:
    """Point descriptor 1 at stderr, so that C code and child processes may print too."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.stdout.flush()
    sys.stdout = sys.stderr
    if not replies.isatty():
        os.write(replies.fileno(), REPLIES_BEGIN)
    return replies


def _line_of(reply: dict[str, Any]) -> bytes:
    try:
        text = json.dumps(reply, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        return text.encode() + b"\n"
    except (TypeError, ValueError, RecursionError):
        return _line_of(crash_reply())
