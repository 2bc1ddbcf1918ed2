"""Dates and date-times. At run time each is its one canonical text, so `==` compares texts."""

import re
from datetime import UTC, date, datetime, timedelta

_DAY_LENGTH = len("YYYY-MM-DD")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_DATETIME = re.compile(
    rf"({_DATE.pattern})[Tt ]((?:[01][0-9]|2[0-3]):[0-9]{{2}}:[0-9]{{2}})"
    r"(?:(\.[0-9]{1,9})[0-9]*)?([Zz]|[+-][0-9]{2}:[0-5][0-9])"
)


def is_date(text: str) -> bool:
    try:
        return bool(_DATE.fullmatch(text) and date.fromisoformat(text))
    except ValueError:
        return False


def as_datetime(value: object) -> str | None:
    """The DateTime that RFC 3339 text or an aware `datetime` stands for, or None."""
    text = value.isoformat() if isinstance(value, datetime) else value
    if not (isinstance(text, str) and (parts := _DATETIME.fullmatch(text))):
        return None
    day, time, fraction, offset = parts.groups("")
    try:
        moment = datetime.fromisoformat(f"{day}T{time}{offset.upper()}").astimezone(UTC)
    except (ValueError, OverflowError):
        return None
    # The fraction stays text, since `datetime` would drop nanoseconds.
    return f"{moment.replace(tzinfo=None).isoformat()}{fraction.rstrip('0').rstrip('.')}Z"


def comparable(moment: str) -> str:
    """A DateTime as text that sorts by time. Its `Z` would sort after the point of a fraction."""
    return moment[:-1]


def day_of(moment: str) -> str:
    return moment[:_DAY_LENGTH]


def add_days(moment: str, days: int) -> str | None:
    """For a Date or a DateTime. None outside the years 1 to 9999."""
    try:
        day = date.fromisoformat(day_of(moment)) + timedelta(days)
    except OverflowError:
        return None
    return day.isoformat() + moment[_DAY_LENGTH:]


def days_between(start: str, end: str) -> int:
    """Between two DateTimes, only whole days count. Beside a Date, a DateTime is its UTC day."""
    days = (date.fromisoformat(day_of(end)) - date.fromisoformat(day_of(start))).days
    start_time, end_time = (comparable(it)[_DAY_LENGTH:] for it in (start, end))
    if start_time and end_time:
        return days - (days > 0 and end_time < start_time) + (days < 0 and end_time > start_time)
    return days
