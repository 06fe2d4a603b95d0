"""Dates, times of day and durations, each as seconds. Python and polars read the patterns alike."""

import re
from datetime import UTC, datetime
from decimal import Decimal

_FRACTION = r"(?:\.[0-9]+)?"
SPREADSHEET_DAY = "1899-12-3[01][ T]"
"""A spreadsheet keeps a time of day as a moment on its day zero."""

TIME_OF_DAY = (
    rf"^(?:{SPREADSHEET_DAY})?(?P<hours>[01]?[0-9]|2[0-3])"
    rf"(?::(?P<minutes>[0-5][0-9])(?::(?P<seconds>[0-5][0-9]{_FRACTION}))?[ \u202f]?(?P<half>(?i:[ap]\.?m\.?))?"
    r"|\.(?P<dotted_minutes>[0-5][0-9])\.(?P<dotted_seconds>[0-5][0-9])"
    r"| ?(?P<bare_half>(?i:[ap]m)))$"
)

_SECONDS_IN = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_COUNT = rf"[0-9]+{_FRACTION}"
_SPAN = "(?i:w|wks?|weeks?|d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?)"
_CLOCK = rf"[0-9]+:[0-5][0-9](?::[0-5][0-9]{_FRACTION}|{_FRACTION})"
DURATION = (
    rf"^-?(?:(?:{_COUNT} ?{_SPAN},? ?){{1,5}}(?:\+?{_CLOCK})?|{_CLOCK}"
    rf"|P(?:{_COUNT}[WD]){{1,2}}|P(?:{_COUNT}[WD]){{0,2}}T(?:{_COUNT}[HMS]){{1,3}})$"
)
"""`2h 50m`, `26:30:00`, pandas's `1 days 02:30:00`, and ISO 8601 without months and years, whose length varies."""

MINUTES_FIRST = "%M:%S"
"""The format of a duration in which 59:30 is less than an hour."""

PERIOD = r"(?P<year>[12][0-9]{3})(?:-(?P<month>0[1-9]|1[0-2])|[- ]?Q(?P<quarter>[1-4]))"
WEEK = r"([0-9]{4}-[0-9]{2}-[0-9]{2})/[0-9]{4}-[0-9]{2}-[0-9]{2}"
_LONGEST = 80


def parse_date(text: str, date_format: str | None) -> float:
    """Return Unix seconds for ISO 8601 or `date_format`, or raise ValueError. A time with no zone is UTC."""
    text = text.strip()
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = _start_of_period(text) or datetime.strptime(text, date_format or "%Y-%m-%d")
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _start_of_period(text: str) -> datetime | None:
    """Of a month, a quarter or a week, as in `2020-04`, `2020Q2` and `2020-04-06/2020-04-12`."""
    if match := re.fullmatch(PERIOD, text):
        return datetime(int(match["year"]), int(match["month"] or 3 * int(match["quarter"]) - 2), 1)
    return datetime.fromisoformat(match[1]) if (match := re.fullmatch(WEEK, text)) else None


def parse_seconds(text: str, date_format: str | None = None) -> float:
    """A duration, or a time of day as the time since midnight. Raises ValueError if it is neither."""
    text = text.strip()
    if len(text) <= _LONGEST and re.match(DURATION, text):
        seconds = _duration(text, date_format)
    elif match := re.match(TIME_OF_DAY, text):
        seconds = _time_of_day(match)
    else:
        raise ValueError(f"expected a time, got {text!r}")
    return int(seconds * 1_000_000) / 1_000_000  # Every source agrees to the microsecond.


def _duration(text: str, date_format: str | None) -> Decimal:
    sign = -1 if text.startswith("-") else 1
    spans = re.findall(rf"({_COUNT}) ?([a-z])", text.lower())
    seconds = sum((Decimal(count) * _SECONDS_IN[letter] for count, letter in spans), Decimal(0))
    if not (clock := re.search(f"{_CLOCK}$", text)):
        return sign * seconds
    parts = [Decimal(part) for part in clock[0].split(":")]
    if len(parts) == 2:  # Only seconds have a fraction.
        parts = [Decimal(0), *parts] if date_format == MINUTES_FIRST or "." in clock[0] else [*parts, Decimal(0)]
    on_clock = 3600 * parts[0] + 60 * parts[1] + parts[2]
    # Python and pandas write five seconds before zero as "-1 day, 23:59:55".
    return sign * seconds + on_clock if spans else sign * on_clock


def _time_of_day(match: re.Match[str]) -> Decimal:
    hours = int(match["hours"])
    if half := match["half"] or match["bare_half"]:
        hours = hours % 12 + (12 if half[0] in "pP" else 0)
    minutes = int(match["minutes"] or match["dotted_minutes"] or 0)
    return 3600 * hours + 60 * minutes + Decimal(match["seconds"] or match["dotted_seconds"] or 0)
