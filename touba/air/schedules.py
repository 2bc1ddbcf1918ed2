"""The two forms of a trigger's schedule: `every 15m`, and `cron 0 9 * * 1-5`."""

import re

SCHEDULE_HELP = (
    'Write "every 15m" (a number, then s, m, h or d, for at most 24 days) or "cron 0 9 * * 1-5" '
    "(minute, hour, day of month, month and day of week)."
)

_INTERVAL = re.compile(r"every\s+([0-9]{1,20})([smhd])")
_UNIT_MS = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_MAX_INTERVAL_MS = 2**31 - 1

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_WEEKDAYS = "sun mon tue wed thu fri sat".split()  # noqa: SIM905
# Each field's lowest and highest number, and the names of its numbers from the lowest up.
_CRON_FIELDS: dict[str, tuple[int, int, list[str]]] = {
    "minute": (0, 59, []),
    "hour": (0, 23, []),
    "day of month": (1, 31, []),
    "month": (1, 12, _MONTHS),
    "day of week": (0, 7, _WEEKDAYS),
}
_CRON_TERM = re.compile(r"(?:\*|(\w{1,3})(?:-(\w{1,3}))?)(?:/0?[1-9][0-9]?)?", re.ASCII)


def interval_ms(text: str) -> int | None:
    """None unless this is a usable `every` schedule."""
    interval = _INTERVAL.fullmatch(text.strip())
    milliseconds = int(interval[1]) * _UNIT_MS[interval[2]] if interval else 0
    return milliseconds if 0 < milliseconds <= _MAX_INTERVAL_MS else None


def cron_expression(text: str) -> str | None:
    """The five fields of a well-formed `cron` schedule. The scheduler says when they are due."""
    words = text.split()
    return " ".join(words[1:]) if words[:1] == ["cron"] and not schedule_fault(text) else None


def schedule_fault(text: str) -> str | None:
    """In words, why no scheduler can use this schedule."""
    words = text.split()
    if words[:1] != ["cron"]:
        return None if interval_ms(text) else "no scheduler understands this schedule"
    if len(words) != len(_CRON_FIELDS) + 1:
        return f"a cron schedule has five fields, not {len(words) - 1}"
    for field, (name, (low, high, names)) in zip(words[1:], _CRON_FIELDS.items(), strict=True):
        if not all(_is_term(term, low, high, names) for term in field.lower().split(",")):
            return f"the {name} of this schedule must be `*`, or values from {low} to {high}"
    return None


def _is_term(text: str, low: int, high: int, names: list[str]) -> bool:
    """`*`, a value or a rising range, perhaps with a `/step`."""
    term = _CRON_TERM.fullmatch(text)
    if term is None:
        return False
    ends = [
        low + names.index(end) if end in names else int(end) if end.isdigit() else -1
        for end in filter(None, term.groups())
    ]
    return ends == sorted(ends) and all(low <= end <= high for end in ends)
