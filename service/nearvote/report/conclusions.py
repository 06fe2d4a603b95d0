"""The sentence at the top of each card, for a reader who will not study its figures."""

import numpy as np

from nearvote.evaluation.confusion import ANOTHER
from nearvote.evaluation.scores import figure_named
from nearvote.report.filters import model_name, number, percent, score, shorten
from nearvote.results import (
    Confusion,
    KnnSettings,
    Report,
    Scorecard,
    Subgroup,
    Validation,
    Variant,
    ranked_importances,
)
from nearvote.training.plot_data import Dots, Plane


def _name(text: str) -> str:
    return f"“{shorten(text, 60)}”"


def choice_of_k(cv: Validation) -> str:
    best = cv["k"].index(cv["best_k"])
    reached = score(cv["score"][best], cv["name"])
    if len(cv["k"]) == 1:
        return f"k was given, and {cv['best_k']} neighbours score {reached}."
    margin = cv["standard_error"][best]
    close = [k for k, value in zip(cv["k"], cv["score"], strict=True) if abs(value - cv["score"][best]) <= margin]
    first = f"The best k is {cv['best_k']}, which scores {reached}"
    if len(close) == 1:
        return f"{first}, and no other comes close."
    return f"{first}; {len(close) - 1} others from {close[0]} to {close[-1]} do about as well."


def most_confused(confusion: Confusion) -> str:
    labels, counts = confusion["labels"], np.array(confusion["counts"])
    mistakes = counts * ~np.eye(len(counts), dtype=np.bool_)
    if not mistakes.any():
        return "No class was taken for another."
    pooled = [place for place, label in enumerate(labels[:-1]) if labels[place + 1] == ANOTHER]
    pooled += [place + 1 for place in pooled]
    named = mistakes.copy()
    named[pooled], named[:, pooled] = 0, 0
    if not named.any():
        return f"All {mistakes.sum():,} mistakes involve the rarer classes, which are pooled."
    actual, predicted = np.unravel_index(named.argmax(), named.shape)
    count, rows = named[actual, predicted], counts[actual].sum()
    pair = f"{_name(labels[actual])} for {_name(labels[predicted])}"
    return f"The commonest mistake is to take {pair}, in {count:,} of its {rows:,} rows."


def regions(plane: Plane) -> str:
    picture = "a fair picture" if plane["explained"] >= 0.7 else "only a rough picture"
    return f"This plane holds {percent(plane['explained'])} of the variation among rows, so it gives {picture}."


def tuning(report: Report) -> str:
    plain, name = report["tuning"][0], report["cv"]["name"]
    best = (min if report["cv"]["lower_is_better"] else max)(each["score"] for each in report["tuning"])
    first = f"The best variant scores {score(best, name)}, and the plain one {score(plain['score'], name)}"
    if is_saved(plain, report) and plain["score"] != best:
        return f"{first}. That is within the noise, so the plain one is kept."
    return f"{first}."


def is_saved(variant: Variant, report: Report) -> bool:
    keys = KnnSettings.__annotations__.keys() - {"k"}
    return report["algorithm"] == "knn" and all(variant.get(key) == report["settings"].get(key) for key in keys)


def comparison(report: Report) -> str:
    ranked = [each["model"] for each in report["comparison"]]
    saved, place = model_name(report["algorithm"]), ranked.index(report["algorithm"]) + 1
    if place == 1:
        return f"{saved} ranks first, and is the model that was saved."
    asked = report["provenance"]["options"].get("model")
    why = "it was asked for" if asked else "it is the default"
    if asked == "best":
        why = "it is the simplest that is within the noise of the best"
    return (
        f"{model_name(ranked[0])} ranks first. {saved} is number {place} of {len(ranked)}, and was saved because {why}."
    )


def scores(card: Scorecard, name: str) -> str:
    figure = figure_named(name)
    value, plain = figure.value_in(card) or 0, figure.value_in(card["baseline"]) or 0
    low, high = card["intervals"][figure.key]
    is_better = value < plain if figure.lower_is_better else value > plain
    verdict = (
        "not clearly better than" if low <= plain <= high else "clearly better than" if is_better else "worse than"
    )
    why = ", as the costs ask" if "expected_cost" in card and not is_better else ""
    return f"{figure.title} is {figure.format(value)}, which is {verdict} the baseline’s {figure.format(plain)}{why}."


