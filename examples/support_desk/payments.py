"""A stand-in for a payment service. In its sandbox it sees only the orders and its own ledger."""

import json
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

from touba.sdk import Context, ToolResult, ToubaHandlerError

HERE = Path(__file__).parent
TABLE = "CREATE TABLE IF NOT EXISTS refunds (reference PRIMARY KEY, order_id, amount, account)"


def refund(
    customer: str, order: str, amount: Decimal, account: str, context: Context
) -> ToolResult:
    # Every attempt at one call has the same effect id, so a second one finds the first's row.
    reference = "refund-" + context.effect["effect_id"][-16:]
    with closing(sqlite3.connect(HERE / "ledger/refunds.db")) as ledger, ledger:
        ledger.execute(TABLE)
        # An approval may be days old, so the balance is checked in the transaction that pays.
        ledger.execute("BEGIN IMMEDIATE")
        rows = ledger.execute("SELECT reference, amount FROM refunds WHERE order_id = ?", [order])
        paid = {name: Decimal(it) for name, it in rows}
        if reference not in paid:
            left = max(_total(customer, order) - sum(paid.values()), 0)
            if not 0 < amount <= left:
                details = {"effect_receipt": context.create_effect_receipt(outcome="not_applied")}
                message = f"This customer has {left} left to refund on that order."
                raise ToubaHandlerError("OverBalance", message, details)
            row = reference, order, str(amount), account
            ledger.execute("INSERT INTO refunds VALUES (?, ?, ?, ?)", row)
    return ToolResult(reference, effect_receipt=context.create_effect_receipt(outcome="applied"))


def _total(customer: str, order: str) -> Decimal:
    orders = json.loads((HERE / "orders.json").read_bytes()).get(customer, [])
    return Decimal(next((it["total"] for it in orders if it["id"] == order), 0))
