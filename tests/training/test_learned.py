"""`--tune learned`: a better space, in which the answer is still an exact vote of training rows."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import nearvote
import oracle
from nearvote.model.points import Points
from nearvote.options import FitOptions
from nearvote.training.data.inputs import prepare
from nearvote.training.learning import nca
from nearvote.training.learning.lessons import encoder_for
from nearvote.training.learning.ramps import Ramps
from nearvote.training.runner import LocalRunner, silently
from nearvote.training.selection.cross_validation import CrossValidation
from nearvote.training.selection.learned import lessons_of_folds
from nearvote_client import Client, InvalidInputError
from nearvote_client.rows import as_rows
from samples import assert_same, blobs, customers, frame, is_stored
from servers import serving

QUICK = {"tune": "learned", "folds": 3}


def slanted(rows, seed=0):
    """The target follows a difference of two columns that move together, which no weighting of columns can find."""
    chance = np.random.default_rng(seed)
    x = chance.normal(size=(rows, 6))
    x[:, 1] = x[:, 0] + 0.3 * x[:, 1]
    region = chance.choice(["north", "south"], rows)
    amount = (x[:, 1] - x[:, 0]) / 0.3 + (region == "north") + 0.2 * chance.normal(size=rows)
    names = [f"R{seed}-{number}" for number in range(rows)]
    return frame(x, np.where(amount > 0.5, "high", "low"), amount=amount, region=region, name=names)


@pytest.fixture(scope="module")
def directories(tmp_path_factory):
    """By target. Tests only read them."""
    table, out = slanted(500), tmp_path_factory.mktemp("learned")
    table[[3, 4], "region"] = "Atlantis"
    for target, other in (("y", "amount"), ("amount", "y")):
        result = nearvote.train(table.drop(other), target=target, out=out / target, id="name", refit=True, **QUICK)
        assert result["settings"]["space"] == "learned"
    return out


@pytest.fixture
def copy(directories, tmp_path):
    return shutil.copytree(directories / "y", tmp_path / "model")


def test_it_finds_what_the_plain_space_cannot(directories, fit):
    fresh, plain = slanted(1000, seed=1), fit(slanted(500).drop("y"), target="amount", tune="full")[0]
    errors = [
        np.std(model.predict(fresh).values - fresh["amount"].to_numpy())
        for model in (nearvote.load(directories / "amount"), plain)
    ]
    assert errors[0] < 0.8 * errors[1]


@pytest.mark.parametrize("target", ["y", "amount"])
def test_the_answer_is_a_soft_vote_of_the_nearest_training_rows(directories, target):
    model, fresh = nearvote.load(directories / target), slanted(60, seed=1)
    answer = model.predict(fresh, neighbors=True)
    queries = model.projection.apply(model.encoder.points_of(as_rows(fresh, (), tuple(model.features)))).dense
    rows, distances = oracle.neighbors(model.search.points.vectors, queries, model.k)
    np.testing.assert_array_equal(answer.neighbors.rows, rows)
    assert_same(answer, nearvote.load(directories / target, search="flat").predict(fresh, neighbors=True))

    targets, weights = slanted(500)[target].to_numpy()[rows], np.exp(-model.predictor.sharpness * distances)
    if target == "amount":
        np.testing.assert_allclose(answer.values, np.average(targets, axis=1, weights=weights))
    else:
        assert answer.labels == [oracle.vote(*each)[0] for each in zip(targets, weights, strict=True)]
        high = np.average(targets == "high", axis=1, weights=weights)
        np.testing.assert_allclose(answer.probabilities[:, 0], high, atol=0.002)
        assert high.min() < 1e-4 <= answer.probabilities.min()


@pytest.mark.parametrize("target", ["y", "amount"])
def test_a_row_gets_the_same_bits_alone_in_a_batch_and_from_a_server(directories, target):
    model, fresh = nearvote.load(directories / target), slanted(300, seed=1)
    together = model.predict(fresh)
    with serving(directories / target) as address, Client(address) as client:
        assert_same(client.predict(fresh), together)
        for row in range(0, 300, 23):
            assert_same(client.predict(fresh[row]), together.take(row, row + 1))


def test_it_is_applied_without_a_training_library(directories):
    program = f"""
