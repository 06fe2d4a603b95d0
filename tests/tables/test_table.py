from datetime import UTC, datetime

import pytest

from nearvote.model.features.cells import parse_number
from nearvote.model.features.date import DateFeature
from nearvote.model.features.moments import parse_date
from nearvote_client.errors import InvalidInputError


@pytest.fixture
def column(read):
    """A table whose column x holds the given cells."""
    return lambda *cells, **options: read("x\trow\n" + "".join(f"{cell}\t1\n" for cell in cells), **options)


def at(*moment):
    return datetime(*moment, tzinfo=UTC).timestamp()


def dates(table, stored_format=None):
    return table.read("x", DateFeature(name="x", date_format=stored_format)).values


def test_texts_are_kept_as_written(column):
    labels = ["NA", "None", "007", "07", "7", "1.50", "yes", "no"]
    assert column(*labels, " a ", " ").texts("x").to_list() == [*labels, "a", None]
    assert column("007", "07", "1.50").texts("x").to_list() == ["007", "07", "1.50"]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["1", "NA", "?", "", "2.5"], "number"),
        (["007", "12"], "category"),
        (["007", "NA"], "category"),
        (["00.5", "01"], "number"),
        (["yes", "no"], "category"),
        (["", "NA"], "empty"),
        (["nan", "NaN"], "empty"),
        (["1", "2", "3", "A/5"] * 5, "category"),
        (["36 mos", "60 mos"] * 20, "number"),
        (["1.2.10", "1.3.11"], "category"),
        (["2020-01-02", "?"], "date"),
        (["2020-01-02", "soon"] * 5, "category"),
    ],
)
def test_kind(column, cells, kind):
    assert column(*cells).kind("x") == kind


def test_a_late_fraction_is_kept(column):
    assert column(*range(30_000), "2.6").numbers("x")[-2:].tolist() == [29_999, 2.6]


@pytest.mark.parametrize("cell", ["#DIV/0!", "12 kg", "about 3", "3-4", "$4"])
def test_a_stray_cell_among_numbers_is_refused(column, cell):
    table = column(1, 2, cell, 4)
    assert table.kind("x") == "number"
    with pytest.raises(InvalidInputError, match=r'x.csv, line 4, column "x".*--missing=.*--ignore'):
        table.numbers("x", "pass --ignore")


def test_amounts_with_units_do_not_become_a_category(column):
    assert column(*(f"{mass} kg" for mass in range(30))).kind("x") == "number"


@pytest.mark.parametrize(
    ("cells", "decimal", "numbers"),
    [
        (["1e3", ".5", "5.", "+2", "-Inf"], ".", [1000, 0.5, 5, 2, float("-inf")]),
        (["1,234", "1,234.5", "−2", "1'000"], ".", [1234, 1234.5, -2, 1000]),
        (["1,234", "1.234", "2,5", "1\u00a0234,5", "1,5E2"], ",", [1.234, 1234, 2.5, 1234.5, 150]),
    ],
)
def test_the_table_and_single_cells_agree_on_numbers(column, cells, decimal, numbers):
    table = column(*cells)
    assert table.decimal == decimal
    assert table.numbers("x").tolist() == [parse_number(cell, decimal) for cell in cells] == numbers


def test_a_doubtful_mark_is_settled_by_the_file_or_the_option(read, column):
    assert read("x;y\n1,234;2,5\n").numbers("x").tolist() == [1.234]
    assert read("x;y\n1,234;2.5\n").numbers("x").tolist() == [1234]
    assert read("x;y\n1.234;2,5\n").numbers("x").tolist() == [1234]
    assert read("x,y\n1.234,2\n").numbers("x").tolist() == [1.234]
    assert column("1,234", decimal=",").numbers("x").tolist() == [1.234]
    for table in column("1,234", "5,678"), read("x;y\n1.234;2\n"), read("x;y\n1,5;2.5\n"):
        with pytest.raises(InvalidInputError, match=r'line 2, column "x".*--decimal'):
            table.numbers("x")


@pytest.mark.parametrize(
    ("cell", "date_format", "moment"),
    [
        ("2020-04-13", None, at(2020, 4, 13)),
        ("2020-04-13T10:00:00+02:00", None, at(2020, 4, 13, 8)),
        ("2020/04/13 10:00:01.5", "%Y/%m/%d %H:%M:%S.%f", at(2020, 4, 13, 10, 0, 1, 500_000)),
        ("13/04/2020", "%d/%m/%Y", at(2020, 4, 13)),
        ("4/13/20 1:05 PM", "%m/%d/%y %I:%M %p", at(2020, 4, 13, 13, 5)),
        ("03.04.2020", "%d.%m.%Y", at(2020, 4, 3)),
        ("3 Apr 2020", "%d %b %Y", at(2020, 4, 3)),
        ("April 3, 2020", "%B %d, %Y", at(2020, 4, 3)),
    ],
)
def test_the_table_and_single_cells_agree_on_dates(column, values, cell, date_format, moment):
    table = column(cell, "NA")
    assert values(table)["x"] == [moment, None]
    found = DateFeature(name="x").as_found_in(table.column("x"), table.read("x", table.feature("x", "date")))
    assert found.date_format == date_format
    assert parse_date(cell, date_format) == moment


def test_a_doubtful_date_is_settled_by_the_option_then_the_file_then_the_stored_format(read, column):
    april, march = at(2020, 4, 3), at(2020, 3, 4)
    assert dates(column("03/04/2020", date_order="mdy"), "%d/%m/%Y")[0] == march
    assert dates(column("03/04/2020", "13/04/2020"), "%m/%d/%Y")[0] == april
    assert dates(read("x,y\n03/04/2020,04/13/2020\n"))[0] == march
    assert dates(column("03/04/2020"), "%d/%m/%Y %H:%M")[0] == april
    assert dates(column("03/04/2020"), "%d.%m.%Y")[0] == april
    with pytest.raises(InvalidInputError, match=r'line 2, column "x".*--date-order'):
        dates(column("03/04/2020"))


@pytest.mark.parametrize("cell", ["soon", "04/13/2020", "31/02/2020"])
def test_a_stray_cell_among_dates_is_refused(column, cell):
    table = column("13/04/2020", "14/04/2020", cell)
    assert table.kind("x") == "date"
    with pytest.raises(InvalidInputError, match='line 4, column "x": expected a date'):
        dates(table)


def test_names_match_loosely_unless_that_is_ambiguous(read):
    table = read("Price,ab,AB\n1,2,3\n")
    assert [table.find(name) for name in (" price", "AB", "Ab", "cost")] == ["Price", "AB", None, None]
    with pytest.raises(InvalidInputError, match='no column "prize"; did you mean "Price"'):
        table.require("prize")
    with pytest.raises(InvalidInputError, match="c1 to c2"):
        read("1,2\n").require("price")
