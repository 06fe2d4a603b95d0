"""What one cell of text means, for the table reader and for callers who send values as their table spelled them."""

import re
from datetime import UTC, datetime
from typing import Literal

DecimalMark = Literal[".", ","]

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "+nan", "-nan", "null", "?"})
"""Spellings of a missing value, stripped and in lower case."""

_GAPS = " \u00a0\u202f'’"


def _number_pattern(decimal: str, thousands: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}{_GAPS}][0-9]{{3}})+)"
    # "3504." is a number, but "3504," is a field with its separator left on.
    fraction = r"\.[0-9]*" if decimal == "." else ",[0-9]+"
    finite = rf"(?:{whole}(?:{fraction})?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    return rf"^[-+−]?(?:{finite}|[iI][nN][fF](?:[iI][nN][iI][tT][yY])?)$"


NUMBER: dict[DecimalMark, str] = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
"""A stripped number under each decimal mark, in syntax that Python and polars read alike."""

RESPELLINGS: dict[DecimalMark, dict[str, str]] = {
    ".": {"−": "-", ",": ""} | dict.fromkeys(_GAPS, ""),
    ",": {"−": "-", ".": "", ",": "."} | dict.fromkeys(_GAPS, ""),
}
"""The replacements that turn a match of NUMBER into a float literal."""

_MATCHERS = {mark: re.compile(pattern).match for mark, pattern in NUMBER.items()}
_TRANSLATIONS = {mark: str.maketrans(pairs) for mark, pairs in RESPELLINGS.items()}


BOOLEANS = {"true": 1.0, "false": 0.0}
"""How the client spells a boolean cell, and the number that it stands for."""


def spell_number(value: float) -> str:
    return str(int(value)) if value.is_integer() else repr(value)


def is_missing(text: str) -> bool:
    return text.strip().lower() in MISSING


def is_number(text: str, decimal: DecimalMark) -> bool:
    return _MATCHERS[decimal](text.strip()) is not None


def parse_number(text: str, decimal: DecimalMark) -> float:
    """Raise ValueError unless `text` is a number. Thousands may be set apart; infinity counts, NaN does not."""
    if not is_number(text, decimal):
        raise ValueError(f"expected a number, got {text!r}")
    return float(text.translate(_TRANSLATIONS[decimal]))


def parse_date(text: str, date_format: str | None) -> float:
    """Return Unix seconds for ISO 8601 or `date_format`, or raise ValueError. A time with no zone is UTC."""
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        if date_format is None:
            raise
        moment = datetime.strptime(text.strip(), date_format)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
