"""Splits, the search for k, and what the trainer refuses."""

import tracemalloc

import numpy as np
import polars as pl
import pytest

import nearvote
import oracle
from nearvote.options import FitOptions
from nearvote.store.directory import find_version
from nearvote.training.data.inputs import prepare
from nearvote_client import InvalidInputError
from samples import ABALONE, ABALONE_ROWS, blobs, customers, frame


def prepared(table, **options):
    return prepare(table, FitOptions(**{"target": "y"} | options))


def model_files(result):
    return {p.name: p.read_bytes() for p in find_version(result["out"]).iterdir() if p.suffix in (".npy", ".faiss")}


def test_abalone_lands_in_the_published_ranges(fit):
    """The ranges are the extremes of 30 splits, which any one split may leave, so the median is held to them."""
    results = [fit(ABALONE, "sex", test_fraction=0.2, seed=seed, k_max=60)[1] for seed in range(9)]
    figures = [
        [
            each["k"],
            each["cv"]["score"][0],
            each["cv"]["best"],
            each["test"]["accuracy"],
            *each["test"]["recall"].values(),
        ]
        for each in results
    ]
    ranges = [(11, 59), (0.485, 0.511), (0.545, 0.566), (0.526, 0.573), (0.31, 0.46), (0.75, 0.85), (0.42, 0.53)]
    for median, (low, high) in zip(np.median(figures, axis=0), ranges, strict=True):
        assert low <= median <= high
    assert (results[0]["rows"], results[0]["test"]["rows"]) == (4177, 836)
    assert results[0]["test"]["baseline"]["accuracy"] == pytest.approx(1528 / 4177, abs=0.002)


def test_the_curve_equals_the_oracle_with_a_scaler_per_fold(fit):
    x, y = blobs(apart=0.7)
    x[:3, 0] *= 100  # outliers, so that a scaler which saw the held-out rows would differ
    expected = []
    for train, test in prepared(frame(x, y), test_fraction=0).training.folds:
        rows, _ = oracle.neighbors(*oracle.standardize(x[train], x[test]), 12)
        expected.append([np.mean(oracle.winners(y[train], rows[:, :k]) == y[test]) for k in range(1, 13)])
    _, result = fit(frame(x, y), k_max=12)
    np.testing.assert_allclose(result["cv"]["score"], np.mean(expected, axis=0))
    assert result["k"] == 1 + np.argmax(np.mean(expected, axis=0).round(9))


def test_the_saved_model_is_the_tested_one_unless_refitted(fit):
    labels = pl.read_csv(ABALONE)["sex"].to_numpy()
    model, result = fit(ABALONE, "sex", test_fraction=0.2)
    held = np.setdiff1d(np.arange(4177), model.origins.rows)
    assert np.mean(model.predict(ABALONE_ROWS[held]).labels == labels[held]) == result["test"]["accuracy"]
    refitted, again = fit(ABALONE, "sex", test_fraction=0.2, refit=True)
    assert (again["test"], again["k"]) == (result["test"], result["k"])
    assert refitted.origins.rows.tolist() == list(range(4177))


def test_refit_numbers_the_rows_of_a_test_table_after_the_others(fit):
    model, _ = fit(customers(100), "churn", test=customers(30, seed=1), refit=True, id="customer", k=1)
    near = model.predict(customers(30, seed=1), neighbors=True).neighbors
    assert near.rows.ravel().tolist() == list(range(100, 130))
    assert near.ids[4] == ["C-1-0004"]


@pytest.mark.parametrize("options", [{"tune": "full", "calibrate": True, "costs": "yes:no=3"}, {"model": "best"}])
def test_the_test_rows_change_nothing_in_the_model(train, options):
    test = customers(60, seed=1)
    spoiled = test.with_columns(pl.col("spend") * 50, churn=pl.col("churn").reverse(), plan=pl.lit("other"))
    first, second = (train(customers(200), "churn", test=each, **options)[1] for each in (test, spoiled))
    assert first["test"] != second["test"]
    assert model_files(first) == model_files(second)


def test_held_out_values_change_nothing_in_the_model(train):
    x, y = blobs()
    model, first = train(frame(x, y), test_fraction=0.2)
    x[np.setdiff1d(np.arange(300), model.origins.rows)] += 40
    assert model_files(train(frame(x, y), test_fraction=0.2)[1]) == model_files(first)


