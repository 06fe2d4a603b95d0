"""What a cell means: spellings of a level or label, gaps, amounts, and times."""

import re
import shlex
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest

import nearvote
from nearvote.model.features.moments import parse_seconds
from nearvote_client import Client, InvalidInputError
from nearvote_client.rows import as_rows
from samples import assert_same
from servers import serving

NFD = unicodedata.normalize("NFD", "Zürich")


def by_level(cells, times=12):
    """A table whose label tells which of the cells a row has. The column n keeps rows from being copies."""
    rows = len(cells) * times
    return pd.DataFrame(
        {"x": list(cells) * times, "n": np.linspace(0, 1, rows), "y": [f"L{n}" for n in range(len(cells))] * times}
    )


def with_numbers(cells):
    return pl.DataFrame(
        {"x": cells, "n": np.linspace(0, 1, len(cells)), "y": [["a", "b"][n % 2] for n in range(len(cells))]}
    )


def role_of(summary, name="x"):
    return next(column for column in summary["columns"] if column["column"] == name)


def values_of(model, cells):
    """What the model makes of those cells of x."""
    rows = as_rows([{"x": cell, "n": 0} for cell in cells])
    return [None if np.isnan(value) else value for value in model.encoder.schema.read(rows).values[:, 0].tolist()]


@pytest.mark.parametrize(
    ("levels", "asked"),
    [
        (["1.0", "2.0"], ["1", 2]),
        (["02139", "07030"], [2139, "7030.0"]),
        (["007", "7"], ["007", 7]),
        (["True", "False"], [1, "0"]),
        ([1, 0], ["TRUE", False]),
        (["0.1", "0.2"], [np.float32(0.1), "0.20"]),
        (["3.1", "3.10"], [3.1, "3.10"]),
        ([2**60, 2**60 + 1, 2**60 + 2], np.array([2**60, 2**60 + 1, 2**60 + 2])),
        (["Zürich", "Bern"], [NFD, " 'BERN' "]),
        (["NA", "EU", None], ["NA", "EU", None]),
        (["NA", "EU"], [None, "EU"]),
        (["None", "Brick"], [None, "Brick"]),
        (["Na", "K", "Ca"], ["Na", "K", "Ca"]),
    ],
)
def test_a_level_is_found_under_any_of_its_spellings(fit, levels, asked):
    model, _ = fit(by_level(levels), categorical="x", k=1)
    answer = model.predict(pd.DataFrame({"x": pd.Series(asked, dtype=object), "n": 0.5}))
    assert (answer.labels, answer.unseen) == ([f"L{n}" for n in range(len(levels))], {})


def test_a_gap_is_not_sodium(fit):
    model, _ = fit(by_level(["Na", "K", "Ca"]))
    with pytest.raises(InvalidInputError, match=r'feature "x".*missing="flag"'):
        model.predict([[None, 0.5]])


def test_a_long_code_that_came_as_a_double_is_not_taken_for_one_of_several(fit):
    model, summary = fit(by_level([2**60, 2**60 + 1, 2**61]), k=1)
    assert role_of(summary)["role"] == "category"
    answer = model.predict([[float(2**60 + 1), 0.5], [float(2**61), 0.5]])
    assert (answer.unseen, answer.labels[1]) == ({0: ["x"]}, "L2")


def test_spellings_of_a_level_train_the_same_model_as_one_spelling(fit):
    clean = by_level(["male", "male", "male", "female"])
    (model, summary), (expected, _) = fit(by_level(["male", "Male ", "male", "female"])), fit(clean)
    assert_same(model.predict(clean), expected.predict(clean))
    assert (role_of(summary)["reason"], role_of(summary)["option"]) == ('"Male" is "male"', "--case keep")


@pytest.mark.parametrize(
    ("spellings", "classes"),
    [
        (["1", "1", "1.0", "0"], ["0", "1"]),
        (["True", "True", "1", "false"], ["True", "false"]),
        (["Yes", "Yes", "yes", "'no'"], ["Yes", "no"]),
        (["Zürich", "Zürich", NFD, "Bern"], ["Bern", "Zürich"]),
    ],
)
def test_spellings_of_a_label_are_one_class_in_every_command(train, spellings, classes):
    table = pl.DataFrame({"x": np.tile([0, 0, 0, 9], 12) + np.linspace(0, 1, 48), "y": spellings * 12})
    later = table.filter(pl.col("y") != spellings[0])
    _, result = train(table, test=later, k=3)
    assert (result["classes"], result["test"]["accuracy"]) == (classes, 1)
    assert role_of(result, "y")["reason"]
    assert nearvote.evaluate(later, model=result["out"])["accuracy"] == 1
    assert nearvote.update(result["out"], add=later)["classes"] == classes


