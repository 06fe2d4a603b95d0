"""Writes CSV whose text cannot run as a formula when a spreadsheet opens it."""

from collections.abc import Iterable
from typing import BinaryIO

import polars as pl

from nearvote.model.features.cells import NUMBER

_FORMULA = r"^(?:\s*[-=+@＝＋－＠]|[\t\r])"


def write_csv(frames: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    """Write frames that have the same columns, under one header."""
    for index, frame in enumerate(frames):
        if index == 0:
            names = pl.DataFrame([frame.columns], orient="row")
            _write_rows(names, file)
        _write_rows(frame, file)


def _write_rows(frame: pl.DataFrame, file: BinaryIO) -> None:
    text = (pl.selectors.string(include_categorical=True) | pl.selectors.enum()).cast(pl.String)
    runs = text.str.contains(_FORMULA) & ~text.str.contains("|".join(NUMBER.values()))
    defused = frame.with_columns(pl.when(runs).then("'" + text).otherwise(text).name.keep())
    # Python does the writing, so that a closed pipe or a full disk raises its usual error.
    file.write(defused.write_csv(include_header=False).encode())