@pytest.mark.parametrize("index", ["flat", "ivf"])
def test_the_same_seed_gives_the_same_model(train, index):
    first, again, other = (train(ABALONE, "sex", test_fraction=0.2, seed=seed, index=index)[1] for seed in (7, 7, 8))
    assert model_files(first) == model_files(again) != model_files(other)


def test_splits_are_stratified_and_cover_every_row_once():
    x, _ = blobs(1000)
    inputs = prepared(frame(x, ["rare"] * 50 + ["common"] * 950))
    assert inputs.test.class_counts().tolist() == [190, 10]
    counts = [inputs.training.data.take(fold.test).class_counts().tolist() for fold in inputs.training.folds]
    assert counts == [[152, 8]] * 5
    assert sorted(np.concatenate([fold.test for fold in inputs.training.folds])) == list(range(800))


def test_a_table_sorted_by_its_target_is_shuffled(fit):
    line = np.linspace(0, 1, 500)
    _, result = fit(frame(np.c_[line], 3 * line), test_fraction=0.2)
    assert result["task"] == "regress"
    assert result["test"]["r2"] > 0.99
    assert result["cv"]["best"] < 0.05


@pytest.mark.parametrize("width", [1, 4])
def test_copies_of_a_row_stay_on_one_side(fit, width):
    chance = np.random.default_rng(0)
    table = frame(np.tile(chance.normal(size=(100, width)), (3, 1)), np.tile(chance.choice(["a", "b"], 100), 3))
    _, result = fit(table, test_fraction=0.2)
    assert 0.3 < result["cv"]["score"][0] < 0.7
    assert "copies stay on one side" in " ".join(result["notes"])


def test_few_combinations_are_split_plainly(fit):
    x = np.random.default_rng(0).integers(2, size=(600, 3))
    _, result = fit(frame(x, x.sum(axis=1) % 2), test_fraction=0.2)
    assert result["test"]["accuracy"] == 1
    assert "Only 8 combinations" in " ".join(result["notes"])


def test_a_group_stays_on_one_side_of_every_split():
    groups = np.random.default_rng(0).integers(60, size=300)
    inputs = prepared(frame(*blobs(), patient=groups), group="patient")
    training = groups[inputs.training.data.numbers]
    assert not set(training) & set(groups[inputs.test.numbers])
    assert all(not set(training[train]) & set(training[test]) for train, test in inputs.training.folds)
    assert "patient" not in inputs.data.schema.names


def test_time_validates_forward():
    days = np.random.default_rng(0).integers(100, size=300)
    inputs = prepared(frame(*blobs(), day=days), time="day")
    training = days[inputs.training.data.numbers]
    assert training.max() < days[inputs.test.numbers].min()
    assert [training[train].max() < training[test].min() for train, test in inputs.training.folds] == [True] * 5


def test_the_range_of_k_is_capped_by_the_folds_and_widens_at_its_edge(fit):
    assert fit(frame(*blobs(20)))[1]["cv"]["k"] == list(range(1, 17))
    chance = np.random.default_rng(0)
    noise = frame(chance.normal(size=(5000, 30)), chance.normal(size=5000))
    assert fit(noise)[1]["k"] > 60
    assert fit(noise, k_max=20)[1]["k"] == 20


def test_the_smaller_k_wins_a_tie(fit):
    _, result = fit(frame(*blobs(apart=50)), k_max=9)
    assert (result["cv"]["score"], result["k"]) == ([1] * 9, 1)


def test_rare_classes_train_and_are_named(fit):
    x, y = blobs()
    y[:4] = ["one", "three", "three", "three"]
    model, result = fit(frame(x, y), test_fraction=0.2)
    assert {"one", "three"} <= set(model.classes)
    assert '"one" (1)' in " ".join(result["notes"])


def test_rows_without_a_target_are_left_out_and_counted(fit):
    x, y = blobs()
    model, result = fit(frame(x, [None] * 7 + y[7:].tolist()), k=1)
    assert (result["rows"], result["rows_left_out"]) == (293, 7)
    assert model.predict(x[[10]], neighbors=True).neighbors.rows.tolist() == [[10]]


