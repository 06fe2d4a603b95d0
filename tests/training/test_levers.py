"""`--scale robust` and `--feature-weight`."""

import numpy as np
import pytest

import oracle
from nearvote_client import InvalidInputError
from samples import blobs, frame


def with_wild_values(rows=500):
    x = np.random.default_rng(0).normal(size=(rows, 3))
    y = np.where(x[:, 0] > 0, "up", "down")
    x[::50, 0] *= 1e6
    return x, y


def test_the_robust_scale_is_the_median_and_the_quartiles(fit):
    x, y = with_wild_values()
    low, median, high = np.quantile(x, [0.25, 0.5, 0.75], axis=0)
    points = ((x - median) / ((high - low) / 1.349)).astype(np.float32)
    found = fit(frame(x, y), scale="robust", k=5)[0].predict(x, neighbors=True).neighbors
    np.testing.assert_allclose(found.distances, oracle.neighbors(points, points, 5)[1])


def test_a_value_that_is_wild_beyond_float32_trains_and_is_answered(train):
    x, y = with_wild_values()
    x[1, 1] = 1e60
    assert len(train(frame(x, y), scale="robust")[0].predict(x)) == len(x)


def test_a_column_of_mostly_one_value_is_scaled_by_its_others(fit):
    amounts = np.r_[np.zeros(80), np.arange(1, 20) * 10.0, 1e9]
    model, _ = fit(frame(np.c_[amounts, np.arange(100) % 7], ["a", "b"] * 50), scale="robust")
    assert (model.encoder.mean[0], model.encoder.std[0]) == (0, 105)


def test_tuning_finds_the_robust_scale_unless_one_is_given(fit):
    table = frame(*with_wild_values())
    tuned, kept = (fit(table, tune="full", scale=scale)[1] for scale in (None, "standard"))
    assert tuned["settings"]["scale"] == "robust"
    assert tuned["cv"]["best"] > 0.95
    assert not any("scale" in variant for variant in kept["tuning"])


@pytest.mark.parametrize("weights", [["x0=30", "X2=0.5"], {"x0": 30, "x2": 0.5}])
def test_a_feature_weight_multiplies_its_column(fit, weights):
    x, y = blobs()
    points = ((x - x.mean(axis=0)) / x.std(axis=0) * [30, 1, 0.5, 1]).astype(np.float32)
    found = fit(frame(x, y), feature_weight=weights, k=5)[0].predict(x, neighbors=True).neighbors
    np.testing.assert_array_equal(found.rows, oracle.neighbors(points, points, 5)[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"feature_weight": "x0"}, 'takes COLUMN=WEIGHT .* got "x0"'),
        ({"feature_weight": "x0=-1"}, "from 0 to"),
        ({"feature_weight": "x0=nan"}, "from 0 to"),
        ({"feature_weight": "y=2"}, '"y", which is no feature'),
        ({"feature_weight": ["x0=0", "x1=0"]}, "nothing is left"),
        ({"feature_weight": "x0=2", "model": "linear"}, "is for k-NN"),
    ],
)
def test_a_bad_feature_weight_is_named(fit, options, message):
    with pytest.raises(InvalidInputError, match=message):
        fit(frame(*blobs(width=2)), **options)
