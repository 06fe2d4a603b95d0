"""What one cell of text means, for callers who send values as their table spelled them."""

from datetime import UTC, datetime
from typing import Literal

DecimalMark = Literal[".", ","]

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "?"})
"""Spellings of a missing value, stripped and in lower case."""


def is_missing(text: str) -> bool:
    return text.strip().lower() in MISSING


def parse_number(text: str, decimal: DecimalMark) -> float:
    """Raise ValueError unless `text` is a number."""
    return float(text.replace(decimal, "."))


def parse_date(text: str, date_format: str | None) -> float:
    """Return Unix seconds for ISO 8601 or `date_format`, or raise ValueError. A time with no zone is UTC."""
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        if date_format is None:
            raise
        moment = datetime.strptime(text.strip(), date_format)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
