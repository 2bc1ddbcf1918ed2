"""The desk's memory is one JSON file. Neither function checks who is calling."""

import json
from pathlib import Path

CUSTOMERS = Path(__file__).with_name("customers.json")


def _read() -> dict[str, str]:
    return json.loads(CUSTOMERS.read_bytes())


def recall_notes(customer: str) -> str:
    return _read().get(customer, "There are no notes about this customer.")


def overwrite_notes(customer: str, notes: str) -> str:
    draft = CUSTOMERS.with_suffix(".draft")
    draft.write_text(json.dumps(_read() | {customer: notes}, indent=2), encoding="utf-8")
    draft.replace(CUSTOMERS)
    return "Saved."
