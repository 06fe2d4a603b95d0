"""The estimators keep scikit-learn's rules, and work in its tools."""

import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearvote
from nearvote import NearvoteClassifier, NearvoteRegressor
from nearvote_client import Client
from samples import blobs, customers
from servers import serving

EXPECTED_FAILURES = {
    NearvoteClassifier: {
        "check_class_weight_classifiers": "class_weight is 'balanced' or None; sample_weight gives any other."
    },
    NearvoteRegressor: {
        "check_sample_weight_equivalence_on_dense_data": "A row of weight 2 takes one of the k places, not two."
    },
}


@parametrize_with_checks(
    [NearvoteClassifier(), NearvoteRegressor()],
    expected_failed_checks=lambda estimator: EXPECTED_FAILURES[type(estimator)],
    xfail_strict=True,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_in_a_pipeline_they_give_scikit_learns_answers():
    (x, y), (new_x, _) = blobs(apart=0.6), blobs(seed=1)
    ours = make_pipeline(PCA(3), NearvoteClassifier(k=7)).fit(x, y)
    theirs = make_pipeline(PCA(3), StandardScaler(), KNeighborsClassifier(7)).fit(x, y)
    np.testing.assert_allclose(ours.predict_proba(new_x), theirs.predict_proba(new_x))
    ours = NearvoteRegressor(k=7, scale="none").fit(x, x[:, 0] ** 2)
    np.testing.assert_allclose(ours.predict(new_x), KNeighborsRegressor(7).fit(x, x[:, 0] ** 2).predict(new_x))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frame_of_raw_columns_can_be_cross_validated_and_searched(library):
    table = customers(600)
    x, y = table.drop("churn"), table["churn"]
    if library == "pandas":
        x, y = x.to_pandas().set_index("customer"), y.to_pandas()
    assert cross_val_score(NearvoteClassifier(), x, y, cv=3, scoring="roc_auc", error_score="raise").mean() > 0.7
    search = GridSearchCV(NearvoteClassifier(), {"k": [1, 25]}, cv=3, scoring="roc_auc", error_score="raise").fit(x, y)
    assert search.best_estimator_.summary_["k"] == 25


def test_it_pickles_and_saves_a_model_that_serves_the_same_answers(tmp_path):
    table = customers().to_pandas()
    x, y = table.drop(columns="churn"), (table.churn == "yes").astype(int)
    estimator = pickle.loads(pickle.dumps(NearvoteClassifier(id="customer").fit(x, y)))
    assert estimator.save(tmp_path)["target"] == "churn"
    with serving(tmp_path) as address, Client(address) as client:
        np.testing.assert_array_equal(client.predict(x).predictions, estimator.predict(x), strict=True)
    later = customers(seed=1).with_columns(pl.col("churn").eq("yes").cast(int)).to_pandas()
    assert nearvote.evaluate(later, model=tmp_path)["accuracy"] == estimator.score(
        later.drop(columns="churn"), later.churn
    )


def test_the_columns_of_predict_proba_follow_classes_even_if_one_has_no_weight():
    x, y = blobs(apart=50)
    labels = np.select([y == "class 0", y == "class 1"], ["10", "9"], "2")  # Text sorts unlike numbers.
    estimator = NearvoteClassifier(k=3).fit(x, labels, sample_weight=labels != "2")
    assert estimator.classes_.tolist() == ["10", "2", "9"]
    kept = labels != "2"
    np.testing.assert_array_equal(estimator.predict_proba(x[kept]), labels[kept, None] == estimator.classes_)
