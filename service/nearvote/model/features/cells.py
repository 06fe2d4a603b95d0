"""Which texts are gaps and which are numbers, for the table reader and for callers alike."""

import re
from typing import Literal

from nearvote_client.frames import LONG_INTEGER

DecimalMark = Literal[".", ","]

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "+nan", "-nan", "null", "?"})
"""How programs write a missing value, stripped and in lower case."""

GAPS_AMONG_NAMES = frozenset({"", "?", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "null", "NULL"})
"""These are never a level or a group. `NA` is not here, since it is also North America, and `Na` is sodium."""

GAP_MARKERS = frozenset(
    {"-", "--", "---", "–", "—", ".", "..", "...", "…", "*", "\\n", "nat", "n.a.", "n.a", "n.d.", "tbd", "tba", "none"}
    | {"unknown", "missing", "undefined", "not available", "not applicable", "not known", "no data"}
)
"""How people write one among numbers, dates or times. In a category, each of these is a level like any other."""

ANY_OTHER = "<other>"
"""As a declared gap marker, it stands for every cell of a column of numbers that is no number in the column's unit."""

BOOLEANS = {"true": 1.0, "false": 0.0}
"""How the client spells a boolean cell, and the number that it stands for."""

_SPACERS = " \u00a0\u202f'’"


def _digits_pattern(decimal: str, thousands: str) -> str:
    lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if thousands == "," else ""  # In India, 1,00,000.
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}{_SPACERS}][0-9]{{3}})+{lakhs})"
    # "3504." is a number, but "3504," is a field with its separator left on.
    fraction = r"\.[0-9]*" if decimal == "." else ",[0-9]+"
    return rf"(?:{whole}(?:{fraction})?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"


DIGITS: dict[DecimalMark, str] = {".": _digits_pattern(".", ","), ",": _digits_pattern(",", ".")}
"""A finite number without its sign, under each decimal mark. Python and polars read all these patterns alike."""

NUMBER: dict[DecimalMark, str] = {mark: rf"^[-+−]?(?:{digits}|(?i:inf|infinity))$" for mark, digits in DIGITS.items()}

RESPELLINGS: dict[DecimalMark, dict[str, str]] = {
    ".": {"−": "-", ",": ""} | dict.fromkeys(_SPACERS, ""),
    ",": {"−": "-", ".": "", ",": "."} | dict.fromkeys(_SPACERS, ""),
}
"""The replacements that turn a match of NUMBER into a float literal."""

_MATCHERS = {mark: re.compile(pattern, re.ASCII).match for mark, pattern in NUMBER.items()}
_TRANSLATIONS = {mark: str.maketrans(pairs) for mark, pairs in RESPELLINGS.items()}


def spell_number(value: float) -> str:
    """A double that may have lost digits keeps its exponent, so that it cannot pass for one long code of several."""
    return str(int(value)) if value.is_integer() and abs(value) < LONG_INTEGER else repr(value)


def is_missing(text: str) -> bool:
    return text.strip().lower() in MISSING


def is_number(text: str, decimal: DecimalMark) -> bool:
    return _MATCHERS[decimal](text.strip()) is not None


def parse_number(text: str, decimal: DecimalMark) -> float:
    """Raise ValueError unless `text` is a number. Thousands may be set apart; infinity counts, NaN does not."""
    if not is_number(text, decimal):
        raise ValueError(f"expected a number, got {text!r}")
    return float(text.translate(_TRANSLATIONS[decimal]))
