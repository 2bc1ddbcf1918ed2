"""A stand-in for a payment service that honours idempotency keys: one file for each payment."""

import fcntl
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

from touba.sdk import Context, ToolResult, ToubaHandlerError

ORDERS = {
    "A-1042": {"id": "A-1042", "customer": "c-104", "total": "490.00"},
    "B-2001": {"id": "B-2001", "customer": "c-200", "total": "500.00"},
}


def find_order(order_id: str) -> dict[str, str]:
    if order_id not in ORDERS:
        raise ToubaHandlerError("NoSuchOrder", "There is no such order. Check its number.")
    return ORDERS[order_id]


def pay_refund(order_id: str, amount: Decimal, context: Context) -> ToolResult:
    assert context.effect is not None
    # Every attempt at this call has the same effect id, so a second one finds the first's file.
    reference = "pay-" + context.effect["effect_id"][-16:]
    folder = Path(__file__).parent / context.resource_bindings[0]["config"]["folder"]
    payment = folder / f"{order_id}.{reference}"
    with _locked(folder):
        if not (order_id in ORDERS and payment.exists()):
            left = _left_to_refund(folder, order_id)
            if not 0 < amount <= left:
                details = {"effect_receipt": context.create_effect_receipt(outcome="not_applied")}
                raise ToubaHandlerError("OverBalance", f"Only {left} can be refunded.", details)
            payment.write_text(str(amount))
    if os.environ.get("REFUND_DEMO_CRASH"):
        os.kill(os.getpid(), signal.SIGKILL)  # Paid, and Touba never hears of it.
    return ToolResult(reference, effect_receipt=context.create_effect_receipt(outcome="applied"))


def _left_to_refund(folder: Path, order_id: str) -> Decimal:
    if order_id not in ORDERS:
        return Decimal(0)
    paid = sum(Decimal(it.read_text()) for it in folder.glob(f"{order_id}.*"))
    return Decimal(ORDERS[order_id]["total"]) - paid


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Touba's locks cover one process. A real backend would use a transaction."""
    folder.mkdir(exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
