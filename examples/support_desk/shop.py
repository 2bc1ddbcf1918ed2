"""Stand-ins for the shop's order system and its outgoing mail."""

import json
from pathlib import Path

from touba.sdk import Context, ToolResult

HERE = Path(__file__).parent


def list_orders(customer: str) -> list[dict[str, str]]:
    """`customer` is pinned, so this has no need to check who is asking."""
    return json.loads((HERE / "orders.json").read_bytes()).get(customer, [])


def send_reply(customer: str, text: str, context: Context) -> ToolResult:
    # Every attempt at one call has the same effect id, so a second one replaces the first.
    name = context.effect["effect_id"][-16:]
    (HERE / "data/outbox" / f"{name}.txt").write_text(f"To: {customer}\n\n{text}\n", "utf-8")
    return ToolResult(name, effect_receipt=context.create_effect_receipt(outcome="applied"))
