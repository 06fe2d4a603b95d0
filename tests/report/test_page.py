"""The page as it is written, read without a browser."""

import html
import re

import numpy as np
import polars as pl
import pytest

import nearvote


def markup(report, id):
    return re.search(rf'<(\w+) id="{id}".*?</\1>', report.html, re.DOTALL).group()


def text(fragment):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", fragment)).split())


def rows(report, id):
    return [text(row) for row in re.findall(r"<tr.*?</tr>", markup(report, id), re.DOTALL)[1:]]


def circles(report, id):
    return np.array(re.findall(r'cx="(.*?)" cy="(.*?)"', markup(report, id)), float)


@pytest.mark.parametrize(
    ("name", "sections"),
    [
        ("abalone", "curve projection slider scores coverage recall confusion dots calibration"),
        ("regression", "curve projection scores coverage dots residuals subgroup-1 ivf"),
        (
            "churn",
            "curve projection slider scores coverage costs cuts recall confusion dots ranking calibration subgroup-1",
        ),
        ("untested", "curve projection slider"),
        ("updated", "curve scores coverage recall cuts confusion ranking calibration"),
    ],
)
def test_only_sections_with_data_are_shown(request, name, sections):
    shown = re.findall(r'<section id="(.*?)"', request.getfixturevalue(name).html)
    assert sorted(shown) == sorted([*sections.split(), "columns", "provenance"])


def test_headline_is_the_chosen_score_with_its_interval_and_baseline(abalone, churn):
    test = abalone.figures["test"]
    low, high = test["intervals"]["accuracy"]
    assert text(markup(abalone, "headline")).startswith(
        f"Accuracy on {test['rows']} test rows {test['accuracy']:.1%} 95% interval {low:.1%} to {high:.1%} "
        f"Baseline {test['baseline']['accuracy']:.1%}"
    )
    assert f"ROC AUC on 48 test rows {churn.figures['test']['roc_auc']:.3f}" in text(markup(churn, "headline"))


def test_headline_without_test_rows_is_cross_validated(untested):
    assert text(markup(untested, "headline")).startswith(
        f"Accuracy, cross-validated {untested.figures['cv']['best']:.1%} mean of 5 folds; no rows were held out"
    )


def test_winner_is_marked_at_the_top_of_the_curve(abalone):
    curve = markup(abalone, "curve")
    points = np.array([p.split(",") for p in re.search(r'"line" points="(.*?)"', curve)[1].split()], float)
    [winner] = circles(abalone, "curve")
    assert winner.tolist() == points[abalone.figures["k"] - 1].tolist()
    assert winner[1] == points[:, 1].min()
    assert f"k = {abalone.figures['k']}" in text(curve)


def test_confusion_rows_are_shares_of_the_actual_class(abalone):
    confusion = abalone.figures["test"]["confusion"]
    assert rows(abalone, "confusion") == [
        " ".join([label, *(f"{count / sum(counts):.1%} {count}" for count in counts)])
        for label, counts in zip(confusion["labels"], confusion["counts"], strict=True)
    ]


def test_classes_are_listed_worst_first(abalone):
    recall = abalone.figures["test"]["recall"]
    assert rows(abalone, "recall") == [
        f"{label} {abalone.figures['test']['class_rows'][label]} {recall[label]:.1%}"
        for label in sorted(recall, key=recall.get)
    ]


def test_dots_of_separate_classes_lie_on_their_own_regions(trained):
    noise = np.random.default_rng(0).normal(0, 0.3, (150, 2))
    corners = np.array([[0, 0], [12, 0], [3, 7]])[np.arange(150) % 3] + noise
    report = trained(pl.DataFrame({"a": corners[:, 0], "b": corners[:, 1], "y": ["p", "q", "r"] * 50}), k=3)
    plot = markup(report, "projection")
    regions = [(c, *map(float, box)) for c, *box in re.findall(r'fill="(#\w+)" d="M(\S+) (\S+)H(\S+)V(\S+)H', plot)]
    colours = re.findall(r'<circle class="point" fill="(#\w+)"', plot)
    assert len(set(colours)) == 3
    for colour, (x, y) in zip(colours, circles(report, "projection"), strict=True):
        assert {c for c, left, bottom, right, top in regions if left <= x <= right and top <= y <= bottom} == {colour}


def test_regression_plots_put_each_figure_on_its_axis(regression):
    actual, predicted = (np.array(regression.figures["plots"]["dots"][name]) for name in ("actual", "predicted"))
    for id, x, y in (("dots", actual, predicted), ("residuals", predicted, actual - predicted)):
        across, down = circles(regression, id).T
        assert np.corrcoef(across, x)[0, 1] > 0.9999
        assert np.corrcoef(down, y)[0, 1] < -0.9999


def test_regression_scores_subgroups_and_index(regression):
    test, ivf = regression.figures["test"], regression.figures["ivf"]
    low, high = test["intervals"]["rmse"]
    expected = f"RMSE lower is better {test['rmse']:.4g} {low:.4g} to {high:.4g} {test['baseline']['rmse']:.4g}"
    assert rows(regression, "scores")[0] == expected
    assert rows(regression, "subgroup-1") == [
        f"{g['group']} {g['rows']} {g['rmse']:.3f} {g['mae']:.3f}" for g in test["subgroups"]["sex"]
    ]
    assert f"Probing {ivf['nprobe']} finds {ivf['recall']:.1%}" in text(markup(regression, "ivf"))


@pytest.mark.parametrize("values", [[7.5] * 40, np.linspace(0, 1e-12, 40), 1e12 + np.arange(40) / 4])
def test_constant_and_extreme_targets_stay_inside_the_plots(trained, values):
    report = trained(pl.DataFrame({"x": np.linspace(0, 1, 40), "y": values}), task="regress", k_max=3)
    for id in ("curve", "projection", "dots", "residuals"):
        assert ((circles(report, id) > 0) & (circles(report, id) < (440, 310))).all()


