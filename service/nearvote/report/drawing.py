"""One function for each plot of the report, from its figures to a Chart."""

import random
from itertools import groupby
from typing import Any

import numpy as np

from nearvote.evaluation.scores import figure_named, share
from nearvote.report.chart import Axis, Chart, Shape
from nearvote.results import CalibrationBin, IvfTradeOff, Validation
from nearvote.training.plot_data import Dots, Plane, PrecisionRecall

# Okabe and Ito's palette, and steps of viridis: both stay distinct under the common kinds of colour blindness.
CLASS_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#888888")
_VALUE_COLOURS = ("#440154", "#414487", "#2a788e", "#22a884", "#7ad151", "#fde725")
_BLUE, _RED = CLASS_COLOURS[0], CLASS_COLOURS[5]


def validation_curve(cv: Validation) -> Chart:
    ks, scores, errors = cv["k"], np.array(cv["score"]), np.array(cv["standard_error"])
    edges, best = [*(scores + errors), *(scores - errors)[::-1]], ks.index(cv["best_k"])
    figure = figure_named(cv["name"])
    y = Axis.around(figure.title, edges, percent=figure.format is share)
    chart = Chart(Axis.around("Neighbours (k)", ks, whole=True), y)
    chart.line(ks + ks[::-1], edges, "band" if len(ks) > 1 else "whisker")
    chart.line(ks, scores)
    _mark_k(chart, cv, best)
    return chart


def k_markers(cv: Validation, ks: list[int]) -> list[list[Shape]]:
    """For each k, the last shapes of the validation curve as they are with the marker at that k."""
    chart, markers = validation_curve(cv), []
    for k in ks:
        chart.shapes = []
        _mark_k(chart, cv, cv["k"].index(k))
        markers.append(chart.shapes)
    return markers


def _mark_k(chart: Chart, cv: Validation, place: int) -> None:
    k, value = cv["k"][place], cv["score"][place]
    _mark_choice(chart, k, value, f"k = {k}: {figure_named(cv['name']).format(value)}")


def short_names(labels: list[str], letters: int) -> list[str]:
    """The labels if all are that short, or else numbers. Names that are cut short can come out the same."""
    return labels if max(map(len, labels)) <= letters else [str(place) for place in range(1, len(labels) + 1)]


def ivf_trade_off(ivf: IvfTradeOff) -> Chart:
    recalls = [point["recall"] for point in ivf["curve"]]
    speedups = [point["speedup"] for point in ivf["curve"]]
    x = Axis.around("True neighbours found", recalls, percent=True)
    chart = Chart(x, Axis.around("Times faster than a flat search", [0, *speedups]))
    chart.line(recalls, speedups)
    for recall, speedup in zip(recalls, speedups, strict=True):
        chart.dot(recall, speedup, _BLUE, "point", 3.5)
    _mark_choice(chart, ivf["recall"], ivf["speedup"], f"nprobe = {ivf['nprobe']}")
    return chart


def _mark_choice(chart: Chart, x: float, y: float, text: str) -> None:
    """The text goes to the far edge, clear of the curve."""
    edge, drop = (chart.y.low, -12) if chart.y.share(y) > 0.5 else (chart.y.high, 12)
    chart.line((x, x), (y, edge), "guide")
    chart.dot(x, y, _RED, "point", 5.5)
    chart.label(x, edge, text, drop)


