"""Works out what a column holds, and says why wherever that is not plain."""

import math
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from nearvote.model.features.amounts import AMOUNT, FEET_AND_INCHES, Amount, DecimalMarkError, split_amount, unit_key
from nearvote.model.features.cells import ANY_OTHER, GAP_MARKERS, MISSING, NUMBER
from nearvote.model.features.moments import DURATION, MINUTES_FIRST, SPREADSHEET_DAY, TIME_OF_DAY
from nearvote.model.features.number import NumberFeature
from nearvote.tables.column import Column
from nearvote.tables.dates import DATE_OR_PERIOD
from nearvote.tables.vectors import vector_length
from nearvote_client.errors import quoted
from nearvote_client.frames import LONG_INTEGER

STRAY_SHARE = 0.1
"""Up to this share of other cells are mistakes in a column of numbers, dates or times. More make it a category."""

FEW_VALUES = 10
"""Beside up to this many numbers, a recurring word such as "many" is one more level. Beside more, it marks a gap."""

_FEW_SIZES = 32
"""Up to this many spellings that recur, such as "512 GB" and "1 TB", are levels although their units differ."""

_BARE = "|".join(NUMBER.values())
_SPREADSHEET_ERROR = r"^#(?:DIV/0!|VALUE!|REF!|NUM!|NULL!|NAME\?|SPILL!|CALC!|#+)$"
_BOUND = r"^(?:[<>≤≥]=? ?[0-9]|[0-9.,]+ ?(?:\+|(?i:or more|and over|more))|[0-9.,]+ ?(?:[-–]|to) ?[0-9.,]+$)"
_CODE = r"^[A-Z]{1,4}[-/ ]?[0-9][0-9.]*$|^[0-9]+[A-Z]{1,2}$"
_TEXT = pl.col("text")


@dataclass(frozen=True)
class Description:
    kind: str
    """A kind of feature, or "empty"."""
    reasons: tuple[str, ...] = ()
    """What was decided for the user."""
    options: tuple[str, ...] = ()
    """What would decide otherwise."""
    unit: str = ""
    gap_markers: tuple[str, ...] = ()
    """Words that stand for a gap in this column alone."""
    date_format: str | None = None
    length: int = 0
    doubt: str = ""
    """Why it cannot be read as its kind, if the fault lies in no single cell."""

    def noting(self, reason: str, option: str = "") -> "Description":
        options = (*self.options, option) if option and option not in self.options else self.options
        return replace(self, reasons=(*self.reasons, reason), options=options)


def missing_option(column: str, marker: str) -> str:
    """The option that declares this cell a gap, as a shell takes it. In another column the cell may be a level."""
    if len(marker) > 40 or not marker.isprintable():
        return "--missing"
    return f"--missing={shlex.quote(marker if '=' in marker else f'{column}={marker}')}"


def listing(texts: Iterable[str]) -> str:
    """The first few, quoted."""
    *most, last = [quoted(text) for text, _ in zip(texts, range(4), strict=False)]
    return f"{', '.join(most)} and {last}" if most else last


def describe(name: str, column: Column, declared: Sequence[str]) -> Description:
    """`declared` are the cells that the user has said are gaps."""
    dtype = column.cells.dtype
    if not column.is_readable:
        return Description("category")
    if length := vector_length(column):
        return Description("vector", (f"{length:,} numbers",), length=length)
    if column.holds_lists:
        return Description("category")
    if dtype.is_numeric() or column.is_plain:
        found = _describe_bare_numbers(column)
    elif column.cells.null_count() == column.cells.len():
        found = Description("empty")
    elif dtype.is_temporal():
        found = Description("time of day" if dtype == pl.Time else "duration" if dtype == pl.Duration else "date")
    else:
        spellings = column.spellings.filter(~_TEXT.str.to_lowercase().is_in([each.lower() for each in declared]))
        found = (ANY_OTHER in declared and _as_numbers_with_gaps(spellings)) or _describe_texts(name, spellings)
    if column.is_categorical and found.kind not in ("category", "empty"):
        return replace(
            found,
            kind="category",
            reasons=("declared so by the table",),
            options=("--numeric",) if found.kind == "number" else (),
            gap_markers=(),
        )
    return found


def _describe_bare_numbers(column: Column) -> Description:
    numbers = column.bare_numbers(".")
    low, high = numbers.min(), numbers.max()
    if not isinstance(low, float) or not isinstance(high, float) or low != low:
        return Description("empty")
    if column.cells.dtype.is_float() or (column.is_text and column.cells.head(100).str.contains("[.,]").any()):
        return Description("number")
    if max(-low, high) >= LONG_INTEGER and (codes := _as_long_codes(column.spellings)):
        return codes
    return (column.is_text and _as_padded_codes(column.cells)) or Description("number")


def _as_padded_codes(texts: pl.Series) -> Description | None:
    """02139 is a code, while two digits, as in 05, are more likely an hour or a month."""
    if (
        texts.filter(texts.str.starts_with("0")).str.contains("^0[0-9]{2,}$").any()
        and not texts.str.contains("[.,]").any()
    ):
        return Description("category").noting("whole numbers with leading zeros, like postcodes", "--numeric")
    return None