@pytest.mark.parametrize("column", ["x", "y"])
def test_letters_that_differ_only_in_case_are_a_doubt(fit, column):
    table = by_level(["p", "q", "r"]).assign(**{column: ["a", "A", "b"] * 12})
    with pytest.raises(InvalidInputError, match=f'column "{column}".*--case ignore or --case keep'):
        fit(table)
    for case, count in ("ignore", 2), ("keep", 3):
        model, _ = fit(table, case=case)
        assert len(model.classes if column == "y" else model.encoder.schema.features[0].levels) == count


def test_a_declared_category_of_numbers_is_a_category_and_classes(fit):
    codes = pd.Categorical(np.arange(300) % 25)
    model, summary = fit(pd.DataFrame({"x": codes, "n": np.linspace(0, 1, 300), "y": codes}), k=1)
    assert (role_of(summary)["role"], role_of(summary)["option"], summary["task"]) == (
        "category",
        "--numeric",
        "classify",
    )
    assert model.predict([[7, 0.5]]).predictions.tolist() == [7]


@pytest.mark.parametrize(
    ("name", "role"),
    [("amount_paid", "number"), ("casino", "number"), ("userid", "left out"), ("AccountNo", "left out")],
)
def test_only_a_whole_word_names_an_identifier(fit, name, role):
    assert role_of(fit(with_numbers(np.arange(40) * 37).rename({"x": name}))[1], name)["role"] == role


@pytest.mark.parametrize(
    ("spelling", "asked", "expected", "said"),
    [
        ("${:,.2f}", ["$1,200.50", "1200.5", 7, "($3.00)", "-$3"], [1200.5, 1200.5, 7, -3, -3], '"$"'),
        ("{:.2f}%", ["14.90%", "14.9 %", "14.9"], [14.9] * 3, '"%"'),
        ("{} kmpl", ["23.4 kmpl", "23.4KMPL", "-"], [23.4, 23.4, None], '"kmpl"'),
        ("{}kg", ["1.37kg", "2 kgs"], [1.37, 2], '"kg"'),
        ("({})", ["(1.43)", "1.43-"], [-1.43, -1.43], ""),
    ],
)
def test_amounts_are_numbers_with_or_without_their_unit(fit, spelling, asked, expected, said):
    model, summary = fit(with_numbers([spelling.format(n * 101.25) for n in range(30)]))
    assert role_of(summary)["role"] == "number"
    assert said in role_of(summary)["reason"]
    assert values_of(model, asked) == expected
    with pytest.raises(InvalidInputError, match=r'feature "x": expected a number.*got "3 lb"'):
        model.predict([["3 lb", 0]])


def test_feet_and_inches_are_a_number_of_inches(fit):
    model, summary = fit(with_numbers([f"{4 + n // 12}'{n % 12}" for n in range(30)]))
    assert (role_of(summary)["role"], role_of(summary)["reason"]) == ("number", 'in "inches"')
    assert values_of(model, ["5'7", "5' 11\"", "6′0″", 70]) == [67, 71, 72, 70]
    with pytest.raises(InvalidInputError, match="expected a number"):
        model.predict([["5'12", 0]])


def test_k_and_m_abbreviate_unless_every_cell_has_the_same(fit):
    model, _ = fit(with_numbers([f"€{n}.1{'KM'[n % 2]}" for n in range(29)] + ["€900"]))
    assert values_of(model, ["€1.1K", "€2M", "€900"]) == [1100, 2e6, 900]
    model, _ = fit(with_numbers([f"{270 + n}K" for n in range(30)]))
    assert values_of(model, ["300K", 300]) == [300, 300]