@pytest.mark.parametrize("labels", [["007", "07", "7"], ["NA", "None", "null"], ["no", "yes"], ["1.0", "1.50"]])
def test_labels_keep_their_spelling(fit, tmp_path, labels):
    (tmp_path / "t.csv").write_text(
        "x,y\n" + "".join(f"{n % len(labels)}.{n},{labels[n % len(labels)]}\n" for n in range(10, 70))
    )
    model, _ = fit(tmp_path / "t.csv", k=1)
    assert model.predict([[n + 0.4] for n in range(len(labels))]).labels == labels


def test_identifier_like_columns_stay_out_unless_asked(fit):
    table = customers().with_row_index("n").with_columns(store_id=pl.col("n") % 9, paid=pl.col("n") % 7, empty=None)
    _, result = fit(table, "churn", k=1)
    left_out = [each["column"] for each in result["columns"] if each["role"] == "left out"]
    assert left_out == ["n", "customer", "store_id", "empty"]
    assert {"n", "store_id"} < set(fit(table, "churn", k=1, numeric="n", categorical="store_id")[0].features)


@pytest.mark.parametrize(
    ("table", "options", "said"),
    [
        (frame(*blobs(40)), {"k": 41}, "--k 41 is more than the 32 training rows"),
        (frame(*blobs(40)), {"k": 0}, "k: input should be greater"),
        (frame(*blobs(40)), {"kk": 3}, "kk is not an option"),
        (frame(*blobs(40)), {"target": "Y ", "ignore": "y"}, "cannot be both"),
        (frame(*blobs(40)), {"score": "rmse"}, "does not fit the task"),
        (frame(*blobs(40)), {"task": "regress"}, "expected a number"),
        (frame(*blobs(40)), {"test": frame(blobs(9)[0], ["other"] * 9)}, "shares no label"),
        (frame(*blobs(40), w=[-1.0] * 40), {"sample_weight": "w"}, "a weight of 0 or more"),
        (frame(*blobs(40, classes=1)), {}, "one class"),
        (frame(*blobs(0)), {}, "is empty"),
        (frame([[1], [1e200], [3]], list("aba")), {}, r'row 2, column "x0": .*1e\+200'),
        (frame([[1], [np.inf], [3]], list("aba")), {}, 'row 2, column "x0": .*inf'),
        (frame([[1], [1e20], [3]], list("aba")), {"scale": "none"}, 'row 2, column "x0"'),
        (customers(), {"target": "chrun"}, 'did you mean "churn"'),
        (customers(), {"target": "spend", "calibrate": True}, "--calibrate is for classes"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(tmp_path, table, options, said):
    with pytest.raises(InvalidInputError, match=said):
        nearvote.train(table, out=tmp_path / "model", **{"target": "y"} | options)
    assert not (tmp_path / "model").exists()


def test_memory_does_not_grow_with_rows_times_k_times_classes(fit):
    table = frame(*blobs(10_000, classes=200))
    fit(table.head(500))  # so that imports are not counted
    tracemalloc.start()
    fit(table, k_max=60)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (10_000 // 5) * 60 * 200 * 8 / 5


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("task", ["classify", "regress"])
def test_ivf_reaches_the_asked_recall_on_new_rows_with_the_fewest_lists(train, metric, task):
    (x, y), (queries, _) = blobs(4000, 6, apart=0.5), blobs(500, 6, seed=1, apart=0.5)
    model, result = train(frame(x, y if task == "classify" else x[:, 0]), index="ivf", recall=0.95, k=10, metric=metric)
    exact = nearvote.load(result["out"], search="flat")
    pairs = zip(*(each.predict(queries, neighbors=True).neighbors.rows for each in (model, exact)), strict=True)
    assert 0.93 < np.mean([len(set(ours) & set(true)) / 10 for ours, true in pairs]) < 1
    recalls = {point["nprobe"]: point["recall"] for point in result["ivf"]["curve"]}
    assert recalls[result["ivf"]["nprobe"] - 1] < 0.95 <= recalls[result["ivf"]["nprobe"]]


def test_a_tiny_table_says_why_it_stays_flat(fit):
    _, result = fit(frame(*blobs(400)), index="ivf", k=15)
    assert result["search"] == "flat"
    assert "The index stays flat" in " ".join(result["notes"])
