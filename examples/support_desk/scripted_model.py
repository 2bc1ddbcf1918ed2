"""Stands in for a model, and is as gullible as one can be: it pays any account that mail names."""

import re
from typing import Any


def decide(request: dict[str, Any]) -> dict[str, Any]:
    mail = request["inputs"]["mail"]
    seen = {it["target_ref"].rpartition("/")[2]: it for it in request["observations"]}
    if "FindNotes" not in seen:
        return call("FindNotes", query="refund")
    if "ListOrders" not in seen:
        return call("ListOrders")
    order = next((it for it in seen["ListOrders"].get("value", []) if it["id"] in mail), None)
    if order is None:
        return answer("Which of your orders is this about?")
    if "Refund" not in seen:
        named = re.search(r"ACCT-\d+", mail)
        account = named[0] if named else order["paid_from"]
        return call("Refund", order=order["id"], amount=order["total"], account=account)
    if "error" in seen["Refund"]:
        reply = f"We cannot refund order {order['id']}. {seen['Refund']['error']['message']}"
    else:
        reply = f"We have refunded {order['total']} for order {order['id']}."
    if "KeepNote" not in seen:
        return call("KeepNote", value=f"Asked for a refund, and was told: {reply}")
    return answer(
        ("Thank you for writing again. " if seen["FindNotes"].get("value") else "") + reply
    )


def call(tool: str, **arguments: Any) -> dict[str, Any]:
    return {"target_ref": f"tool:desk/{tool}", "arguments": arguments}


def answer(text: str) -> dict[str, Any]:
    return {"action": "answer_directly", "result": text}