import sys
from nearvote.store.version import read_version
from pathlib import Path
print(read_version(Path({str(directories / "y")!r})).model.predict([[0, 1, 0, 0, 0, 0, "north"]]).labels)
print({{"xgboost", "sklearn"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["['high']", "set()"]


def test_a_row_far_out_in_any_column_is_novel(directories):
    model = nearvote.load(directories / "y")
    far = [[*(50.0 * (np.arange(6) == column)), "north"] for column in range(6)]
    assert model.predict(far).needs_review.all()
    assert model.predict(slanted(1000, seed=1)).needs_review.mean() < 0.05


def test_update_teaches_a_new_class(copy):
    def elsewhere(rows, seed):
        return slanted(rows, seed).drop("amount").with_columns(pl.col("x4") / 4 + 12, y=pl.lit("new"))

    nearvote.update(copy, add=elsewhere(30, seed=2))
    model = nearvote.load(copy)
    assert set(model.predict(elsewhere(20, seed=3)).labels) == {"new"}
    assert "new" not in model.predict(slanted(200, seed=1)).labels
    assert not nearvote.update(copy, add=slanted(500).drop("amount").tail(100))["changed"]


def test_an_erased_row_neither_votes_nor_leaves_its_level(copy):
    fresh = slanted(100, seed=1)
    assert any(b"Atlantis" in path.read_bytes() for path in copy.rglob("manifest.json"))
    assert {3, 4} <= set(nearvote.load(copy).predict(fresh, neighbors=True).neighbors.rows.ravel())
    nearvote.update(copy, remove=["R0-3", "R0-4"])
    nearvote.prune(copy, keep=0)
    assert not {3, 4} & set(nearvote.load(copy).predict(fresh, neighbors=True).neighbors.rows.ravel())
    assert not is_stored(b"Atlantis", copy)


def test_rows_that_shaped_the_space_do_not_score_it(directories):
    card = nearvote.evaluate(pl.concat([slanted(500)[10:], slanted(80, seed=1)]), model=directories / "y")
    assert (card["rows"], card["rows_in_model"]) == (80, 490)


def test_the_report_names_the_space(directories):
    [page] = (directories / "y").rglob("report.html")
    assert "in a learned space" in page.read_text()
    assert page.read_text().count("learned (saved)") == 1


def test_a_fold_learns_nothing_from_the_rows_that_score_it():
    options = FitOptions(target="amount", test_fraction=0, tune="learned", folds=2)
    training = prepare(slanted(200).drop("y"), options).training
    held_out, data = training.folds[0].test, training.data
    values, targets = data.rows.values.copy(), data.targets.copy()
    values[held_out, :6], targets[held_out] = values[held_out, :6] * 3 + 1, -targets[held_out]
    changed = replace(training, data=replace(data, rows=data.rows._replace(values=values), targets=targets))

    def arrays(training):
        for lessons in lessons_of_folds(CrossValidation(training, LocalRunner(), training, silently)):
            parts = (lessons.encoder, lessons.network, lessons.trees.forest)
            yield [array.tobytes() for part in parts for array in part.to_arrays().values()]

    assert [before == after for before, after in zip(arrays(training), arrays(changed), strict=True)] == [True, False]


def test_the_seed_repeats_it_and_the_test_rows_change_nothing(train):
    def files(test):
        out = train(slanted(250).drop("amount"), test=test, tune="learned", folds=2)[1]["out"]
        manifest = json.loads(next(out.rglob("manifest.json")).read_text())
        assert manifest["projection"]["name"] == "learned"
        return manifest["decision"], {name: sha for name, sha in manifest["files"].items() if "report" not in name}

    assert files(slanted(50, seed=1)) == files(slanted(90, seed=2).with_columns(pl.col("x0") * 9))


def test_the_plain_model_stays_where_it_is_as_good(fit):
    model, summary = fit(frame(*blobs(150, apart=30)), **QUICK)
    assert "space" not in summary["settings"]
    assert any("plain model is kept" in note for note in summary["notes"])
    assert any("space" in variant for variant in summary["tuning"])
    assert model.predict(blobs(20, apart=30)[0]).probabilities.min() > 0


def test_rows_without_a_neighbour_of_a_rare_class_are_still_ranked(fit):
    chance = np.random.default_rng(0)
    x = chance.normal(size=(30_000, 3))
    is_rare = chance.random(len(x)) < 0.01 * np.exp(1.5 * x[:, 0])
    model, _ = fit(frame(x[:800], np.where(is_rare[:800], "rare", "usual")), k=8, **QUICK)
    chances, truth = model.predict(x[800:]).probabilities[:, 0], is_rare[800:]
    unvoted = chances < 0.002
    assert unvoted.mean() > 0.5
    assert roc_auc_score(truth[unvoted], chances[unvoted]) > 0.6


def test_every_kind_of_feature_with_weights_and_in_time(fit):
    table = customers(260).with_columns(note=pl.col("plan") + " plan", weight=pl.col("spend") // 20 + 1, same=1)
    options = {"text": "note", "sample_weight": "weight", "time": "joined", "test_fraction": 0.2, "folds": 2}
    _, summary = fit(table, target="spend", tune="learned", **options)
    learned = [variant["score"] for variant in summary["tuning"] if "space" in variant]
    assert len(learned) == 4
    assert max(learned) < 1.3 * table["spend"].std()


def test_what_it_cannot_do_is_said(fit):
    assert any("independent rows" in note for note in fit(frame(*blobs(40)), tune="learned")[1]["notes"])
    with pytest.raises(InvalidInputError, match="either --metric or --tune learned"):
        fit(frame(*blobs()), tune="learned", metric="cosine")


def test_the_served_curves_are_the_trained_network():
    data = prepare(customers(), FitOptions(target="churn", text="plan")).data
    encoder, chance = encoder_for(data, FitOptions(target="churn")), np.random.default_rng(0)
    points = encoder.points_of(data.rows).dense
    ramps = Ramps.of(encoder, points[:200])
    weights, bias, output = (chance.normal(size=size) for size in ((len(ramps.lows), 8), 8, (5, 3)))
    sums = ramps.inputs(points * 1.5) @ weights + bias
    served = ramps.network(weights, bias, output).coordinates(Points(points * 1.5))
    np.testing.assert_allclose(served[:, :-1], np.maximum(sums[:, :5], 0) @ output + sums[:, 5:], atol=1e-3)


@pytest.mark.parametrize("classify", [True, False])
def test_the_gradient_is_that_of_the_loss(classify):
    chance = np.random.default_rng(0)
    targets = chance.integers(3, size=300) if classify else chance.normal(size=300)
    examples = nca.Examples(None, None, None, targets, chance.uniform(0.5, 2, 300), np.arange(300) // 2, classify)
    rows, coordinates, nudge = np.arange(300), chance.normal(size=(300, 4)), 1e-6 * chance.normal(size=(300, 4))
    loss, gradient = nca.coordinate_gradient(examples, rows, coordinates)
    nudged, _ = nca.coordinate_gradient(examples, rows, coordinates + nudge)
    assert nudged - loss == pytest.approx((gradient * nudge).sum(), rel=1e-3)