@pytest.mark.parametrize(("name", "role"), [("zipcode", "category"), ("Postal Code", "category"), ("gzip", "number")])
def test_numbers_under_the_name_of_a_postcode_are_levels(fit, name, role):
    table = with_numbers([98178, 98125, 98028] * 12).rename({"x": name})
    found = role_of(fit(table)[1], name)
    assert (found["role"], found["option"]) == (role, "--numeric" if role == "category" else "")
    assert role_of(fit(table, numeric=name)[1], name)["role"] == "number"


def test_mixed_units_are_named(fit):
    table = with_numbers([f"{n}.5 {['kg', 'kg', 'lb'][n % 3]}" for n in range(60)])
    with pytest.raises(InvalidInputError, match='column "x": its numbers have different units, "kg" and "lb"'):
        fit(table)
    assert fit(table, ignore="x")[1]["features"] == ["n"]


def suggested_markers(error):
    return [
        word.partition("=")[2] for word in shlex.split(str(error.value).partition("pass ")[2]) if "--missing=" in word
    ]


@pytest.mark.parametrize(
    ("unit", "others"),
    [("", ["21 - 28", "12 - 24", "34Sq. Meter", "1,400+"]), (" kg", [f"{n}.25 lb" for n in range(20)]), ("", ["PG"])],
)
def test_the_suggested_marker_keeps_a_column_numeric_and_leaves_the_others_alone(fit, unit, others):
    numbers = [f"{n}.5{unit}" for n in range(60)]

    def table(cells):
        return with_numbers(cells).with_columns(rating=pl.Series((["PG", "R", "21 - 28"] * 30)[: len(cells)]))

    with pytest.raises(InvalidInputError) as error:
        fit(table(numbers + others))
    model, summary = fit(table(numbers + others), missing=suggested_markers(error))
    assert role_of(summary)["role"] == "number"
    assert "declared" in role_of(summary)["reason"]
    expected, _ = fit(table(numbers + [None] * len(others)))
    assert model.encoder.schema.features[2] == expected.encoder.schema.features[2]
    assert_same(model.predict([[others[0], 0.5, "PG"]]), expected.predict([[None, 0.5, "PG"]]))


@pytest.mark.parametrize("marker", ["-", "tbd", "withheld"])
@pytest.mark.parametrize("gaps", [3, 25])
def test_a_marker_among_numbers_is_a_gap_and_is_named(fit, marker, gaps):
    numbers = [str(n * 1.5) for n in range(40)]
    model, summary = fit(with_numbers(numbers + [marker] * gaps))
    assert (role_of(summary)["role"], role_of(summary)["reason"]) == ("number", f'"{marker}" marks a gap')
    assert_same(model.predict([[marker, 0.5]]), fit(with_numbers(numbers + [None] * gaps))[0].predict([[None, 0.5]]))


@pytest.mark.parametrize("missing", [-999, "x=-999.0"])
def test_a_declared_marker_is_a_gap_in_training_and_in_calls(fit, missing):
    numbers = [n * 1.5 for n in range(40)]
    (model, summary), (expected, _) = (
        fit(with_numbers([*numbers, -999.0]), missing=missing),
        fit(with_numbers([*numbers, None])),
    )
    assert "declared a gap" in role_of(summary)["reason"]
    for asked in (np.array([[-999, 0.5]]), [["-999", 0.5]]):
        assert_same(model.predict(asked), expected.predict([[None, 0.5]]))


def test_a_target_may_have_a_unit_and_gaps_here_and_later(train):
    table = pl.DataFrame({"x": np.linspace(0, 1, 40), "y": [f"${n}.50" if n % 10 else "-" for n in range(40)]})
    _, result = train(table, k=1)
    assert (result["task"], result["rows"]) == ("regress", 36)
    assert nearvote.load(result["out"]).predict(table[1]).values.tolist() == [1.5]
    assert nearvote.evaluate(table, model=result["out"])["rows"] == 36


