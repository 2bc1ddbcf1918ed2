from datetime import UTC, datetime

import pytest

from touba.server.schedules import Cron, Interval


def due(expression, zone, start, count):
    moment, found = datetime.fromisoformat(start).replace(tzinfo=UTC).timestamp(), []
    for _ in range(count):
        moment = Cron(expression, zone).next_after(moment)
        found.append(datetime.fromtimestamp(moment, UTC).strftime("%d %H:%M"))
    return found


# Paris skips 02:00 to 03:00 at 01:00 UTC on 28 March 2027, and repeats it on 31 October.
@pytest.mark.parametrize(
    ("expression", "start", "in_utc"),
    [
        ("0 9 * * *", "2027-03-26T12:00", ["27 08:00", "28 07:00", "29 07:00"]),
        ("0 9 * * 1-5", "2027-10-29T00:00", ["29 07:00", "01 08:00", "02 08:00"]),
        ("30 2 * * *", "2027-03-27T00:00", ["27 01:30", "28 01:00", "29 00:30"]),
        ("0,30 2,3 * * *", "2027-03-28T00:00", ["28 01:00", "28 01:30", "29 00:00"]),
        ("30 2 * * *", "2027-10-30T12:00", ["31 00:30", "01 01:30", "02 01:30"]),
        ("30 2 * * *", "2027-10-31T01:10", ["01 01:30"]),
        ("30 * * * *", "2027-10-31T00:00", ["31 00:30", "31 01:30", "31 02:30"]),
        ("30 * * * *", "2027-03-28T00:00", ["28 00:30", "28 01:30", "28 02:30"]),
        ("0 1 15 * mon", "2027-01-10T00:00", ["11 00:00", "15 00:00", "18 00:00"]),
    ],
)
def test_cron_follows_the_zones_clock_and_is_due_once_when_it_changes(expression, start, in_utc):
    assert due(expression, "Europe/Paris", start, len(in_utc)) == in_utc


def test_an_interval_is_counted_from_the_epoch():
    assert [Interval(900).next_after(it) for it in (0, 899.9, 900, 901)] == [900, 900, 1800, 1800]
