"""Archives, folders, and the formats that other tools write."""

import bz2
import gzip
import io
import json
import lzma
import re
import subprocess
import sys
import tarfile
import zipfile
from datetime import UTC, datetime, time, timedelta

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from nearvote.tables import read_table
from nearvote_client.errors import InvalidInputError

CSV = "size,town\n1.5,Köln\n,Oslo\n".encode()
VALUES = {"size": [1.5, None], "town": ["Köln", "Oslo"]}


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred(members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def workbook(fill):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        fill(book)
    return buffer.getvalue()


def with_sheet_xml(data, change):
    archive = zipfile.ZipFile(io.BytesIO(data))
    members = {name: archive.read(name) for name in archive.namelist()}
    return zipped(members | {"xl/worksheets/sheet1.xml": change(members["xl/worksheets/sheet1.xml"])})


BESIDE = {"__MACOSX/._t.csv": b"\0", "data/README.txt": b"About", "data/t.csv": CSV}
FORMS = {
    "zip": zipped(BESIDE),
    "tgz": tarred(BESIDE),
    "bzip2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zipped workbook": zipped({"t.xlsx": written(pl.DataFrame(VALUES).write_excel)}),
    "JSON array": json.dumps(pl.DataFrame(VALUES).to_dicts(), indent=1).encode(),
    "Feather": written(pd.DataFrame(VALUES).to_feather),
    "Arrow stream": written(pl.DataFrame(VALUES).write_ipc_stream),
    "binary strings": written(pl.DataFrame(VALUES).cast({"town": pl.Binary}).write_parquet),
    "ARFF": "% c\n@RELATION r\n@attribute size integer\n@attribute town {Oslo,'Köln'}\n@data\n1.5,'Köln'\n?,Oslo\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_table(read, values, form):
    assert values(read(FORMS[form])) == VALUES


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_an_archive_of_two_tables_names_them(read, pack):
    with pytest.raises(InvalidInputError, match=r'2 files, "train\.csv" and "test\.csv"'):
        read(pack({"train.csv": CSV, "test.csv": CSV}))


def test_libsvm_is_dense_and_as_wide_as_expected(read, values):
    text = "+1 1:0.5 3:2\n-1 2:5 # note\n"
    assert values(read(text)) == {"c1": [1, -1], "c2": [0.5, 0], "c3": [0, 5], "c4": [2, 0]}
    assert read(text, ["c1", "c6"]).numbers("c6").tolist() == [0, 0]
    with pytest.raises(InvalidInputError, match="limits are"):
        read("1 1:1 2000000000:1\n")


def test_a_partitioned_folder_has_all_its_rows(tmp_path, values):
    pd.DataFrame({"x": [1, 2], "day": ["a/b", "c"]}).to_parquet(tmp_path, partition_cols="day")
    pl.DataFrame({"x": [3], "day": ["d"]}).write_parquet(tmp_path / "extra.parquet")
    assert values(read_table(tmp_path)) == {"x": [1, 2, 3], "day": ["a/b", "c", "d"]}
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InvalidInputError, match="Delta Lake"):
        read_table(tmp_path)


def test_parquets_unusual_types(read):
    end = datetime(9999, 12, 31, tzinfo=UTC)
    columns = pa.table({"end": pa.array([end], pa.timestamp("us")), "note": pa.array(['{"a": 1}'], pa.json_())})
    table = read(
        written(lambda file: pq.write_table(columns, file, use_deprecated_int96_timestamps=True, store_schema=False))
    )
    assert (table.numbers("end").tolist(), table.texts("note").to_list()) == ([end.timestamp()], ['{"a": 1}'])
    frame = pd.DataFrame(
        {
            "at": pd.to_datetime(["1970-01-01T06:30+05:30"]),
            "week": [pd.Period("2020-01-01", "W")],
            "shop": pd.Categorical([4]),
        }
    )
    table = read(frame.to_parquet())
    assert (table.numbers("at").tolist(), table.kind("shop")) == ([3600], "category")
    with pytest.raises(InvalidInputError, match=r'column "week".*pandas\.period'):
        table.texts("week")


def test_the_visible_sheet_that_holds_the_target_is_read(read):
    def fill(book):
        book.add_worksheet("Read me").write_column(0, 0, ["The columns are:", "x", "y"])
        for title in "data", "old":
            sheet = book.add_worksheet(title)
            sheet.write_row(0, 0, ["x", "y"])
            sheet.write_row(1, 0, [1, title])
        sheet.hide()

    table = read(workbook(fill), ["y"])
    assert table.texts("y").to_list() == ["data"]
    assert '"data" is read; --sheet' in table.notes[0]


def test_times_and_durations_in_a_workbook(read):
    def fill(book):
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["at", "took"])
        for row, (at, took) in enumerate([(time(22, 20), timedelta(minutes=3)), (time(6), timedelta(hours=26))], 1):
            sheet.write_datetime(row, 0, at, book.add_format({"num_format": "hh:mm"}))
            sheet.write_datetime(row, 1, took, book.add_format({"num_format": "[h]:mm:ss"}))

    table = read(workbook(fill))
    found = [(table.kind(name), table.numbers(name).tolist()) for name in table.columns]
    assert found == [("time of day", [80_400, 21_600]), ("duration", [180, 93_600])]


def test_an_error_cell_is_refused_whatever_the_prefix_of_its_tags(read):
    def fill(book):
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["x", 1.5, 2.5, 3.5])
        sheet.write_formula(4, 0, "=1/0", None, "#DIV/0!")

    def prefixed(xml):
        return re.sub(rb"<(/?)(?=\w)", rb"<\1x:", xml).replace(b' xmlns="', b' xmlns:x="')

    with pytest.raises(InvalidInputError, match='line 5, column "x": expected a number, got "#DIV/0!"'):
        read(with_sheet_xml(workbook(fill), prefixed)).numbers("x")


def test_an_encoding_other_than_utf8_is_announced(read):
    assert read(CSV).notes == []
    assert read(CSV.decode().encode("cp1252")).notes == ["x.csv is read as Windows-1252; --encoding changes that."]


def stray_cell(book):
    sheet = book.add_worksheet()
    sheet.write_column(0, 0, ["y", 1, 2])
    sheet.write("XFD1048576", 1)


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: workbook(stray_cell), "reaches to XFD1048576"),
        (lambda: zipped({"t.csv": b"1,2\n" * 2**25}), "expands to more than the limit"),
        (lambda: gzip.compress(b"x,y\n" + b"1,2\n" * 2**25), "expands to more than the limit"),
    ],
    ids=["workbook", "zip", "gzip"],
)
def test_what_is_past_a_limit_is_refused_in_little_memory(save, make, said):
    script = """
import sys
from nearvote.tables import read_table
try:
    read_table(sys.argv[1])
except ValueError as error:
    print(error, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    output = subprocess.check_output([sys.executable, "-c", script, save(make())], text=True)
    assert said in output
    assert int(output.split()[-1]) < 1_000_000  # kB
