import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearvote.model.features.cells import is_missing, parse_number
from nearvote.model.features.moments import parse_date
from nearvote.model.features.number import NumberFeature
from nearvote.options import ReadOptions
from nearvote.tables import read_table


@pytest.mark.parametrize(
    ("text", "decimal", "number"),
    [(" 1.5 ", ".", 1.5), ("1,234.5", ".", 1234.5), ("1.234,5", ",", 1234.5), ("−1 000", ",", -1000), ("3.", ".", 3)],
)
def test_numbers(text, decimal, number):
    assert parse_number(text, decimal) == number


@pytest.mark.parametrize("text", ["", "nan", "1,5", "0,123", "1_000", "12 kg", "1.2.3", "0x1"])
def test_other_text_is_not_a_number(text):
    with pytest.raises(ValueError, match="expected a number"):
        parse_number(text, ".")


def test_missing():
    assert all(map(is_missing, ["", " ", "NA", "NaN", "?", "#N/A"]))
    assert not any(map(is_missing, ["None", "0", "-"]))


def test_dates_take_iso_beside_the_format():
    assert parse_date("02/01/1970", "%d/%m/%Y") == parse_date("1970-01-02T01:00+01:00", "%d/%m/%Y") == 86_400
    with pytest.raises(ValueError, match="does not match"):
        parse_date("02/01/1970", None)


PIECES = [
    "0",
    "1",
    "234",
    ".",
    ",",
    " ",
    "\u00a0",
    "'",
    "-",
    "−",
    "+",
    "e",
    "inf",
    "Infinity",
    "NaN",
    "_",
    "?",
    "(",
    ")",
    "k",
]


@settings(deadline=None, max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=5).map("".join), st.sampled_from(".,"))
def test_the_table_reader_agrees_on_any_cell(text, decimal):
    def outcome(parse):
        try:
            return repr(float(parse()))
        except ValueError:
            return "refused"

    table = read_table(pl.DataFrame({"x": [text]}), ReadOptions(decimal=decimal))
    alone = outcome(lambda: NumberFeature(name="x").read(text, decimal))
    assert outcome(lambda: table.read("x", NumberFeature(name="x")).values[0]) == alone
