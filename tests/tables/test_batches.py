import gzip
import subprocess
import sys

import polars as pl
import pytest

from nearvote.tables import read_batches, read_table
from nearvote_client.errors import InvalidInputError

pytestmark = pytest.mark.usefixtures("small_batches")

NOTES = ["plain", '"two\r\nlines"', "Köln", '5" nail', '"a;b"', "plain\r\n"]
TEXT = "Title\r\nx;note\r\n" + "".join(f"{row},5;{NOTES[row % 6 if row > 700 else 0]}\r\n" for row in range(1500))


@pytest.mark.parametrize(
    "content",
    [TEXT, TEXT.replace("\r\n", "\r"), TEXT.encode("utf-16"), TEXT.encode("cp1252"), gzip.compress(TEXT.encode())],
    ids=["utf-8", "cr", "utf-16", "cp1252", "gzip"],
)
def test_batches_hold_every_row_and_its_line(save, content):
    batches = list(read_batches(save(content)))
    assert len(batches) > 5
    assert [x for batch in batches for x in batch.numbers("x")] == [row + 0.5 for row in range(1500)]
    assert all(batch.first_row + 0.5 == batch.numbers("x")[0] for batch in batches)
    notes = {note for batch in batches for note in batch.texts("note")}
    assert notes == {"plain", "two\nlines", "Köln", '5" nail', "a;b"}
    lines = [number for number, line in enumerate(TEXT.splitlines(), 1) if ",5;" in line]
    places = [batch.where(row) for batch in batches for row in range(len(batch))]
    assert places == [f"x.csv, line {line}" for line in lines]


def test_a_late_fault_has_the_same_line_either_way(save):
    path = save(TEXT + "1;2;3\r\n")
    for read in read_table, lambda path: list(read_batches(path)):
        with pytest.raises(InvalidInputError, match=f"line {len(TEXT.splitlines()) + 1}: expected 2 fields"):
            read(path)


def test_what_one_batch_proves_holds_for_the_next(save):
    path = save("x;day\n2,5;13/01/1970\n" + "1,234;02/01/1970\n" * 1000)
    *_, last = [(batch.numbers("x")[-1], batch.numbers("day")[-1]) for batch in read_batches(path, decimal=".")]
    assert last == (1.234, 86_400)


@pytest.mark.parametrize(
    ("cell", "decimal", "number"), [("1,234", ",", 1.234), ("1,234", ".", 1234), ("1.5", ",", 1.5)]
)
def test_the_training_mark_settles_only_a_doubt(save, cell, decimal, number):
    (batch,) = read_batches(save(f"x;y\n{cell};a\n"), decimal=decimal)
    assert batch.numbers("x").tolist() == [number]


def test_parquet_comes_in_batches(tmp_path):
    pl.DataFrame({"x": range(1000)}).write_parquet(tmp_path / "x.parquet", row_group_size=100)
    batches = list(read_batches(tmp_path / "x.parquet"))
    assert len(batches) > 2
    assert [x for batch in batches for x in batch.numbers("x")] == list(range(1000))
    assert batches[-1].where(len(batches[-1]) - 1) == "x.parquet, row 1000"


@pytest.mark.parametrize("call", ["read_table('-')", "next(read_batches('-'))"])
def test_standard_input(call):
    script = f"from nearvote.tables import *; t = {call}; print(t.numbers('b'), t.where(0))"
    output = subprocess.check_output([sys.executable, "-c", script], input=gzip.compress(b"a,b\n1,2\n"))
    assert output == b"[2.] standard input, line 2\n"


def test_fractions_keep_their_spelling_and_lines_whatever_the_later_blocks_hold(save):
    cells = ["1.50"] * 900 + ["NA"] + ["2.0", "007", "1e3"] * 300 + ["12 kg"]
    table = read_table(save("x,y\n" + "".join(f"{cell},0.50\n" for cell in cells)))
    assert table.texts("x").to_list() == cells
    assert (set(table.texts("y")), set(table.numbers("y"))) == ({"0.50"}, {0.5})
    with pytest.raises(InvalidInputError, match='line 1803, column "x": expected a number, got "12 kg"'):
        table.numbers("x")


@pytest.mark.parametrize("cell", ["1e", "1.5x", "1.5 2", "1_0", "0x1", "1d3", "--1", "1.2.3"])
def test_a_late_cell_that_only_starts_like_a_number_is_refused(save, cell):
    with pytest.raises(InvalidInputError, match='line 902, column "x"'):
        read_table(save("x,y\n" + "1.5,2.5\n" * 900 + f"{cell},2.5\n")).numbers("x")