@pytest.mark.parametrize(
    ("cells", "role", "said"),
    [
        (["0", "1", "2"] * 12 + ["3+"], "category", '"3+"'),
        (["1", "2", "many"] * 12, "category", '"many"'),
        (
            [str(n) for n in range(30)] + [f"A/5 {n}" for n in range(10)],
            "left out",
            "75% of its cells read as a number",
        ),
        ([f"{n:02}" for n in range(5, 17)] * 3, "number", ""),
        (["22:20", "5:50", "1:05 PM"] * 12, "time of day", ""),
        (["2h 50m", "19h", "5m"] * 12, "duration", ""),
        (["59:30", "1:02:03"] * 12, "duration", "minutes and seconds"),
        (["2020-04", "2021-01"] * 12, "date", ""),
        (["20141013T000000", "20150225T093000Z"] * 12, "date", ""),
        (["Apr 2020", "May 2020"] * 12, "date", ""),
        (["13/04/2020", "01/05/2020"] * 12, "date", "day first"),
        (["1,5", "2,25"] * 12, "number", "decimal comma"),
    ],
)
def test_roles_and_their_reasons(fit, cells, role, said):
    column = role_of(fit(with_numbers(cells))[1])
    assert column["role"] == role
    assert said in column["reason"]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("22:20", 80_400),
        ("12:05 am", 300),
        ("2h 50m", 10_200),
        ("26:30:00", 95_400),
        ("P1DT3.5S", 86_403.5),
        ("-1 days +23:59:55", -5),
        ("1 day, 0:00:01", 86_401),
        ("-0:30:00", -1800),
        ("3:07.5", 187.5),
    ],
)
def test_times_and_durations_are_seconds(text, seconds):
    assert parse_seconds(text) == seconds


def test_the_remedy_for_a_bad_cell_works(fit):
    table = with_numbers([str(n * 1.5) for n in range(40)] + ["-x 1", "oops"])
    with pytest.raises(InvalidInputError) as refusal:
        fit(table)
    flags = shlex.split(re.search("pass (--missing.*) if", str(refusal.value))[1])
    assert role_of(fit(table, missing=[flag.partition("=")[2] for flag in flags])[1])["role"] == "number"


def test_unused_columns_are_never_converted(train):
    table = by_level(["p", "q"]).assign(tags=[["a"], {}] * 12).rename_axis("row").reset_index(names="Unnamed: 0")
    model, result = train(table, ignore="tags")
    asked = table.assign(extra=object())
    with serving(result["out"]) as address, Client(address) as client:
        for each in (model, client):
            assert each.predict(asked).labels == each.predict(table.to_dict("records")).labels == list(table.y)
            with pytest.raises(InvalidInputError, match='row 0, feature "x": expected a number, text'):
                each.predict(asked.assign(x=asked.tags))
        assert next(client.predict_stream([asked])).labels == list(table.y)


def test_a_call_fills_a_gap_only_if_asked_and_then_flags_it(train):
    model, result = train(with_numbers(np.arange(41) ** 2.0), k=3)
    rows = [[100, 0.25], [None, 0.5]]
    with serving(result["out"]) as address, Client(address) as client:
        for each in (model, client):
            with pytest.raises(InvalidInputError, match=r'row 1, feature "x".*missing="flag"'):
                each.predict(rows)
            answer = each.predict(rows, missing="flag")
            assert (answer.missing, answer.needs_review.tolist()) == ({1: ["x"]}, [False, True])
            assert np.array_equal(answer.probabilities[1], model.predict([[400, 0.5]]).probabilities[0])


def test_update_settles_a_doubtful_number_as_training_did(train, tmp_path):
    _, result = train(with_numbers(np.arange(40) * 1.5).drop("n"), k=1)
    (tmp_path / "more.csv").write_text('x,y\n"1,234",c\n')
    nearvote.update(result["out"], add=tmp_path / "more.csv")
    assert nearvote.load(result["out"]).predict([[1234]], neighbors=True).neighbors.distances.tolist() == [[0]]


def test_unscaled_values_that_float32_would_merge_are_refused(fit):
    table = with_numbers(1.7e12 + 10.0 * np.arange(200))
    with pytest.raises(InvalidInputError, match='column "x": unscaled, its 200 distinct values'):
        fit(table, scale="none")
    assert len(np.unique(fit(table)[0].search.points.vectors[:, 0])) == 200


def test_words_and_column_names_match_in_either_unicode_form(fit):
    model, _ = fit(by_level(["to Zürich", "to Bern"]).rename(columns={"x": "Zürich"}), text="Zürich", k=1)
    assert_same(model.predict({NFD: f"to {NFD}", "n": 0}), model.predict({"Zürich": "to Zürich", "n": 0}))
