import hashlib
import io
import subprocess
import sys
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from nearvote.options import ReadOptions
from nearvote.tables import read_table
from nearvote_client.errors import InvalidInputError

FRAME = pl.DataFrame(
    {"x": [1e-12, None], "code": ["007", "NA"], "ok": [True, False], "day": [date(1970, 1, 2), date(1970, 1, 3)]}
)
VALUES = {"x": [1e-12, None], "code": ["007", "NA"], "ok": ["true", "false"], "day": [86_400, 172_800]}


@pytest.mark.parametrize(("writer", "place"), [("parquet", "row 2"), ("ndjson", "line 2"), ("excel", "line 3")])
def test_formats_are_told_by_content(tmp_path, values, writer, place):
    path = tmp_path / "x[1].dat"
    getattr(FRAME, f"write_{writer}")(path)
    table = read_table(path)
    assert values(table) == VALUES
    assert table.where(1) == f"x[1].dat, {place}"
    assert table.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()


def test_frames(values):
    assert values(read_table(FRAME)) == values(read_table(FRAME.to_pandas())) == VALUES
    assert read_table(FRAME).sha256 == read_table(FRAME.clone()).sha256 != read_table(FRAME.reverse()).sha256


def test_native_values_are_spelled_as_a_file_would():
    frame = pd.DataFrame(
        {
            "gaps": [1, np.nan],
            "real": [1.0, 2.5],
            "nullable": pd.array([1, None]),
            "level": pd.Categorical(["a", None]),
            7: [1, "a"],
        }
    )
    table = read_table(frame)
    texts = [table.texts(name).to_list() for name in table.columns]
    assert texts == [["1", None], ["1.0", "2.5"], ["1", None], ["a", None], ["1", "a"]]


def test_pandas_needs_no_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import pandas as pd
from nearvote.tables import read_table
table = read_table(pd.DataFrame({"a": ["x", None], "t": pd.to_datetime(["1970-01-01T02:00+01:00", None])}))
print(table.texts("a").to_list(), table.numbers("t").tolist())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "['x', None] [3600.0, nan]\n"


def test_nested_cells_are_refused_only_when_asked_for():
    table = read_table(pl.DataFrame({"v": [["a", "b"]], "x": [1]}))
    assert (table.kind("v"), table.numbers("x").tolist()) == ("category", [1])
    with pytest.raises(InvalidInputError, match=r'column "v".*--ignore'):
        table.texts("v")


def test_a_folder_is_its_parquet_files_in_order(tmp_path, values):
    with pytest.raises(InvalidInputError, match="folder with no Parquet files"):
        read_table(tmp_path)
    pl.DataFrame({"y": ["b"], "x": [2.5]}).write_parquet(tmp_path / "b.parquet")
    pd.DataFrame({"x": [1], "y": ["a"]}, index=["r"]).to_parquet(tmp_path / "a.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert values(read_table(tmp_path)) == {"x": [1, 2.5], "y": ["a", "b"]}
    pl.DataFrame({"x": [3]}).write_parquet(tmp_path / "c.parquet")
    with pytest.raises(InvalidInputError, match='only some of its files have the column "y"'):
        read_table(tmp_path)


def test_a_workbook_with_a_title_margins_and_two_sheets(tmp_path, values):
    path = tmp_path / "x.xlsx"
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        book.add_worksheet("notes").write(0, 0, "read me")
        sheet = book.add_worksheet("data")
        sheet.write(1, 1, "Survey")
        for line, row in enumerate([["a", "b", "t"], [1, 2, datetime(1970, 1, 2, 1)], [3.5, 4], [5, 6]], 3):
            sheet.write_row(line, 1, row)
        sheet.write_formula(6, 2, "=1/0", None, "#DIV/0!")
    with pytest.raises(InvalidInputError, match='"notes" and "data"; choose one with --sheet'):
        read_table(path)
    table = read_table(path, ReadOptions(sheet="data"))
    assert table.columns == ["a", "b", "t"]
    assert (table.numbers("a").tolist(), table.numbers("t")[0]) == ([1, 3.5, 5], 90_000)
    assert table.where(0) == "x.xlsx, line 5"
    with pytest.raises(InvalidInputError, match='line 7, column "b"'):
        table.numbers("b")


def test_arrays(tmp_path, values):
    matrix = np.array([[1, 2], [3, 4]], np.float16)
    np.save(tmp_path / "x.npy", matrix)
    np.savez(tmp_path / "x.npz", X=matrix, y=np.array(["a", "b"]))
    assert values(read_table(tmp_path / "x.npy")) == {"c1": [1, 3], "c2": [2, 4]}
    assert values(read_table(tmp_path / "x.npz")) == {"X1": [1, 3], "X2": [2, 4], "y": ["a", "b"]}


@pytest.mark.parametrize(
    ("array", "message"),
    [(np.array([{}, {}]), "Python objects"), (np.zeros((2, 2, 2)), "3-D"), (np.zeros(3), '"y" has 3 rows')],
)
def test_unusable_arrays_are_refused(tmp_path, array, message):
    np.savez(tmp_path / "x.npz", X=np.zeros((2, 2)), y=array)
    with pytest.raises(InvalidInputError, match=message):
        read_table(tmp_path / "x.npz")


@pytest.mark.parametrize("writer", ["parquet", "excel"])
def test_a_file_cut_short_is_refused(read, writer):
    getattr(FRAME, f"write_{writer}")(buffer := io.BytesIO())
    with pytest.raises(InvalidInputError, match=r"x\.csv"):
        read(buffer.getvalue()[:-40])


def test_json_lines(read, values):
    assert values(read('{"a": 1}\n\n{"a": 2.5, "b": "x"}\n{"a": "3"}\n')) == {"a": [1, 2.5, 3], "b": [None, "x", None]}
    with pytest.raises(InvalidInputError, match="line 3: expected one whole JSON object"):
        read('{"a": 1}\n\n{"a": \n')


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InvalidInputError, match=r"absent\.csv does not exist"):
        read_table(tmp_path / "absent.csv")
