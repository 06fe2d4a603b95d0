"""One column's cells, and the views of them that several readers need. Each is worked out once, when first needed."""

from contextlib import suppress
from functools import cached_property

import numpy as np
import polars as pl

from nearvote.model.features.amounts import AMOUNT
from nearvote.model.features.cells import MISSING, NUMBER, RESPELLINGS, DecimalMark
from nearvote.model.features.feature import ColumnValues
from nearvote_client.frames import LONG_INTEGER, cells_of, holds_lists_of_numbers
from nearvote_client.vectors import COMPACT


class Column:
    def __init__(self, cells: pl.Series, is_categorical: bool = False) -> None:
        if cells.dtype == pl.Binary:  # Older writers of Parquet do not mark their strings as text.
            with suppress(pl.exceptions.PolarsError):
                cells = cells.cast(pl.String)
        self.is_categorical = is_categorical or cells.dtype in (pl.Categorical, pl.Enum)
        """Whether the source declares it a category."""
        self.is_text = cells.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null)
        self._is_listed = holds_lists_of_numbers(cells)
        self.is_readable = self._is_listed or not (
            cells.dtype.is_nested() or cells.dtype.is_extension() or cells.dtype in (pl.Binary, pl.Object)
        )
        """Whether each cell is one value or a list of numbers."""
        # polars would take a name such as "^a$" for a pattern.
        self.cells = (cells.cast(pl.String) if self.is_text else cells).alias("cell")
        self._literals = self.cells.cast(pl.Float64, strict=False).rechunk() if self.is_text else None

    @cached_property
    def is_plain(self) -> bool:
        """Whether the cells are text, and all float literals: the usual case, which needs no patterns."""
        return self._literals is not None and self._literals.null_count() == self.cells.null_count()

    @cached_property
    def texts(self) -> pl.Series:
        """The cells as text without outer spaces, and null where blank."""
        cells = self.cells
        if self._is_listed:
            return pl.Series(cells.name, cells_of(cells), pl.String)
        if cells.dtype.is_float():
            cells = cells.fill_nan(None)
            whole = cells.cast(pl.Int64, strict=False)
            cells = whole if whole.eq_missing(cells).all() and not (cells.abs() >= LONG_INTEGER).any() else cells
        elif cells.dtype == pl.Duration:
            cells = cells.dt.to_string()
        elif cells.dtype == pl.Time:
            cells = cells.dt.to_string("%H:%M:%S%.f")
        texts = cells.cast(pl.String).str.strip_chars()
        return texts.set(texts == "", None)

    @cached_property
    def coded(self) -> ColumnValues:
        """Each cell's place among the sorted distinct texts."""
        levels = self.texts.drop_nulls().unique().sort()
        return ColumnValues(
            self.texts.cast(pl.Enum(levels)).to_physical().cast(pl.Float64).to_numpy(), levels.to_list()
        )

    @cached_property
    def vectors(self) -> ColumnValues:
        """A text for each cell. Plain lists of numbers are made compact here, which is quicker than one by one."""
        texts = self.texts if self.holds_lists else _with_compact_lists(self.texts)
        places = np.where(texts.is_null().to_numpy(), np.nan, np.arange(len(texts)))
        return ColumnValues(places, texts.fill_null("").to_list())

    @cached_property
    def holds_lists(self) -> bool:
        """Whether the source has lists of numbers, and not just texts that look like them."""
        return self._is_listed or (self.is_text and not self.is_plain and self.cells.str.starts_with(COMPACT).any())

    @cached_property
    def spellings(self) -> pl.DataFrame:
        """Each distinct `text` with its `count`, the commonest first, without the usual spellings of a gap."""
        counts = self.texts.alias("text").drop_nulls().value_counts()
        present = counts.filter(~pl.col("text").str.to_lowercase().is_in(MISSING))
        return present.sort("count", "text", descending=[True, False])

    def bare_numbers(self, mark: DecimalMark) -> pl.Series:
        """The cells as floats, with null for each that is not just a number."""
        if self.cells.dtype.is_numeric():
            return self.cells.cast(pl.Float64)
        if self._literals is not None and self.is_plain and mark == ".":
            return self._literals
        respelled = self.texts.str.replace_many(RESPELLINGS[mark])
        return respelled.set(~self.texts.str.contains(NUMBER[mark]).fill_null(False), None).cast(pl.Float64)

    def proven_mark(self) -> DecimalMark | None:
        """For a column of numbers, the decimal mark under which more of its spellings are numbers."""
        if self.is_plain:
            # Most columns show their hand early, or have no fraction to show, which spares a search of every cell.
            first, values = self.cells.head(100), self.bare_numbers(".")
            if (first.str.contains(".", literal=True) & ~first.str.contains(NUMBER[","])).any():
                return "."
            if (values == values.floor()).all():
                return None
        texts = self.spellings["text"]
        dressed = texts.filter(~texts.str.contains("|".join(NUMBER.values())))
        texts = pl.concat([texts, dressed.str.extract_groups(AMOUNT).struct["digits"]])
        points, commas = (texts.str.contains(NUMBER[mark]).sum() for mark in NUMBER)
        return None if points == commas else "." if points > commas else ","


def _with_compact_lists(texts: pl.Series) -> pl.Series:
    """Any text that is not just like `[0.1, 0.2]` or `[0.1,0.2]` stays as it is."""
    text = pl.col(texts.name).str
    inside = text.strip_prefix("[").str.strip_suffix("]").str.replace_all(", ", ",", literal=True)
    numbers = inside.str.split(",").cast(pl.List(pl.Float64), strict=False)
    in_brackets = pl.when(text.starts_with("[") & text.ends_with("]")).then(numbers)
    lists = texts.to_frame().lazy().select(in_brackets).collect(engine="streaming").to_series()
    rows = (lists.is_not_null() & (lists.list.count_matches(None) == 0)).arg_true()
    return texts.clone().scatter(rows, pl.Series(cells_of(lists.gather(rows)), dtype=pl.String))
