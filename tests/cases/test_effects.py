"""Explanations: each feature's effect is what the answer loses when that feature is made typical."""

import numpy as np
import polars as pl
import pytest

from samples import assert_same, customers, frame

MODELS = [{}, {"metric": "cosine"}, {"model": "linear"}, {"model": "boosted-trees"}, {"tune": "learned"}]


@pytest.mark.parametrize("options", [*MODELS, {"calibrate": True, "costs": "yes:no=4"}])
def test_an_effect_is_the_difference_to_a_row_with_that_feature_typical(fit, options):
    table = customers(200).with_columns(
        churn=pl.when(pl.col("plan") == "basic").then(pl.lit("yes")).otherwise(pl.lit("no")).shuffle(seed=0).shift(1),
        note=pl.format("asked about the {} plan", pl.col("plan").shift(2)),
        place=pl.concat_list(pl.col("spend").fill_null(0) % 3, pl.col("spend").fill_null(0) % 5),
    )
    model, summary = fit(table, target="churn", id="customer", text="note", folds=2, **options)
    asked, roles = table[5:25], {column["column"]: column["role"] for column in summary["columns"]}
    answer = model.predict(asked, explain=True)
    assert list(answer.features) == model.features
    assert np.abs(answer.effects).max() > 0
    for place, name in enumerate(model.features):
        commonest = model.encoder.schema.features[place].levels[0] if roles[name] == "category" else None
        changed = model.predict(asked.with_columns(pl.lit(commonest).alias(name)), missing="flag")
        lost = (answer.probabilities - changed.probabilities)[np.arange(20), answer.winners]
        np.testing.assert_allclose(answer.effects[:, place], lost, atol=1e-12)
    assert_same(model.predict(asked[3], explain=True), answer.take(3, 4))


@pytest.mark.parametrize("classify", [True, False])
@pytest.mark.parametrize("options", MODELS)
def test_known_causes_come_first_and_noise_gets_about_nothing(fit, classify, options):
    chance = np.random.default_rng(0)
    x, colour = chance.normal(size=(1500, 5)), chance.choice(["red", "green", "blue"], 1500, p=[0.5, 0.25, 0.25])
    cause = 3 * x[:, 0] - 2 * x[:, 1] + 4 * (colour == "blue") + chance.normal(size=1500) / 4
    table = frame(x, cause > 1 if classify else cause, colour=colour)
    model, _ = fit(table[:1200], folds=2, **options)
    effects = model.predict(table[1200:], explain=True).effects
    sizes = dict(zip(model.features, np.abs(effects).mean(axis=0), strict=True))
    assert set(sorted(sizes, key=sizes.get)[-3:]) == {"x0", "x1", "colour"}
    if options in MODELS[2:] or classify:
        assert max(sizes["x2"], sizes["x3"], sizes["x4"]) < sizes["x0"] / 4
    if not classify:  # A plain mean of few neighbours jitters with any column, but follows only a cause.
        slopes = np.abs([np.polyfit(x[1200:, place], effects[:, place], 1)[0] for place in range(5)])
        assert slopes[2:].max() < slopes[0] / 10
