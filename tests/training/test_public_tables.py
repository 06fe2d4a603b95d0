"""Real files, as published."""

import csv
import gzip

import numpy as np
import pytest

import nearvote
import oracle
from nearvote.tables import read_table
from nearvote.training.data.columns import rows_from
from nearvote_client import Client, InvalidInputError
from samples import assert_same
from servers import serving

TABLES = {
    "abalone.csv": ("rings", 4177, "regress"),
    "abalone.data": ("c1", 4177, "classify"),
    "letter-recognition.data": ("c1", 20_000, "classify"),
    "optdigits.tra": ("c65", 3823, "classify"),
    "pendigits.tra": ("c17", 7494, "classify"),
    "shuttle.trn.gz": ("c10", 43_500, "classify"),
    "magic04.csv.gz": ("class", 19_020, "classify"),
    "spambase.data": ("c58", 4601, "classify"),
    "Skin_NonSkin.txt.gz": ("c4", 245_057, "classify"),
    "Telco-Customer-Churn.csv": ("Churn", 7043, "classify"),
    "adult.data.gz": ("c15", 32_561, "classify"),
    "bank.csv": ("y", 4521, "classify"),
    "winequality-red.csv": ("quality", 1599, "classify"),
    "penguins.csv": ("species", 344, "classify"),
    "titanic.csv": ("Survived", 891, "classify"),
    "auto-mpg.data": ("c1", 398, "regress"),
    "housing.csv.gz": ("median_house_value", 20_640, "regress"),
    "diamonds.csv.gz": ("price", 53_940, "regress"),
    "SMSSpamCollection": ("c1", 5574, "classify"),
    "occupancy-datatraining.txt": ("Occupancy", 8143, "classify"),
}
EXTRA = {"SMSSpamCollection": {"text": "c2"}, "occupancy-datatraining.txt": {"time": "date"}}
TIE_RULE = {
    "optdigits": ("c65", [98.00, 98.00, 97.89, 98.22, 97.83, 98.16, 97.77, 97.94, 97.77, 97.89, 97.89]),
    "pendigits": ("c17", [97.74, 97.74, 97.83, 97.88, 97.71, 97.77, 97.60, 97.68, 97.57, 97.60, 97.43]),
}


@pytest.mark.parametrize("name", TABLES)
def test_every_table_trains_and_is_served_from_its_raw_cells(public_tables, train, name):
    target, rows, task = TABLES[name]
    model, result = train(public_tables / name, target, test_fraction=0.2, **EXTRA.get(name, {}))
    test = result["test"]
    assert (result["rows"], result["task"]) == (rows, task)
    assert test["r2"] > 0.4 if task == "regress" else test["balanced_accuracy"] > test["baseline"]["balanced_accuracy"]

    table = read_table(public_tables / name)
    raw = [
        dict(zip(table.columns, row, strict=True))
        for row in zip(*(table.texts(c)[:600] for c in table.columns), strict=True)
    ]
    with serving(result["out"]) as address, Client(address) as client:
        assert_same(client.predict(raw), model.predict(raw))


@pytest.mark.parametrize("name", TIE_RULE)
def test_the_published_digit_scores(public_tables, fit, name):
    (target, expected), options = TIE_RULE[name], {"test": public_tables / f"{name}.tes", "scale": "none"}
    scores = [fit(public_tables / f"{name}.tra", target, k=k, **options)[1]["test"]["accuracy"] for k in range(1, 12)]
    assert [round(100 * score, 2) for score in scores] == expected


def test_letter_equals_the_oracle(public_tables, train):
    cells = np.loadtxt(public_tables / "letter-recognition.data", str, delimiter=",")
    x, y = cells[:, 1:].astype(float), cells[:, 0]
    model, result = train(public_tables / "letter-recognition.data", "c1", k=5, test_fraction=0.2)
    kept, queries = model.origins.rows, x[::10]
    rows, distances = oracle.neighbors(*oracle.standardize(x[kept], queries), 5)
    with serving(result["out"], allow_neighbors=True) as address, Client(address) as client:
        for each in (model, nearvote.load(result["out"], search="flat"), client):
            answer = each.predict(queries, neighbors=True)
            np.testing.assert_array_equal(answer.neighbors.rows, kept[rows])
            np.testing.assert_array_equal(answer.neighbors.distances, distances)
            assert answer.labels == oracle.winners(y[kept], rows)
            assert_same(each.predict(queries[[7]], neighbors=True), answer.take(7, 8))


def test_the_adult_test_file_is_refused_until_its_labels_are_mended(public_tables, fit, tmp_path):
    with pytest.raises(InvalidInputError, match=r'shares no label with training: it has "<=50K\."'):
        fit(public_tables / "adult.data.gz", "c15", test=public_tables / "adult.test.gz", k=9)
    (tmp_path / "mended").write_bytes(
        gzip.decompress((public_tables / "adult.test.gz").read_bytes()).replace(b"K.", b"K")
    )
    test = fit(public_tables / "adult.data.gz", "c15", test=tmp_path / "mended", k=9)[1]["test"]
    assert test["rows"] == 16_281
    assert test["accuracy"] > 0.82


def test_telco_rows_with_a_blank_number_are_answered(public_tables, fit):
    model, _ = fit(public_tables / "Telco-Customer-Churn.csv", "Churn", k=1, id="customerID")
    with (public_tables / "Telco-Customer-Churn.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["TotalCharges"] == " "]
    assert model.predict(rows, neighbors=True).neighbors.ids == [[row["customerID"]] for row in rows]
    assert len(rows) == 11


def test_naive_bayes_passes_97_percent_on_sms_spam(public_tables, fit):
    _, result = fit(public_tables / "SMSSpamCollection", "c1", text="c2", model="naive-bayes", test_fraction=0.2)
    assert result["test"]["accuracy"] > 0.97


def test_occupancy_reports_what_it_scores_on_its_later_file(train, public_tables):
    model, result = train(public_tables / "occupancy-datatraining.txt", "Occupancy", test_fraction=0.2)
    later = public_tables / "occupancy-datatest.txt"
    card = nearvote.evaluate(later, model=result["out"])
    assert result["test"]["accuracy"] == pytest.approx(card["accuracy"], abs=0.05)
    assert card["drift"]["date"] == 0

    rows = rows_from(read_table(later), model.encoder.schema)
    moved = rows._replace(values=rows.values.copy())
    moved.values[:, model.features.index("date")] += 3 * 86_400  # That is into the days of the training rows.
    assert (model.predict(rows).needs_review & ~model.predict(moved).needs_review).mean() < 0.05
