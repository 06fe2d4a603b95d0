"""Tuning, calibration, costs and the review flag."""

import numpy as np
import pytest

from nearvote.training.fit.decision import parse_costs
from nearvote_client import InvalidInputError
from samples import blobs, customers, frame


def test_full_tuning_mutes_noise_columns(fit):
    x, y = blobs(900, width=3, apart=1.5)
    table = frame(np.c_[x, np.random.default_rng(5).normal(size=(900, 40))], y)
    (_, plain), (model, tuned) = (fit(table, tune=tune, test_fraction=0.3) for tune in ("k", "full"))
    assert 1 - tuned["test"]["accuracy"] < 0.8 * (1 - plain["test"]["accuracy"])
    assert model.encoder.weight[3:].max() < model.encoder.weight[:3].max() / 2


def test_full_tuning_keeps_the_plain_model_without_a_real_gain(fit):
    _, result = fit(frame(*blobs(apart=50)), tune="full")
    assert result["settings"] == fit(frame(*blobs(apart=50)))[1]["settings"]
    assert len(result["tuning"]) > 10


@pytest.mark.parametrize("rows", [300, 3000])
def test_calibration_mends_overconfident_votes(fit, rows):
    test = customers(3000, seed=1)
    (_, raw), (model, mended) = (
        fit(customers(rows), "churn", k=2, test=test, calibrate=flag) for flag in (False, True)
    )
    # Three vote shares, each mapped from about a third of the rows, are off by about sqrt(0.75 / rows) by chance.
    assert mended["test"]["calibration_error"] < min(3 * (0.75 / rows) ** 0.5, raw["test"]["calibration_error"] / 2)
    assert mended["test"]["log_loss"] < raw["test"]["log_loss"] / 2
    np.testing.assert_allclose(model.predict(test).probabilities.sum(axis=1), 1)


def test_costs_pick_the_answer_with_the_least_expected_cost(fit):
    test = customers(1000, seed=1)
    model, result = fit(customers(1000), "churn", k=25, test=test, costs="yes:no=6")
    answer = model.predict(test)
    no, yes = answer.probabilities.T
    assert answer.labels == np.where(6 * yes > no, "yes", "no").tolist()
    paid = [
        6 if actual == "yes" else 1 for actual, said in zip(test["churn"], answer.labels, strict=True) if actual != said
    ]
    assert result["test"]["expected_cost"] == pytest.approx(sum(paid) / 1000)
    assert result["test"]["expected_cost"] < result["test"]["plain_vote_cost"]


def test_costs_cope_with_labels_that_hold_their_punctuation():
    assert parse_costs([">50K:<=50K=5, <=50K:>50K=0.5"], ["<=50K", ">50K"]).tolist() == [[0, 0.5], [5, 0]]
    assert parse_costs(["a:b:c=2"], ["a:b", "c"]).tolist() == [[0, 2], [1, 0]]
    for entry in ("a:c=1", "a:b", "a:b=-1", "a:b=nan", "a:b=1e999"):
        with pytest.raises(InvalidInputError, match="ACTUAL:PREDICTED=COST"):
            parse_costs([entry], ["a", "b"])


def test_unsure_answers_need_review(fit):
    model, _ = fit(customers(), "churn", k=9, min_confidence=0.7, max_novelty=100)
    answer = model.predict(customers(seed=1))
    assert answer.needs_review.tolist() == (answer.probabilities.max(axis=1) < 0.7).tolist()
    assert 0 < answer.needs_review.mean() < 1
