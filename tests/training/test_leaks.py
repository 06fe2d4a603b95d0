"""The headline is what a model scores on rows that it has not seen. Here the labels are coin flips, so that is 50%."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import nearvote
import oracle
from samples import blobs, frame

CHANCE = pytest.approx(0.5, abs=0.13)  # That is 3 standard errors of the 140 or more independent rows in each test.


def coin_flips(rows, seed=0, width=5):
    chance = np.random.default_rng(seed)
    return frame(chance.normal(size=(rows, width)), chance.choice(["heads", "tails"], rows))


def visits(name="patient_id", seed=0, visit_seed=1):
    """Four rows for each of 700 patients, which differ only slightly."""
    table = pl.concat([coin_flips(700, seed).with_row_index(name)] * 4).sample(fraction=1, shuffle=True, seed=0)
    jitter = np.random.default_rng(visit_seed).normal(0, 0.001, len(table))
    return table.with_columns(pl.col("x0") + jitter, pl.col(name) * 7 + 1000)


@pytest.mark.parametrize(("name", "options"), [("patient_id", {}), ("subject", {}), ("who", {"id": "who"})])
def test_an_identifier_that_repeats_keeps_its_rows_on_one_side(name, options):
    summary = nearvote.fit(visits(name), target="y", k=1, **options).summary
    assert (summary["test"]["accuracy"], summary["cv"]["best"]) == (CHANCE, CHANCE)
    assert f'"{name}" repeats' in " ".join(summary["notes"])


def test_ignoring_the_identifier_shows_the_leak_that_it_prevents():
    assert nearvote.fit(visits(), target="y", k=1, ignore="patient_id").summary["test"]["accuracy"] > 0.95


def test_many_copies_of_discrete_rows_stay_on_one_side():
    chance = np.random.default_rng(0)
    table = frame(np.tile(chance.integers(5, size=(700, 12)), (25, 1)), np.tile(chance.choice(["a", "b"], 700), 25))
    assert nearvote.fit(table, target="y", k=1).summary["test"]["accuracy"] == CHANCE


@pytest.mark.parametrize("test", [visits(), visits(visit_seed=2)], ids=["the same rows", "later visits"])
def test_rows_that_the_model_knows_are_counted_and_scored_without_themselves(train, test):
    _, result = train(visits(), test=test, k=3)
    for card in result["test"], nearvote.evaluate(test, model=result["out"]):
        assert (card["accuracy"], card["rows"], card["rows_in_model"]) == (CHANCE, 2800, 2800)
    assert "2,800 rows of the data frame are in the model" in " ".join(result["notes"])


def test_evaluating_a_models_own_rows_is_leave_one_out(train):
    x, y = blobs(apart=0.6)
    _, result = train(frame(x, y), k=5)
    rows = oracle.neighbors(*oracle.standardize(x, x), 6)[0][:, 1:]
    assert nearvote.evaluate(frame(x, y), model=result["out"])["accuracy"] == np.mean(oracle.winners(y, rows) == y)


def test_where_few_combinations_are_possible_equal_rows_are_no_copies(train):
    x = np.random.default_rng(0).integers(2, size=(600, 4))
    _, result = train(frame(x, x.sum(axis=1) % 2), k=3)
    card = nearvote.evaluate(frame(x, x.sum(axis=1) % 2), model=result["out"])
    assert (card["accuracy"], card["rows_in_model"]) == (1, 0)


def test_a_challenger_is_scored_only_on_the_rows_that_it_has_not_seen(train):
    table = coin_flips(700)
    _, result = train(table, model="svm", test_fraction=0.2, folds=2)
    card = nearvote.evaluate(table, model=result["out"])
    assert (card["rows"], card["rows_in_model"], card["accuracy"]) == (140, 560, result["test"]["accuracy"])


def log(start, rows=3000, seed=0):
    """A row every 20 minutes. The label is whether it is the weekend, and the level wanders slowly."""
    chance = np.random.default_rng(seed)
    moments = [start + timedelta(minutes=20 * row) for row in range(rows)]
    return pl.DataFrame({"at": moments, "x": chance.normal(size=rows), "y": [each.weekday() >= 5 for each in moments]})


@pytest.mark.parametrize("newest_first", [False, True])
def test_a_table_in_date_order_is_validated_forward(newest_first):
    table = log(datetime(2024, 1, 1)).sort("at", descending=newest_first)
    fitted = nearvote.fit(table, target="y", k=5)
    learnt = table["at"][fitted.model.origins.rows]
    assert learnt.max() == table["at"].sort()[2399]
    assert fitted.summary["cv"]["forward_in"] == "at"
    assert "--split random" in " ".join(fitted.summary["notes"])
    plainly = nearvote.fit(table, target="y", k=5, split="random")
    assert plainly.summary["cv"]["forward_in"] is None
    assert table["at"][plainly.model.origins.rows].max() > learnt.max()


def test_labels_that_only_drift_with_time_score_about_chance():
    chance = np.random.default_rng(0)
    table = log(datetime(2024, 1, 1), 7000).with_columns(
        x=np.repeat(chance.normal(size=700), 10) + chance.normal(0, 1e-4, 7000),
        y=np.repeat(chance.random(700) < 0.5, 10),
    )
    assert nearvote.fit(table, target="y", k=1).summary["test"]["accuracy"] == CHANCE
    assert nearvote.fit(table, target="y", k=1, split="random").summary["test"]["accuracy"] > 0.8


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("model", ["knn", "naive-bayes"])
def test_a_model_does_not_expire(train, shuffled, model):
    table = log(datetime(2024, 1, 1)).sample(fraction=1, shuffle=shuffled, seed=0)
    _, result = train(table.sort("at") if not shuffled else table, model=model)
    card = nearvote.evaluate(log(datetime(2027, 6, 3), seed=1), model=result["out"], max_drift=0.1)
    assert card["accuracy"] > 0.95
    assert card["review_rate"] < 0.05
    assert card["failures"] == []


@pytest.mark.parametrize("label", [pl.col("at").dt.hour() < 9, pl.col("at").dt.month().is_in([12, 1, 2])])
def test_the_time_of_day_and_the_season_can_count(fit, label):
    def table(year, seed):
        seconds = np.random.default_rng(seed).integers(2 * 365 * 86_400, size=1500)
        return pl.DataFrame(
            {"at": [datetime(year, 1, 1) + timedelta(seconds=each) for each in seconds.tolist()]}
        ).with_columns(y=label)

    later = table(2030, seed=1)
    assert (fit(table(2020, seed=0))[0].predict(later).predictions == later["y"].to_numpy()).mean() > 0.93


@pytest.mark.parametrize("k", [25, 40])
def test_evaluate_scores_an_approximate_model_by_the_answers_that_predict_gives(train, k):
    x = np.random.default_rng(0).normal(size=(4000, 8))
    table = pl.DataFrame(x[:, 1:]).with_columns(y=x[:, :3].sum(axis=1))
    model, result = train(table[:2000], index="ivf", recall=0.7, k=k)
    errors = model.predict(table[2000:]).values - table["y"][2000:].to_numpy()
    assert nearvote.evaluate(table[2000:], model=result["out"])["mae"] == pytest.approx(
        np.abs(errors).mean(), rel=1e-12
    )
