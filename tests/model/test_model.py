"""From raw rows to answers, through a model that was trained, saved and opened."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info

import nearvote
import oracle
from nearvote.model.threads import one_blas_thread
from nearvote_client import InvalidInputError
from samples import ABALONE_ROWS, assert_same, blobs, customers, frame


@pytest.mark.parametrize(
    ("places", "labels", "k", "winner"),
    [
        ([0.2, 0.35, 0.5], ["Yes", "No", "Yes"], 3, "Yes"),
        ([0.1, 5, 9], ["z", "a", "a"], 2, "z"),
        ([1.5, 2, 3, 4, 5, 6], ["c", "b", "a", "a", "b", "a"], 5, "b"),
    ],
)
def test_most_votes_win_and_ties_go_to_the_nearest(fit, places, labels, k, winner):
    model, _ = fit(frame(np.c_[places], labels), k=k, scale="none")
    assert model.predict([[0]]).labels == [winner]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("task", ["classify", "regress"])
def test_variants_equal_the_oracle_and_scikit_learn(fit, task, weights, metric):
    (x, labels), (queries, _) = blobs(classes=2, apart=0.5), blobs(60, seed=1, classes=2, apart=0.5)
    y = labels if task == "classify" else x[:, 0] * x[:, 1]
    model, _ = fit(frame(x, y), k=7, metric=metric, weights=weights)
    answer = model.predict(queries, neighbors=True)

    points = oracle.standardize(x, queries)
    rows, distances = oracle.neighbors(
        *(map(oracle.to_unit_length, points) if metric == "cosine" else points), 7, metric
    )
    np.testing.assert_array_equal(answer.neighbors.rows, rows)
    np.testing.assert_array_equal(answer.neighbors.distances, distances)
    ballots = list(zip(y[rows], oracle.weights(distances, weights == "distance"), strict=True))
    estimator = (KNeighborsClassifier if task == "classify" else KNeighborsRegressor)(7, metric=metric, weights=weights)
    peer = make_pipeline(StandardScaler(), estimator).fit(x, y)
    if task == "classify":
        assert answer.labels == [oracle.vote(*ballot)[0] for ballot in ballots] == peer.predict(queries).tolist()
        np.testing.assert_allclose(answer.probabilities, peer.predict_proba(queries), atol=1e-4)
    else:
        np.testing.assert_allclose(
            np.c_[answer.values, answer.spread], [oracle.mean_and_spread(*each) for each in ballots]
        )
        np.testing.assert_allclose(answer.values, peer.predict(queries), atol=1e-4)


def test_class_and_sample_weights_equal_the_oracle(fit):
    x, y = blobs(apart=0.5)
    y[:150], given = "class 0", np.random.default_rng(0).uniform(0.5, 3, len(y))
    model, _ = fit(frame(x, y, w=given), k=9, sample_weight="w", class_weight="balanced")
    answer = model.predict(x[:50] + 0.1, neighbors=True)
    balanced = given / np.array([given[y == label].sum() for label in y])
    for rows, label, shares in zip(answer.neighbors.rows, answer.labels, answer.probabilities, strict=True):
        winner, expected = oracle.vote(y[rows], balanced[rows])
        assert label == winner
        np.testing.assert_allclose(shares, [expected.get(name, 0) for name in answer.classes])


def test_an_exact_match_dominates_distance_weights(fit):
    model, _ = fit(frame([[0], [0.001], [-0.001], [7]], ["a", "b", "b", "b"]), k=3, weights="distance")
    answer = model.predict([[0]])
    assert answer.labels == ["a"]
    np.testing.assert_allclose(answer.probabilities, [[1, 0]], atol=1e-6)


def test_a_zero_vector_is_at_cosine_distance_one_from_all_but_its_like(fit):
    model, _ = fit(frame([[3, 0], [0, 2], [0, 0], [0, 5]], list("abab")), k=4, metric="cosine", scale="none")
    near = model.predict([[0, 0], [1, 0]], neighbors=True).neighbors
    assert near.rows.tolist() == [[2, 0, 1, 3], [0, 1, 2, 3]]
    assert near.distances.tolist() == [[0, 1, 1, 1], [0, 1, 1, 1]]


def test_consecutive_unix_seconds_stay_distinct(fit):
    seconds = 1.7e9 + np.arange(100.0)
    model, _ = fit(frame(np.c_[seconds], ["a", "b"] * 50), k=1)
    assert model.predict(np.c_[seconds], neighbors=True).neighbors.rows.ravel().tolist() == list(range(100))


@pytest.mark.parametrize("values", [[0.7], [0.3, float(np.float32(0.3))], [0.3, 0.1 + 0.2], [0.0]])
@pytest.mark.parametrize("scale", ["standard", "none"])
def test_a_column_constant_up_to_rounding_takes_no_part(fit, values, scale):
    x, y = blobs()
    model, _ = fit(frame(np.c_[x, np.resize(values, 300)], y), k=5, scale=scale)
    assert_same(*(model.predict(np.c_[x, np.full(300, value)], neighbors=True) for value in (values[0], 0.31)))


@pytest.mark.parametrize(("value", "said"), [(np.nan, "got nan"), (np.inf, "got inf"), (-1e20, "too large")])
@pytest.mark.parametrize("row", [3, 2500])
def test_unusable_values_are_refused_by_row_and_feature(abalone, value, said, row):
    rows = ABALONE_ROWS.copy()
    rows[row, 2] = rows[4000, 0] = value
    with pytest.raises(InvalidInputError, match=rf'^row {row}, feature "height": .*{said}'):
        nearvote.load(abalone).predict(rows)


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ([], "at least one row"),
        (np.empty((0, 8)), "at least one row"),
        ([1.0] * 8, r"one row as \[row\]"),
        (np.ones(8), r"one row as \[row\]"),
        ([[1] * 7], "expected 8 values .* got 7"),
        ([[1] * 8, [1] * 7], "row 1: expected 8 values"),
        ([["x"] * 8], 'row 0, feature "length": expected a number, got "x"'),
        ([[[1]] * 8], 'feature "length": expected a finite number, got a list of numbers'),
        ([[["a"]] * 8], "expected a number, text"),
        ([{"lenght": 1}], 'feature "length" is missing; got "lenght"'),
        ("table.csv", "got str"),
    ],
)
def test_misshapen_rows_are_refused(abalone, rows, said):
    with pytest.raises(InvalidInputError, match=said):
        nearvote.load(abalone).predict(rows)


def test_every_way_of_passing_rows_gives_one_answer(abalone):
    model, rows = nearvote.load(abalone), ABALONE_ROWS[:100]
    named = pl.DataFrame(rows, schema=model.features).select(model.features[::-1])
    shouted = named.rename(lambda name: f" {name.upper()}")
    for form in (
        rows.tolist(),
        np.asfortranarray(rows),
        named,
        named.to_dicts(),
        named.to_pandas(),
        pd.DataFrame(rows),
        shouted,
    ):
        assert_same(model.predict(form), model.predict(rows))
    assert_same(model.predict(rows[:, ::-1], names=model.features[::-1]), model.predict(rows))
    assert_same(model.predict(named.with_columns(colour=1)), model.predict(rows))
    with pytest.raises(InvalidInputError, match='no feature "colour"'):
        model.predict(named.with_columns(colour=1).to_dicts())


def test_alone_in_a_batch_flat_and_pruned_are_identical(abalone):
    flat, pruned = nearvote.load(abalone), nearvote.load(abalone, search="pruned")
    assert (flat.search.name, pruned.search.name) == ("flat", "pruned")
    together = flat.predict(ABALONE_ROWS, neighbors=True)
    assert_same(pruned.predict(ABALONE_ROWS, neighbors=True), together)
    for row in range(0, 4177, 199):
        assert_same(flat.predict(ABALONE_ROWS[row : row + 1], neighbors=True), together.take(row, row + 1))


def test_mixed_rows_may_come_as_values_or_as_the_text_of_a_file(churn):
    model, table = nearvote.load(churn), customers(50, seed=1)
    expected = model.predict(table, neighbors=True)
    spelled = table.cast(pl.String).fill_null("?").with_columns(pl.col("plan").str.to_uppercase())
    for form in (
        table.to_dicts(),
        table.to_pandas(),
        table.to_pandas().convert_dtypes(),
        spelled,
        table.select(model.features).rows(),
    ):
        assert_same(model.predict(form, neighbors=True), expected)
    assert expected.neighbors.ids[7] == [f"C-0-{row:04}" for row in expected.neighbors.rows[7]]


def test_only_features_that_had_gaps_may_be_missing(churn, fit):
    row = customers(1).to_dicts()[0] | {"age": None}
    assert len(nearvote.load(churn).predict([row])) == 1
    for feature in ("spend", "plan", "joined"):
        with pytest.raises(InvalidInputError, match=f'feature "{feature}".*missing="flag"'):
            nearvote.load(churn).predict([row | {feature: "NA"}])
    model, _ = fit(customers(), "churn", optional="spend", k=3)
    median = customers()["spend"].median()
    assert_same(*(model.predict([row | {"spend": value}], neighbors=True) for value in (None, median)))


def test_levels_are_pooled_and_an_unseen_one_is_flagged(fit):
    levels = ["common"] * 100 + ["usual"] * 90 + ["scarce"] * 5 + ["single"]
    model, _ = fit(pl.DataFrame({"kind": levels, "y": ["a", "b"] * 98}), k=196, max_levels=2)
    answer = model.predict([["common"], ["single"], ["scarce"], ["new"]], neighbors=True)
    assert model.encoder.width == 3
    assert answer.unseen == {3: ["kind"]}
    np.testing.assert_allclose(np.unique(answer.neighbors.distances[0]), [0, np.sqrt(2)])
    assert answer.neighbors.rows[1, :6].tolist() == answer.neighbors.rows[2, :6].tolist() == list(range(190, 196))
    assert (answer.neighbors.distances[3] == 1).all()


def test_a_numeric_category_matches_its_number_and_its_spelling(fit):
    model, _ = fit(pl.DataFrame({"floor": [1, 2, 30] * 9, "y": ["a", "b", "c"] * 9}), categorical="floor", k=1)
    answer = model.predict([[30], [2.0], ["1.0"], [4]])
    assert answer.labels[:3] == ["c", "b", "a"]
    assert answer.unseen == {3: ["floor"]}


def test_a_no_break_space_is_no_new_level(fit):
    model, _ = fit(pl.DataFrame({"city": ["New York", "New\xa0York", "Oslo"] * 9, "y": ["a", "a", "b"] * 9}), k=18)
    answer = model.predict([["New\xa0York"], [" New  York"]], neighbors=True)
    assert (answer.unseen, answer.neighbors.distances.max()) == ({}, 0)


def test_text_is_compared_by_its_words(fit):
    texts = ["Win a free prize", "FREE prize, claim now", "see you at lunch", "lunch at noon? see you"] * 3
    model, _ = fit(pl.DataFrame({"text": texts, "y": ["spam", "spam", "ham", "ham"] * 3}), text="text", k=1)
    answer = model.predict([["claim your PRIZE"], ["lunch?"], ["zebra"]], neighbors=True)
    assert model.encoder.metric == "cosine"
    assert answer.labels[:2] == ["spam", "ham"]
    assert answer.neighbors.distances[2, 0] == pytest.approx(1)


def test_measurements_multiplied_by_200_are_flagged(abalone):
    model = nearvote.load(abalone)
    held_out = np.setdiff1d(np.arange(4177), model.origins.rows)
    assert model.predict(ABALONE_ROWS * 200).needs_review.mean() >= 0.99
    answer = model.predict(ABALONE_ROWS[held_out])
    assert answer.needs_review.mean() <= 0.02
    assert 40 < np.median(answer.novelty) < 60


def test_training_on_several_threads_leaves_blas_as_it_was_and_under_our_control(fit):
    def threads():
        return {each["filepath"]: each["num_threads"] for each in threadpool_info() if "numpy" in each["filepath"]}

    before = threads()
    if not before:
        pytest.skip("threadpoolctl finds no BLAS that came with NumPy")
    fit(frame(*blobs(3000)))
    assert threads() == before
    with one_blas_thread():
        assert set(threads().values()) == {1}