def _as_long_codes(spellings: pl.DataFrame) -> Description | None:
    """Long codes recur, or differ only in digits that a double cannot hold. Nanosecond timestamps do neither."""
    texts = spellings["text"]
    if not texts.str.contains("^-?[0-9]+$").all() or not texts.str.contains("[0-9]{16}").any():
        return None
    if 2 * len(texts) <= _rows(spellings) or texts.cast(pl.Float64).n_unique() < (1 - STRAY_SHARE) * len(texts):
        return Description("category").noting("whole numbers too long to be quantities", "--numeric")
    return None


def _as_numbers_with_gaps(spellings: pl.DataFrame) -> Description | None:
    """For ANY_OTHER. None if all cells are numbers in one unit, or if most are no numbers."""
    found, strays = _as_amounts(*_split(spellings, _TEXT.str.contains(_BARE)))
    if 2 * _rows(strays) > _rows(spellings):
        return None
    feature = NumberFeature(name="", unit=found.unit, gap_markers=(ANY_OTHER,))
    others = spellings.filter([_is_gap(feature, text) for text in spellings["text"]])
    if others.is_empty():
        return None
    unit = (f"in {quoted(found.unit)}",) if found.unit else ()
    reason = f"{_rows(others):,} other cells, such as {listing(others['text'][:2])}, are declared gaps"
    return Description("number", (*unit, reason), unit=found.unit)


def _is_gap(feature: NumberFeature, text: str) -> bool:
    try:
        return math.isnan(feature.read(text, "."))
    except DecimalMarkError:
        return False


def _describe_texts(name: str, spellings: pl.DataFrame) -> Description:
    if spellings.is_empty():
        return Description("empty")
    if not spellings["text"].str.contains("[0-9]").any():
        return Description("category")
    words, values = _split(spellings, ~_TEXT.str.contains(f"[0-9]|{_BARE}|{_SPREADSHEET_ERROR}"))
    markers = _gap_markers(words, many_values=len(values) > FEW_VALUES)
    spellings = spellings.filter(~_TEXT.is_in(markers))

    found, strays = _likeliest_kind(spellings)
    if found.unit:  # A spreadsheet that adds the unit to every cell adds it to the empty ones too.
        unit_alone, strays = _split(
            strays, _TEXT.str.replace(found.unit, "", literal=True).str.strip_chars().str.to_lowercase().is_in(MISSING)
        )
        markers += unit_alone["text"].to_list()
    if found.kind == "number" and not len(strays) and not found.unit:
        found = _as_padded_codes(values["text"]) or _as_long_codes(values) or found
    found = _judge_strays(name, found, strays.filter(~_TEXT.str.contains(_SPREADSHEET_ERROR)), spellings)
    if found.kind == "category" or not markers:
        return found
    own = tuple(marker for marker in markers if marker.lower() not in GAP_MARKERS)
    reason = f"{listing(markers)} {'mark gaps' if len(markers) > 1 else 'marks a gap'}"
    return replace(found, gap_markers=own).noting(reason, "--categorical")


def _gap_markers(words: pl.DataFrame, many_values: bool) -> list[str]:
    """Among few numbers, "none" is more likely a level that means 0. A word that hardly recurs is a mistake."""
    usual, others = _split(
        words, _TEXT.str.to_lowercase().is_in(GAP_MARKERS if many_values else GAP_MARKERS - {"none"})
    )
    recurring = many_values and len(others) <= 2 and (others["count"] >= 3).all()
    return [*usual["text"], *(others["text"] if recurring else ())]


def _likeliest_kind(spellings: pl.DataFrame) -> tuple[Description, pl.DataFrame]:
    """The kind that fits the most cells, and the spellings that it does not fit. Among equals the first wins."""
    bare, others = _split(spellings, _TEXT.str.contains(_BARE))
    if others.is_empty():
        return Description("number"), others
    is_date = _TEXT.str.contains(DATE_OR_PERIOD) & ~_TEXT.str.contains(f"^{SPREADSHEET_DAY}")
    tests = {"date": is_date, "time of day": _TEXT.str.contains(TIME_OF_DAY), "duration": _TEXT.str.contains(DURATION)}
    candidates = [(Description(kind), spellings.filter(~test)) for kind, test in tests.items()]
    amounts = _as_amounts(bare, others)
    # "90 min" throughout is a number with a unit, and "2 h" beside "50 min" is a duration. "5 pm" is a time.
    candidates.insert(3 if amounts[0].doubt or amounts[0].kind == "category" else 2, amounts)
    found, strays = min(candidates, key=lambda candidate: _rows(candidate[1]))
    if found.kind == "time of day" and _are_stopwatch_times(spellings["text"]):
        found = Description("duration")
    return (_with_clock_format(found, spellings["text"]) if found.kind == "duration" else found), strays