def test_decisions_between_two_classes(churn):
    test = churn.figures["test"]
    assert rows(churn, "costs") == [
        f"Least expected cost (saved) {test['expected_cost']:.3f}",
        f"Plain vote {test['plain_vote_cost']:.3f}",
        "Baseline: always the cheapest answer 0.500",
        "actual ↓ predicted → leave stay",
        "leave 0 5",
        "stay 1 0",
    ]
    assert f"top 10% of rows hold {test['top_decile_recall']:.1%}" in text(markup(churn, "ranking"))
    assert len(circles(churn, "calibration")) == len(test["calibration"])


def test_a_column_left_out_has_its_reason(churn):
    assert "id left out named like an identifier" in rows(churn, "columns")


def test_comparison_marks_the_saved_challenger_and_the_curve_says_whose_it_is(compared):
    [saved] = [row for row in rows(compared, "comparison") if "(saved)" in row]
    assert saved.startswith(f"Naive Bayes (saved) {compared.figures['cv']['best']:.1%} ±")
    assert len(rows(compared, "comparison")) == len(compared.figures["comparison"])
    assert "The saved model is Naive Bayes" in text(markup(compared, "curve"))
    assert rows(compared, "tuning")[0].endswith(f"{max(row['score'] for row in compared.figures['tuning']):.1%}")


def test_inherited_scores_are_marked_above_the_headline(updated, abalone):
    parent = updated.figures["provenance"]["parent"]
    assert f"inherited from {parent}" in text(markup(updated, "inherited"))
    assert updated.html.index('id="inherited"') < updated.html.index('id="headline"')
    assert f"{parent}, with 10 rows added and 0 removed" in text(markup(updated, "provenance"))
    assert 'id="inherited"' not in abalone.html


def test_long_lists_are_capped(crowded):
    assert "The other 70 are in report.json" in markup(crowded, "recall")
    assert "The other 50 are in report.json" in markup(crowded, "columns")
    assert len(crowded.html.encode()) < 1_000_000


@pytest.mark.parametrize("name", ["abalone", "regression", "churn", "compared", "updated", "forty_five"])
def test_each_card_opens_with_a_sentence_and_no_flag_but_refit_is_named(request, name):
    report = request.getfixturevalue(name)
    conclusions = re.findall(r'</h3>\s*<p class="conclusion">(.*?)</p>', report.html)
    assert len(conclusions) == report.html.count("<section")
    assert all(re.fullmatch(r"\S.* .*\.", each) for each in conclusions)
    visible = text(re.sub(r"<(style|script).*?</\1>", "", report.html, flags=re.DOTALL))
    assert set(re.findall(r"--[a-z]+|`nearvote", visible)) == (set() if name == "updated" else {"--refit"})


def test_a_mistake_among_pooled_classes_is_never_shown_as_right(forty_five):
    test, plots = forty_five.figures["test"], forty_five.figures["plots"]
    counts = np.array(test["confusion"]["counts"])
    assert test["accuracy"] < 0.85
    assert counts.trace() / counts.sum() == pytest.approx(test["accuracy"])
    assert np.equal(plots["dots"]["actual"], plots["dots"]["predicted"]).mean() == pytest.approx(test["accuracy"])
    counts = np.array(plots["cv_confusion"]["counts"][forty_five.figures["k"] - 1])
    assert counts.trace() / counts.sum() == pytest.approx(forty_five.figures["cv"]["best"], abs=0.005)


def test_a_class_that_training_never_saw_is_in_the_matrix_and_first_among_the_worst(trained):
    table = pl.DataFrame({"x": np.linspace(0, 1, 60), "y": ["low"] * 30 + ["high"] * 30})
    report = trained(table, test=pl.DataFrame({"x": [0.11, 0.91, 0.92, 0.93], "y": ["low", "high", "new", "new"]}), k=3)
    assert rows(report, "recall")[0] == "new not in training 2 0.0%"
    assert report.figures["test"]["confusion"] == {
        "labels": ["high", "low", "new"],
        "counts": [[1, 0, 0], [0, 1, 0], [2, 0, 0]],
    }


def test_the_cuts_are_those_of_the_saved_models_probabilities(trained):
    chance = np.random.default_rng(0)
    x = chance.normal(size=1000)
    table = pl.DataFrame({"x": x, "y": np.where(x + chance.normal(size=1000) > 1, "leave", "stay")})
    report = trained(table[:600], test=table[600:], model="naive-bayes", costs="leave:stay=5")
    scores = nearvote.load(report.path.parents[2]).predict(table[600:]).probabilities[:, 0]
    leaves, test = (table["y"][600:] == "leave").to_numpy(), report.figures["test"]
    for cut in (*test["thresholds"], *test["top_shares"]):
        flagged = scores >= cut["threshold"]
        cost = (5 * (leaves & ~flagged).sum() + (~leaves & flagged).sum()) / 400
        assert (cut["rows"], cut["recall"], cut["cost"]) == pytest.approx((flagged.sum(), flagged[leaves].mean(), cost))
    top = test["top_shares"][3]
    assert f"10% 40 {top['precision']:.1%} {top['recall']:.1%} {top['cost']:.3f}" in rows(report, "cuts")


def test_columns_are_ranked_by_their_measured_importance(abalone):
    measured = {each["column"]: each["importance"] for each in abalone.figures["columns"] if each["role"] == "number"}
    assert [row.split()[0] for row in rows(abalone, "columns")[:8]] == sorted(measured, key=measured.get, reverse=True)
