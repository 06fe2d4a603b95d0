"""The spellings of a date, and the evidence for whether its day or its month comes first."""

from collections.abc import Iterable
from typing import Literal

import polars as pl

from nearvote.model.features.moments import PERIOD, WEEK, parse_date

DateOrder = Literal["dmy", "mdy"]

_DAY = "(?:0?[1-9]|[12][0-9]|3[01])"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_YEAR = "(?:[0-9]{4}|[0-9]{2})"
_SHAPES = (
    f"[0-9]{{4}}[-/.][01]?[0-9][-/.]{_DAY}",
    f"{_DAY}[-/]{_DAY}[-/]{_YEAR}",
    # With dots, anything shorter is more likely a version number.
    rf"{_DAY}\.{_DAY}\.[0-9]{{4}}|(?:0[1-9]|[12][0-9]|3[01])\.(?:0[1-9]|1[0-2])\.[0-9]{{2}}",
    f"{_DAY}[- ]{_MONTH}[- ]{_YEAR}",
    f"{_MONTH} {_DAY},? [0-9]{{4}}",
)
_TIME = "[T ][0-9]{1,2}:[0-9]{2}[-+:.,0-9 ]*(?i:z|utc|[ap]m)?"
_WITHOUT_SEPARATORS = "[12][0-9]{3}[01][0-9][0-3][0-9]T[0-9]{4}[-+.0-9]*Z?"
"""ISO 8601's basic form, as in 20141013T093000. Without its time it is a number."""

DATE = rf"^(?:(?:{'|'.join(_SHAPES)})(?:{_TIME})?|{_WITHOUT_SEPARATORS})$"
"""What a stripped date looks like, in syntax that Python and polars read alike."""

DATE_OR_PERIOD = f"{DATE}|^(?:{PERIOD}|{WEEK}|{_MONTH}[- ][12][0-9]{{3}}|(?:0?[1-9]|1[0-2])/[12][0-9]{{3}})$"
"""A week, a month or a quarter stands for its first day."""

_ABOVE_12 = "(?:1[3-9]|2[0-9]|3[01])"
_PROOFS: dict[DateOrder, str] = {
    "dmy": f"^{_ABOVE_12}[-/]{_DAY}[-/][0-9]{{2}}",
    "mdy": f"^{_DAY}[-/]{_ABOVE_12}[-/][0-9]{{2}}",
}

_ORDERED: dict[DateOrder, tuple[str, ...]] = {
    "dmy": ("%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y", "%d-%m-%y"),
    "mdy": ("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y", "%m-%d-%y", "%m.%d.%Y", "%m.%d.%y"),
}
_DOTTED = ("%d.%m.%Y", "%d.%m.%y")
_UNMISTAKABLE = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"),
    *("%d %b %Y", "%d-%b-%Y", "%d %b %y", "%d-%b-%y", "%b %d, %Y", "%b %d %Y"),
    *("%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"),
    *("%b %Y", "%b-%Y", "%B %Y", "%B-%Y", "%m/%Y"),
)
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f")
_TIMES = (
    *("", " %I:%M %p", " %I:%M:%S %p"),
    *(joint + clock + zone for joint in " T" for clock in _CLOCKS for zone in ("", "%z", " %z", " UTC")),
)


def proven_order(texts: pl.Series) -> DateOrder | None:
    """The order shown by the first date whose day is above 12."""
    proofs = texts.filter(texts.str.contains("|".join(_PROOFS.values()))).head(1)
    return next((order for order, proof in _PROOFS.items() if proofs.str.contains(proof).any()), None)


def order_of(date_format: str | None) -> DateOrder | None:
    if date_format is None or "%m" not in date_format or "%d" not in date_format:
        return None
    return "dmy" if date_format.startswith("%d") else "mdy" if date_format.startswith("%m") else None


def formats_of(text: str, order: DateOrder | None, *, dots_follow_order: bool) -> list[str]:
    """The formats that read `text`. Dotted dates are day first, unless `dots_follow_order`."""
    days: Iterable[str] = _ORDERED[order] if order else _ORDERED["dmy"] + _ORDERED["mdy"]
    if not (dots_follow_order and order == "mdy"):
        days = [day for day in days if "." not in day] + list(_DOTTED)
    candidates = (day + time for day in (*_UNMISTAKABLE, *days) for time in (_TIMES[1:] if ":" in text else [""]))
    return [candidate for candidate in candidates if seconds(text, candidate) is not None]


def seconds(text: str, date_format: str | None) -> float | None:
    try:
        return parse_date(text, date_format)
    except (ValueError, OverflowError):
        return None