def coverage(card: Scorecard) -> str:
    rows = f"{percent(card['coverage'])} of the test rows, where {percent(card['coverage_asked'])} was asked for"
    if "set_size" in card:
        return f"The set holds the true label for {rows}, with {card['set_size']:.2f} labels on average."
    return f"The interval holds the true value for {rows}, and is {number(card['interval_width'])} wide on average."


def costs(card: Scorecard) -> str:
    ours, plain = number(card["expected_cost"]), number(card["plain_vote_cost"])
    sentence = f"A row costs {ours} on average, against {plain} if the costs were ignored"
    return f"{sentence}, and {number(card['costs']['baseline'])} with no model." if "costs" in card else f"{sentence}."


def worst_class(card: Scorecard) -> str:
    label = min(card["recall"], key=card["recall"].__getitem__)
    if card["recall"][label] == 1:
        return "Every test row of every class was answered right."
    return f"{_name(label)} is found least often: in {percent(card['recall'][label])} of its test rows."


def class_dots(dots: Dots) -> str:
    wrong = sum(actual != predicted for actual, predicted in zip(dots["actual"], dots["predicted"], strict=True))
    return f"{wrong:,} of these {len(dots['actual']):,} test rows were answered wrong."


def typical_error(dots: Dots) -> str:
    half, most = np.quantile(np.abs(np.subtract(dots["actual"], dots["predicted"])), [0.5, 0.9])
    return f"Half of the predictions are within {number(half)} of the truth, and nine in ten within {number(most)}."


def bias(dots: Dots) -> str:
    errors = np.subtract(dots["predicted"], dots["actual"])
    if abs(errors.mean()) <= 2 * errors.std() / np.sqrt(len(errors)):
        return "On average, the predictions are neither clearly too high nor too low."
    return f"On average, the predictions are {number(abs(errors.mean()))} too {'high' if errors.mean() > 0 else 'low'}."


def ranking(card: Scorecard) -> str:
    return f"The top 10% of rows hold {percent(card['top_decile_recall'])} of all {_name(card['positive'])}."


def cuts(card: Scorecard) -> str:
    cut = min(card["top_shares"], key=lambda each: abs(each["share"] - 0.2))
    return (
        f"Acting on the top {cut['share']:.0%}, which is {cut['rows']:,} of the test rows, "
        f"finds {cut['recall']:.0%} of all {_name(card['positive'])}, "
        f"and is right {cut['precision'] or 0:.0%} of the time."
    )


def calibration(card: Scorecard) -> str:
    about = _name(card["positive"]) if "positive" in card else "the answer"
    return f"The stated probability of {about} is off by {100 * card['calibration_error']:.1f} points on average."


def worst_subgroup(groups: list[Subgroup]) -> str:
    sizeable = [group for group in groups if group["rows"] >= 20] or groups
    key = "accuracy" if "accuracy" in groups[0] else "rmse"
    figure = figure_named(key)
    *_, worst = ranked = sorted(
        sizeable, key=lambda group: figure.value_in(group) or 0, reverse=not figure.lower_is_better
    )
    values = [score(figure.value_in(group), key) for group in (worst, ranked[0])]
    if values[0] == values[1]:
        return f"No group does worse than another: {figure.title} is {values[0]}."
    names = [_name(group["group"]) for group in (worst, ranked[0])]
    return f"It does worst on {names[0]}: {figure.title} is {values[0]}, against {values[1]} on {names[1]}."


def importance(report: Report) -> str:
    measured = ranked_importances(report)
    if not measured:
        return f"The model uses {len(report['features']):,} of the {len(report['columns']):,} columns."
    ranked = list(measured)
    leading = [_name(name) for name in ranked[:3] if measured[name] >= max(0.01, measured[ranked[0]] / 4)]
    if not leading:
        return "No single column matters much by itself."
    return f"The model relies most on {', then '.join(leading)}."
