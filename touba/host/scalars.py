"""The small shapes that host files share."""

import re
from datetime import UTC, datetime
from typing import Annotated

from touba.documents.leaks import looks_secret
from touba.documents.shapes import Rule

_DATE_TIME = re.compile(r"\d{4}-?\d\d-?\d\d(?:[Tt ]\d[\d:.,]*(?:[Zz]|[+-][\d:]+)?)?", re.ASCII)


def pattern(expected: str, regex: str) -> Rule:
    return Rule(expected, re.compile(regex).fullmatch, {"pattern": f"^{regex}$"})


def between(low: int, high: int) -> Rule:
    return Rule(
        f"a whole number from {low} to {high}",
        lambda number: low <= number <= high,
        {"minimum": low, "maximum": high},
    )


def ref_rule(*kinds: str) -> Rule:
    forms = " or ".join(f"`{kind}:module/Name`" for kind in kinds)
    return pattern(f"a ref of the form {forms}", rf"(?:{'|'.join(kinds)}):[\w.]+/\w+")


def seconds_of(iso_date_time: str) -> float | None:
    """Seconds since the epoch, or None if it is not ISO 8601. No offset means UTC."""
    if not _DATE_TIME.fullmatch(iso_date_time):
        return None
    try:
        moment = datetime.fromisoformat(iso_date_time.upper())
    except ValueError:
        return None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


NO_NUL = Rule("text without a NUL character", lambda text: "\0" not in text)
DISTINCT = Rule("no repeated item", lambda it: len(set(it)) == len(it), {"uniqueItems": True})

Text = Annotated[str, Rule("text that is not blank", str.strip, {"pattern": r"\S"}), NO_NUL]
Name = Annotated[Text, Rule("a name, not a secret", lambda text: not looks_secret(text))]
"""Text that traces and messages repeat."""
Count = Annotated[int, between(1, 2**53 - 1)]
Size = Annotated[int, between(0, 2**53 - 1)]
Handle = Annotated[str, pattern("a secret handle, such as `API_KEY`", "[A-Z][A-Z0-9_]*")]
DateTime = Annotated[
    str, Rule("an ISO 8601 date and time", lambda text: seconds_of(text) is not None)
]
