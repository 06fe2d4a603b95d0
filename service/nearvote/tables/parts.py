"""The runs of rows that every format's reader yields."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearvote_client.errors import InvalidInputError

_TOTAL = r"(?i)^\s*(?:(?:grand )?totals?|sum):?\s*$"


@dataclass(frozen=True)
class Part:
    """Consecutive rows of a table, and the line that each starts on if the format has lines."""

    frame: pl.DataFrame
    lines: NDArray[np.int64] | None = None
    has_header: bool = True
    is_typed: bool = True
    """Whether the format gives its cells types, so that the text "1" is not the number 1."""
    separator: str | None = None
    categorical: frozenset[str] = frozenset()
    """The columns that the source declares categories, whatever the type of their values."""


def joined(parts: Sequence[Part]) -> Part:
    frame = pl.concat([part.frame for part in parts], how="vertical_relaxed")
    lines = [part.lines for part in parts if part.lines is not None]
    return replace(parts[0], frame=frame, lines=np.concatenate(lines) if lines else None)


def refuse_totals(parts: Iterable[Part], where: Callable[[int], str]) -> Iterator[Part]:
    """Pass the parts on, and raise at the end if the last row sums up the others, as in a spreadsheet."""
    last = None
    for part in parts:
        last = part if part.frame.height else last
        yield part
    if last is not None and last.lines is not None and _ends_in_totals(last.frame):
        raise InvalidInputError(f"{where(last.lines[-1])} holds totals, which would be taken for data; remove it")


def _ends_in_totals(frame: pl.DataFrame) -> bool:
    labels = frame.to_series().alias("label").cast(pl.String).str.contains(_TOTAL)
    # A label that recurs is a level of the column.
    if not labels[-1] or labels.sum() > 1:
        return False
    if not all(cell is not None and str(cell).strip() for cell in frame.row(-1)):
        return True
    columns = (cells.drop_nulls().to_numpy() for cells in frame.cast(pl.Float64, strict=False))
    return any(len(cells) > 2 and cells[-1] != 0 and np.isclose(cells[:-1].sum(), cells[-1]) for cells in columns)