def projection(plane: Plane, labels: list[str]) -> Chart:
    """Without labels, the answers are quantities, and each colour stands for a range of them."""
    chart = Chart(
        Axis("First principal axis", plane["x_range"][0], plane["x_range"][1], {}),
        Axis("Second principal axis", plane["y_range"][0], plane["y_range"][1], {}),
    )
    grid, actual = plane["grid"], plane["actual"]
    if labels:
        colours = [CLASS_COLOURS[place % len(CLASS_COLOURS)] for place in range(len(labels))]
    else:
        cuts = np.unique(np.quantile(actual, np.linspace(0, 1, len(_VALUE_COLOURS) + 1)[1:-1])).tolist()
        grid, actual = np.searchsorted(cuts, grid).tolist(), np.searchsorted(cuts, actual).tolist()
        labels = [*(f"≤ {cut:,.6g}" for cut in cuts), f"> {cuts[-1]:,.6g}"]
        colours = [_VALUE_COLOURS[step] for step in np.linspace(0, len(_VALUE_COLOURS) - 1, len(labels), dtype=int)]

    xs, ys = (
        np.linspace(chart.x.low, chart.x.high, len(grid[0]) + 1),
        np.linspace(chart.y.low, chart.y.high, len(grid) + 1),
    )
    for iy, row in enumerate(grid):
        start = 0
        for answer, run in groupby(row):
            end = start + len(list(run))
            chart.box((xs[start], xs[end]), (ys[iy], ys[iy + 1]), colours[int(answer)])
            start = end
    for x, y, place in zip(plane["x"], plane["y"], actual, strict=True):
        if xs[0] <= x <= xs[-1] and ys[0] <= y <= ys[-1]:
            chart.dot(x, y, colours[int(place)], "point")

    if len(labels) <= len(CLASS_COLOURS):
        chart.legend = list(zip(colours, labels, strict=True))
    else:
        names = short_names(labels, 10)
        chart.key = labels if names != labels else ()
        _name_regions(chart, np.array(grid), (xs[1:] + xs[:-1]) / 2, (ys[1:] + ys[:-1]) / 2, names)
    return chart


def _name_regions(chart: Chart, grid: Any, xs: Any, ys: Any, labels: list[str]) -> None:
    """Where colours repeat, a region is named at its most central cell that no other name is near."""
    free = np.ones(grid.shape, np.bool_)
    for answer in np.unique(grid):
        if len(cells := np.argwhere((grid == answer) & free)):
            iy, ix = cells[np.abs(cells - cells.mean(axis=0)).sum(axis=1).argmin()]
            text = labels[answer]
            chart.label(xs[ix], ys[iy], text)
            free[max(iy - 2, 0) : iy + 3, max(ix - len(text), 0) : ix + len(text) + 1] = False


def class_dots(dots: Dots, labels: list[str]) -> Chart:
    """It lies the same way round as a confusion matrix."""
    names = short_names(labels, min(12, max(48 // len(labels), 2)))
    chart = Chart(Axis.of_classes("Predicted", names), Axis.of_classes("Actual", names, downwards=True))
    chart.legend, chart.key = [(_BLUE, "right"), (_RED, "wrong")], labels if names != labels else ()
    jitter = random.Random(0).uniform
    for actual, predicted in zip(dots["actual"], dots["predicted"], strict=True):
        chart.dot(predicted + jitter(-0.33, 0.33), actual + jitter(-0.33, 0.33), _BLUE if actual == predicted else _RED)
    return chart


def value_dots(dots: Dots) -> Chart:
    values = dots["actual"] + dots["predicted"]
    chart = Chart(Axis.around("Actual", values), Axis.around("Predicted", values))
    for actual, predicted in zip(dots["actual"], dots["predicted"], strict=True):
        chart.dot(actual, predicted, _BLUE)
    chart.line((chart.x.low, chart.x.high), (chart.y.low, chart.y.high), "guide")
    return chart


def residuals(dots: Dots) -> Chart:
    errors = np.subtract(dots["actual"], dots["predicted"]).tolist()
    chart = Chart(Axis.around("Predicted", dots["predicted"]), Axis.around("Actual − predicted", [0, *errors]))
    for predicted, error in zip(dots["predicted"], errors, strict=True):
        chart.dot(predicted, error, _BLUE)
    chart.line((chart.x.low, chart.x.high), (0, 0), "guide")
    return chart


def precision_recall(curve: PrecisionRecall) -> Chart:
    """The curve's first point takes every row, so its precision is that of guessing."""
    chart = Chart(Axis.of_shares("Recall"), Axis.of_shares("Precision"))
    chart.line((0, 1), [curve["precision"][0]] * 2, "guide")
    # Steps, since a straight line between two thresholds would promise a precision that neither has.
    chart.line(np.repeat(curve["recall"], 2)[1:], np.repeat(curve["precision"], 2)[:-1])
    return chart


def calibration(bins: list[CalibrationBin]) -> Chart:
    chart = Chart(Axis.of_shares("Stated probability"), Axis.of_shares("Observed share"))
    chart.line((0, 1), (0, 1), "guide")
    chart.line((each["stated"] for each in bins), (each["observed"] for each in bins))
    most = max(each["rows"] for each in bins)
    for each in bins:
        chart.dot(each["stated"], each["observed"], _BLUE, "point", 2.5 + 6 * (each["rows"] / most) ** 0.5)
    return chart
