"""Numbers as people dress them: `$2.39`, `14.9%`, `23.4 kmpl`, `1.2K`, and `(1.43)` for a loss."""

import re
from decimal import Decimal
from typing import NamedTuple

from nearvote.model.features.cells import DIGITS, DecimalMark, is_number, parse_number
from nearvote_client.errors import quoted

_CURRENCY = r"(?:[A-Z]{0,3}[$€£¥₹₩₽₺₪₫฿]|USD|EUR|GBP|JPY|CHF|INR|CAD|AUD|CNY|R[sp]\.?)"
_WORD = r"[a-zA-Zµμł]{1,10}[²³23]?\.?"
_UNIT = rf"(?:[%‰+¢]|[°º] ?[CF]?|{_CURRENCY}(?:/{_WORD})?|/?{_WORD}(?:[/ ]{_WORD})?)"
_SPACE = "[ \u00a0\u202f]*"
AMOUNT = (
    rf"^(?P<before>[-+−(]?){_SPACE}(?P<currency>{_CURRENCY}?){_SPACE}(?P<inside>[-+−(]?){_SPACE}"
    rf"(?P<digits>{DIGITS['.']}|{DIGITS[',']})(?P<closed>\)?){_SPACE}(?P<suffix>{_UNIT}?)(?P<after>[-)]?)$"
)
"""A stripped amount under either decimal mark."""

FEET_AND_INCHES = r"""^(?P<feet>[0-9]{1,2}) ?['′’] ?(?P<inches>1[01]|0?[0-9]) ?(?:["″”]|'')?$"""
"""A height such as 5'7", which is read as inches."""

_LONGEST = 60
_MATCH = re.compile(AMOUNT).match
_SIGNS = {"": 1, "+": 1, "-": -1, "−": -1, "()": -1}


class DecimalMarkError(ValueError):
    """The text would be a number under the other decimal mark."""


class Amount(NamedTuple):
    sign: int
    digits: str
    currency: str
    """What stands before the digits."""
    suffix: str

    @property
    def unit(self) -> str:
        return self.currency + self.suffix

    @property
    def exponent(self) -> int:
        """The power of ten that the suffix may abbreviate, or 0. Without a currency, m is metres and B bytes."""
        if self.currency:
            return {"k": 3, "m": 6, "mn": 6, "b": 9, "bn": 9}.get(self.suffix.lower(), 0)
        return {"k": 3, "K": 3, "M": 6}.get(self.suffix, 0)


def split_amount(text: str) -> Amount | None:
    if len(text) > _LONGEST:
        return None
    if not (match := _MATCH(text)):
        height = re.match(FEET_AND_INCHES, text)
        return Amount(1, str(12 * int(height["feet"]) + int(height["inches"])), "", "inches") if height else None
    sign = _SIGNS.get(match["before"] + match["inside"] + match["closed"] + match["after"])
    return None if sign is None else Amount(sign, match["digits"], match["currency"], match["suffix"])


def unit_key(unit: str) -> str:
    """What stays the same among `Year`, `years` and `years.`. The s of `ms` and `m/s` is no plural."""
    key = unit.casefold().replace(".", "").replace(" ", "").replace("º", "°")
    return key[:-1] if re.search("[a-z]{2}s$", key) else key


def parse_amount(text: str, decimal: DecimalMark, unit: str) -> float:
    """A number, with or without that unit. Any other unit raises ValueError, since nothing here converts units."""
    if is_number(text, decimal):
        return parse_number(text, decimal)
    amount = split_amount(text.strip())
    if amount is None:
        raise ValueError(f"expected a number, got {quoted(text)}")
    if not is_number(amount.digits, decimal):
        raise DecimalMarkError(f'expected a number with the decimal mark "{decimal}", got {quoted(text)}')
    value = amount.sign * parse_number(amount.digits, decimal)
    if unit_key(amount.unit) in ("", unit_key(unit)):
        return value
    if amount.exponent and amount.currency in ("", unit) and re.fullmatch(f"{_CURRENCY}?", unit):
        return float(Decimal(repr(value)).scaleb(amount.exponent))
    raise ValueError(f"expected a number{f' in {quoted(unit)}' if unit else ''}, got {quoted(text)}")
