"""Our scores are scikit-learn's."""

from functools import partial

import numpy as np
import pytest
from scipy.stats import bootstrap
from sklearn import metrics

from nearvote.evaluation.ranking import Ranking
from nearvote.evaluation.scores import SCORES, scores_for
from samples import blobs, frame

PEERS = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "macro_f1": partial(metrics.f1_score, average="macro"),
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "r2": metrics.r2_score,
}


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_hold_out_figures(fit, classes):
    (x, y), (new_x, new_y) = (blobs(seed=seed, classes=classes or 2, apart=0.6) for seed in (0, 1))
    if not classes:
        y, new_y = x[:, 0] ** 2, new_x[:, 0] ** 2 + 1
    model, result = fit(frame(x, y), test=frame(new_x, new_y), k=9, **{"positive": "class 0"} if classes == 2 else {})
    answer, test = model.predict(new_x), result["test"]
    names = [score.key for score in scores_for("classify" if classes else "regress") if not score.of_probabilities]
    expected = {
        name: PEERS[name](new_y, answer.labels or answer.values) for name in names + ([] if classes else ["r2"])
    }
    if classes:
        expected["log_loss"] = metrics.log_loss(new_y, answer.probabilities)
        assert test["confusion"]["counts"] == metrics.confusion_matrix(new_y, answer.labels).tolist()
    else:
        assert test["baseline"]["r2"] == pytest.approx(metrics.r2_score(new_y, np.full(300, y.mean())))
    if classes == 2:
        ranked = (new_y == "class 0", answer.probabilities[:, 0])
        expected |= {
            "roc_auc": metrics.roc_auc_score(*ranked),
            "average_precision": metrics.average_precision_score(*ranked),
        }
        expected["top_decile_recall"] = found_in_the_top(*ranked, rows=30) / ranked[0].sum()
    assert {name: test[name] for name in expected} == pytest.approx(expected)


def found_in_the_top(is_positive, scores, rows):
    """Rows that tie at the cut share the places that are left."""
    cut = np.sort(scores)[-rows]
    above, tied = scores > cut, scores == cut
    return is_positive[above].sum() + (rows - above.sum()) * is_positive[tied].mean()


@pytest.mark.parametrize("name", ["accuracy", "macro_f1", "rmse", "mae"])
def test_an_interval_is_that_of_scipys_bootstrap(fit, name):
    (x, y), (new_x, new_y) = (blobs(400, seed=seed, apart=0.6) for seed in (0, 1))
    if name in ("rmse", "mae"):
        y, new_y = x[:, 0] * x[:, 1], new_x[:, 0] * new_x[:, 1]
    else:
        y, new_y = (np.unique(labels, return_inverse=True)[1] for labels in (y, new_y))
    model, result = fit(frame(x, y), test=frame(new_x, new_y), k=9)
    pair = (new_y, model.predict(new_x).predictions)
    low, high = bootstrap(
        pair, PEERS[name], paired=True, n_resamples=1000, method="percentile", rng=0
    ).confidence_interval
    # Each edge of either bootstrap wanders by about 3% of the width. A 90% interval's edges would be 8% off each.
    ours = result["test"]["intervals"][name]
    assert ours == pytest.approx([low, high], abs=0.12 * (high - low))
    assert ours[1] - ours[0] == pytest.approx(high - low, rel=0.12)


@pytest.mark.parametrize("name", SCORES)
def test_every_score_can_choose_k(fit, name):
    x, y = blobs(apart=0.6)
    _, result = fit(frame(x, x[:, 0] * x[:, 1] if SCORES[name].task == "regress" else y), score=name, k_max=15)
    assert result["cv"]["name"] == name
    best = min if SCORES[name].lower_is_better else max
    assert result["cv"]["score"][result["k"] - 1] == pytest.approx(best(result["cv"]["score"]))
    assert len(set(result["cv"]["score"])) > 5


def test_labels_that_training_never_saw_are_named_and_count_as_mistakes(fit):
    x, y = blobs(apart=50)
    _, result = fit(frame(x, y), test=frame(x[:10], ["new", "new", *y[2:10]]))
    assert result["test"]["accuracy"] == 0.8
    assert '"new" (2)' in " ".join(result["notes"])


def test_subgroups_are_scored_also_for_a_column_that_is_no_feature(fit):
    x, y = blobs(apart=50)
    classes, codes = np.unique(y, return_inverse=True)
    wrong = np.roll(classes, 1)[codes]
    test = frame(x[:40], [*y[:30], *wrong[30:40]], site=["a"] * 30 + ["b"] * 10)
    _, result = fit(frame(x, y, site=["a"] * 300), test=test, ignore="site", subgroup=["site", "x0"])
    subgroups = result["test"]["subgroups"]
    assert [(each["group"], each["rows"], each["accuracy"]) for each in subgroups["site"]] == [
        ("a", 30, 1),
        ("b", 10, 0),
    ]
    assert len(subgroups["x0"]) == 4
    assert sum(each["rows"] for each in subgroups["x0"]) == 40


@pytest.mark.parametrize("distinct_scores", [1, 2, 7, 10**9])
@pytest.mark.parametrize("rows", [2, 30, 1000])
def test_a_ranking_has_scikit_learns_curve_and_areas(rows, distinct_scores):
    chance = np.random.default_rng(rows)
    is_positive = np.append([True, False], chance.random(rows - 2) < 0.3)
    scores = chance.integers(distinct_scores, size=rows) / distinct_scores
    ranking = Ranking.of(is_positive, scores)
    precision, recall, _ = metrics.precision_recall_curve(is_positive, scores)
    np.testing.assert_allclose([ranking.precision[::-1], ranking.recall[::-1]], [precision[:-1], recall[:-1]])
    assert ranking.roc_area() == pytest.approx(metrics.roc_auc_score(is_positive, scores))
    assert ranking.average_precision() == pytest.approx(metrics.average_precision_score(is_positive, scores))