def _are_stopwatch_times(texts: pl.Series) -> bool:
    """Times such as 0:03:00 and 2:09:37, all under ten hours. Either kind is read as the same seconds."""
    return texts.str.contains("^0?[0-9]:[0-9]{2}:[0-9.]+$").all() and texts.str.contains("^0?0:|[1-9]$").any()


def _with_clock_format(found: Description, texts: pl.Series) -> Description:
    """In race times, 59:30 stands beside 1:02:03."""
    short = texts.filter(texts.str.contains("^[0-9]+:[0-9]{2}$"))
    if len(short) and texts.str.contains("^[0-9]+:[0-9]{2}:").any() and short.str.contains("^[0-5]?[0-9]:").all():
        return replace(found, date_format=MINUTES_FIRST).noting(f"{quoted(short[0])} is minutes and seconds")
    return found


def _as_amounts(bare: pl.DataFrame, others: pl.DataFrame) -> tuple[Description, pl.DataFrame]:
    """As numbers, and the spellings that are then left over."""
    dressed = others.filter(_TEXT.str.contains(f"{AMOUNT}|{FEET_AND_INCHES}"))
    amounts = {text: amount for text in dressed["text"] if (amount := split_amount(text))}
    units, abbreviated = _units(amounts, has_bare=len(bare) > 0)
    found = Description("number")
    if abbreviated:
        found = found.noting(f"{quoted(abbreviated)} is read as an abbreviated number", "--categorical")
    with_unit = [text for text, unit in units.items() if unit]
    if 2 * len(with_unit) <= len(bare) + len(amounts) and len(bare):  # Among bare numbers, a few units are mistakes.
        return found, others.filter(~_TEXT.is_in(amounts.keys() - with_unit))

    names = Counter(units[text] for text in with_unit)
    by_key = {unit_key(name): name for name, _ in reversed(names.most_common())}
    distinct = sorted(by_key.values(), key=lambda name: -names[name])
    strays = others.filter(~_TEXT.is_in(amounts))
    if not distinct:
        return found, strays
    if len(distinct) == 1:
        return replace(found, unit=distinct[0]).noting(f"in {quoted(distinct[0])}", "--categorical"), strays
    found, mixed = replace(found, unit=distinct[0]), f"its numbers have different units, {listing(distinct)}"
    are_levels = len(dressed) <= min(_FEW_SIZES, _rows(dressed) / 4)
    if are_levels or len(distinct) > 5 or dressed["text"].str.contains("^[0-9]+(?:[A-Z]|st|nd|rd|th)$").all():
        return replace(found, kind="category", reasons=(mixed,), options=()), strays
    return replace(found, doubt=mixed), strays


def _units(amounts: dict[str, Amount], has_bare: bool) -> tuple[dict[str, str], str]:
    """Each spelling's unit, and an example if K and M are abbreviations. If all have the same, it is the unit."""
    exponents = {amount.exponent for amount in amounts.values() if amount.exponent or not amount.suffix}
    if has_bare:
        exponents.add(0)
    if len(exponents) < 2:
        return {text: amount.unit for text, amount in amounts.items()}, ""
    units = {text: amount.currency if amount.exponent else amount.unit for text, amount in amounts.items()}
    return units, next(text for text, amount in amounts.items() if amount.exponent)


def _judge_strays(name: str, found: Description, strays: pl.DataFrame, spellings: pl.DataFrame) -> Description:
    """Cells that do not fit are mistakes, which reading will refuse, or they show that the column is a category."""
    total, count = _rows(spellings), _rows(strays)
    if not count:
        return found
    if 2 * count > total:
        return Description("category")
    texts = strays["text"]
    are_levels = len(spellings) - len(strays) <= FEW_VALUES and (strays["count"] > 1).any()
    are_bounds = total > 2 * len(spellings) and len(spellings) <= _FEW_SIZES and texts.str.contains(_BOUND).all()
    are_codes = len(texts) > FEW_VALUES and texts.str.contains(_CODE).all()
    # In a very short column, a single slip is already more than the share.
    are_many = count > STRAY_SHARE * total and not (count == 1 and total > 2)
    if found.kind == "category" or not (are_many or are_bounds or are_codes or (are_levels and found.kind == "number")):
        return found
    fit = f"{1 - count / total:.0%}" if count > total / 100 else "over 99%"
    reason = f"{fit} of its cells read as a {found.kind}, but not {listing(texts[:3])}"
    is_mendable = len(texts) == 1 and not are_bounds
    return replace(
        found,
        kind="category",
        doubt="",
        reasons=(reason,),
        options=(missing_option(name, texts[0]),) if is_mendable else (),
    )


def _split(spellings: pl.DataFrame, test: pl.Expr) -> tuple[pl.DataFrame, pl.DataFrame]:
    passes = spellings.select(test).to_series()
    return spellings.filter(passes), spellings.filter(~passes)


def _rows(spellings: pl.DataFrame) -> int:
    return int(spellings["count"].sum())
