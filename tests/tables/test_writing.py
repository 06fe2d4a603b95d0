import csv
import io

import polars as pl

from nearvote.tables import write_csv


def written(*frames):
    write_csv(frames, file := io.BytesIO())
    return list(csv.reader(io.StringIO(file.getvalue().decode())))


def test_the_header_is_written_once():
    frame = pl.DataFrame({"a": [-1.5], "b,c": ["x\ny"], "d": [None]})
    assert written(frame, frame) == [["a", "b,c", "d"], ["-1.5", "x\ny", ""], ["-1.5", "x\ny", ""]]


def test_formulas_are_defused_and_numbers_are_not():
    formulas, harmless = ["=1+1", "+A1", "-1+2", "@SUM(A1)", "\t=1", " =1"], ["-1", "+2.5", "-1e3", "a=b"]
    cells = pl.Series(formulas + harmless)
    rows = written(pl.DataFrame({"=name": cells, "^level$": cells.cast(pl.Categorical)}))
    assert rows[0] == ["'=name", "^level$"]
    assert rows[1:] == [[cell, cell] for cell in [f"'{formula}" for formula in formulas] + harmless]
