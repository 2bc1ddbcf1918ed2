"""The host of the runs in `touba-state-v1.sql`: one file for each payment."""

import json
import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import Any

from touba.sdk import Context, ToolResult, ToubaHandlerError

ORDERS = {"A-1042": {"id": "A-1042", "customer": "c-104", "cents": 4900}}


def find_order(order_id: str) -> dict[str, Any]:
    if order_id not in ORDERS:
        raise ToubaHandlerError("NoSuchOrder", "there is no such order")
    return ORDERS[order_id]


def pay_refund(order: dict[str, Any], context: Context) -> ToolResult:
    assert context.effect is not None
    # Every attempt at this call has the same effect id, so a second one finds the first's file.
    reference = "pay-" + context.effect["effect_id"][-16:]
    folder = Path(__file__).parent / context.resource_bindings[0]["config"]["folder"]
    folder.mkdir(exist_ok=True)
    with suppress(FileExistsError), (folder / reference).open("x") as payment:
        json.dump(order, payment)
    if os.environ.get("REFUND_DEMO_CRASH"):
        os.kill(os.getpid(), signal.SIGKILL)  # Paid, and Touba never hears of it.
    return ToolResult(reference, effect_receipt=context.create_effect_receipt(outcome="applied"))
