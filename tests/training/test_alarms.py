"""Drift, the review flag and the trainer's warnings fire when they should, and only then."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import nearvote
from nearvote_client import InvalidInputError
from samples import ABALONE, blobs, customers, frame


def notes_of(summary):
    return " ".join(summary["notes"])


@pytest.mark.parametrize(("usual", "later"), [(1, 0), (0, 1), (5, 4), (5, 6)])
def test_drift_shows_whichever_way_the_mass_moves(train, usual, later):
    def table(seed):
        return frame(
            *blobs(1000, seed=seed), flag=np.where(np.random.default_rng(seed).random(1000) < 0.95, usual, later)
        )

    _, result = train(table(0), k=5)
    assert max(nearvote.evaluate(table(1), model=result["out"])["drift"].values()) < 0.1
    assert nearvote.evaluate(table(1).with_columns(flag=later), model=result["out"])["drift"]["flag"] > 2


def test_an_unseen_level_needs_review_only_where_validation_rarely_met_one(fit):
    chance = np.random.default_rng(0)
    table = frame(*blobs(600), answer=chance.choice(["Yes", "No"], 600), town=[f"t{n}" for n in chance.zipf(1.5, 600)])
    model, _ = fit(table, max_novelty=100)
    assert model.predict(table.with_columns(answer=True)).needs_review.all()
    assert not model.predict(table.with_columns(town=pl.lit("new"))).needs_review.any()


def test_a_calibrated_label_follows_its_probabilities(fit):
    model, _ = fit(customers(2000), "churn", calibrate=True, k=4)
    answer = model.predict(customers(2000, seed=1))
    assert np.array_equal(answer.winners, answer.probabilities.argmax(axis=1))


def test_the_chosen_score_is_reported_for_three_classes(train):
    (x, y), (new_x, new_y) = blobs(apart=0.6), blobs(seed=1, apart=0.6)
    model, result = train(frame(x, y), test=frame(new_x, new_y), score="roc-auc", k=9)
    expected = pytest.approx(roc_auc_score(new_y, model.predict(new_x).probabilities, multi_class="ovr"))
    assert (
        result["test"]["roc_auc"] == nearvote.evaluate(frame(new_x, new_y), model=result["out"])["roc_auc"] == expected
    )


def test_a_gap_in_a_held_out_row_changes_no_answer(fit):
    x, y = blobs()
    model, _ = fit(frame(x, y), test_fraction=0.2)
    x[np.setdiff1d(np.arange(300), model.origins.rows)[0], 0] = np.nan
    other, _ = fit(frame(x, y), test_fraction=0.2)
    for name, array in model.to_arrays().items():
        np.testing.assert_array_equal(other.to_arrays()[name], array, err_msg=name)


@pytest.mark.parametrize("target", ["churn", "spend"])
def test_a_column_that_restates_the_target_is_named(fit, target):
    table = customers()
    restated = pl.col("churn").replace({"yes": "closed", "no": "open"}) if target == "churn" else pl.col("spend") * 1.2
    assert '"outcome" alone gives the target' in notes_of(fit(table.with_columns(outcome=restated), target)[1])
    assert "alone gives" not in notes_of(fit(table, target)[1])


def test_a_far_value_that_flattens_a_column_is_named_with_its_remedy(fit):
    x, y = blobs(500)
    x[::25, 1] = -999
    assert 'In "x1", -999 lies so far' in notes_of(fit(frame(x, y))[1])
    assert "so far" not in notes_of(fit(frame(x, y), missing=-999)[1]) + notes_of(fit(ABALONE, "sex")[1])


def test_a_class_that_is_hardly_found_is_named(fit):
    chance = np.random.default_rng(0)
    x = chance.normal(size=(2000, 3))
    table = frame(x, np.where(x[:, 0] + chance.normal(0, 2, 2000) > 2.7, "rare", "usual"))
    assert 'of "rare"; try --class-weight balanced' in notes_of(fit(table)[1])
    assert "finds only" not in notes_of(fit(table, class_weight="balanced")[1])


@pytest.mark.parametrize("option", [{"k": 5}, {"metric": "manhattan"}, {"weights": "distance"}, {"tune": "full"}])
def test_an_option_of_knn_is_refused_for_another_model(fit, option):
    with pytest.raises(InvalidInputError, match=f"--{next(iter(option))} is for k-NN"):
        fit(frame(*blobs()), model="naive-bayes", **option)
    assert fit(frame(*blobs()), model="naive-bayes")[1]["cv"]["k"] == []


def test_memory_does_not_grow_with_rows_times_classes(train):
    table = frame(np.random.default_rng(0).normal(size=(60_000, 2)), np.arange(60_000) % 5000)
    tracemalloc.start()
    _, result = train(table, task="classify", k=5, test_fraction=0.5)
    nearvote.evaluate(table[:30_000], model=result["out"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30_000 * 5000 * 8 / 3


@pytest.mark.parametrize("model", ["knn", "linear-svm"])
@pytest.mark.parametrize("test_fraction", [0, 0.3])
@pytest.mark.parametrize("task", ["classify", "regress"])
def test_importance_ranks_the_causes_first_and_gives_noise_about_nothing(fit, model, test_fraction, task):
    x = np.random.default_rng(0).normal(size=(1500, 4))
    signal = 2 * x[:, 2] + x[:, 0]
    _, summary = fit(frame(x, signal > 0 if task == "classify" else signal), model=model, test_fraction=test_fraction)
    first, noise, strong, more_noise = (column["importance"] for column in summary["columns"][:4])
    # For classes, a perfect model has the ratio arccos(1/5) / arccos(4/5) = 2.1, give or take 0.2 on this many rows.
    assert strong > (1.5 if task == "classify" else 2) * first
    assert first > 0.1
    assert max(abs(noise), abs(more_noise)) < 0.06


def test_min_score_gates_on_any_score(abalone):
    def failures(limits):
        return nearvote.evaluate(ABALONE, model=abalone, min_score=limits)["failures"]

    assert failures({"macro_f1": 0.4, "log-loss": 2, "roc-auc": 0.6}) == []
    assert [each.split()[0] for each in failures(["macro-f1=0.9", "log-loss=0.1"])] == ["macro_f1", "log_loss"]
    for bad, said in ("f1=1", "the names are accuracy"), ("accuracy", "NAME=VALUE"), ("rmse=1", "does not apply"):
        with pytest.raises(InvalidInputError, match=said):
            failures(bad)


def test_a_slowly_changing_target_is_no_leak_through_the_date_that_validation_runs_forward_in(fit):
    minutes = np.arange(4000)
    table = pl.DataFrame({"at": (60_000 * minutes).astype("datetime64[ms]"), "x": minutes % 7, "y": minutes // 300 % 2})
    assert "alone gives" not in notes_of(fit(table)[1])
    assert '"at" alone gives' in notes_of(fit(table, split="random")[1])
