"""What is saved of a challenger answers as its scikit-learn estimator does."""

from typing import get_args

import numpy as np
import polars as pl
import pytest
import xgboost
from scipy.special import softmax

from nearvote.options import Algorithm, FitOptions
from nearvote.training.challengers import fit_challenger
from nearvote.training.challengers.examples import Examples, dense
from nearvote.training.challengers.margins import margins_of
from nearvote.training.data.inputs import prepare
from nearvote_client import InvalidInputError
from samples import assert_same, blobs, customers, frame

MIXED = customers(200).with_columns(
    note=pl.col("plan") + " " + pl.col("churn").shift(1, fill_value="no"), flag=(pl.col("spend") > 40) * 5 + 2
)
TABLES = {
    "two classes, sparse": (MIXED, {"target": "churn", "text": "note"}),
    "four classes": (frame(*blobs(200, classes=4, apart=1)), {"target": "y"}),
    "quantity": (MIXED, {"target": "spend"}),
}
SETTINGS = [
    ("naive-bayes", {}),
    ("linear", {"C": 1}),
    ("linear-svm", {"C": 1}),
    ("svm", {"kernel": "rbf", "C": 10, "gamma": 1}),
    ("svm", {"kernel": "poly", "C": 0.3, "gamma": 1}),
    ("mlp", {}),
]


@pytest.mark.parametrize(
    ("table", "algorithm", "settings"),
    [(table, *each) for table in TABLES for each in SETTINGS if (table, each[0]) != ("quantity", "naive-bayes")],
)
def test_the_network_agrees_with_its_estimator(table, algorithm, settings):
    training = prepare(TABLES[table][0], FitOptions(**TABLES[table][1])).training
    encoder, network, estimators = fit_challenger(
        algorithm, settings, training.data, training.splitter, training.options
    )
    examples = Examples.of(encoder, training.data, training.options)
    ours, x = network.estimate(dense(examples.x).astype(np.float32)), examples.x
    if not training.data.classes:
        np.testing.assert_allclose(ours.values, estimators[0].predict(x) * examples.target_std + examples.target_mean)
        return
    if algorithm == "naive-bayes":
        prior = np.log(training.data.class_counts() / len(training.data))
        theirs = softmax(
            prior + sum(each.predict_joint_log_proba(dense(x[:, at])) - prior for each, at in estimators), axis=1
        )
    elif algorithm in ("linear", "mlp"):
        theirs = estimators[0].predict_proba(x)
    else:
        theirs = estimators[1].predict_proba(margins_of(estimators[0], x))
    np.testing.assert_allclose(ours.probabilities, theirs, atol=1e-8)
    assert ours.winners.tolist() == theirs.argmax(axis=1).tolist()


@pytest.mark.parametrize("table", TABLES)
def test_the_forest_agrees_with_its_booster(table):
    training = prepare(TABLES[table][0], FitOptions(**TABLES[table][1])).training
    data = training.data
    encoder, trees, (booster, boosting) = fit_challenger("boosted-trees", {}, data, training.splitter, training.options)
    # Shuffled columns reach the nodes with values that no training row had there, zeros among them.
    points = np.random.default_rng(0).permuted(encoder.points_of(data.rows).dense, axis=0)
    matrix = xgboost.DMatrix(np.where((points == 0) & boosting.is_sparse, np.nan, points))
    ours, theirs = trees.estimate(points), booster.predict(matrix)
    assert np.ptp(theirs) > 0.1
    if not data.classes:
        np.testing.assert_allclose(ours.values, theirs * data.targets.std() + data.targets.mean(), rtol=1e-5)
    else:
        np.testing.assert_allclose(
            ours.probabilities[:, 1:].squeeze(), theirs if theirs.ndim == 1 else theirs[:, 1:], atol=1e-5
        )


def test_the_textbook_naive_bayes_example(fit):
    """Priors 0.4 and 0.6. After Laplace smoothing the two words have likelihoods 0.5, 0.4 and 0.05, 0.1."""
    spam, ham = np.arange(4000), np.arange(6000)
    words = np.r_[np.c_[spam < 2000, spam < 1600], np.c_[ham < 299, ham < 599]]
    model, _ = fit(frame(words, ["spam"] * 4000 + ["ham"] * 6000), model="naive-bayes")
    assert model.predict([[1, 1]]).probabilities[0, 1] == pytest.approx(0.964, abs=5e-4)


def test_counts_stay_counts(fit):
    chance = np.random.default_rng(0)
    counts = np.r_[chance.poisson([0.9, 0.1, 0.3], (200, 3)), chance.poisson([0.1, 0.9, 0.3], (200, 3))]
    model, _ = fit(frame(counts, ["a"] * 200 + ["b"] * 200), model="naive-bayes")
    shares = [(part.sum(axis=0) + 1) / (part.sum() + 3) for part in (counts[:200], counts[200:])]
    np.testing.assert_allclose(model.predict([[2, 1, 0]]).probabilities[0], softmax(np.log(shares) @ [2, 1, 0]))


@pytest.mark.parametrize("algorithm", [name for name in get_args(Algorithm) if name != "knn"])
def test_a_saved_challenger_copes_with_a_one_row_class_and_is_the_same_alone(fit, algorithm):
    x, y = blobs(150, apart=4)
    y[0] = "lonely"
    model, result = fit(frame(x, y), model=algorithm, test_fraction=0.2)
    together = model.predict(x)
    assert (result["algorithm"], model.k) == (algorithm, None)
    assert result["test"]["accuracy"] > 0.9
    assert model.predict(x * 200).needs_review.all()
    for row in (0, 77):
        assert_same(model.predict(x[[row]]), together.take(row, row + 1))
    with pytest.raises(InvalidInputError, match="no neighbours"):
        model.predict(x, neighbors=True)


def test_best_is_the_simplest_within_one_standard_error(fit):
    x = np.random.default_rng(0).uniform(-1, 1, (250, 2))
    assert fit(frame(*blobs(120, apart=9)), model="best")[1]["algorithm"] == "naive-bayes"
    _, result = fit(frame(x, np.where(x[:, 0] * x[:, 1] > 0, "same", "opposite")), model="best", test_fraction=0.2)
    ranking = result["comparison"]
    close = {each["model"] for each in ranking if each["cv"] >= ranking[0]["cv"] - ranking[0]["standard_error"]}
    assert result["algorithm"] == next(name for name in ("knn", "svm", "boosted-trees", "mlp") if name in close)
    assert not close & {"naive-bayes", "linear", "linear-svm", "baseline"}


def test_a_kernel_svm_says_when_the_table_is_too_large(fit):
    with pytest.raises(InvalidInputError, match="too large for it: 20,001 training rows"):
        fit(frame(*blobs(20_001)), model="svm")
