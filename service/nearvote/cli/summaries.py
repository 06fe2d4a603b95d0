"""Training and evaluation results, for a person."""

import shlex
from pathlib import Path

from nearvote.cli.terminal import say, section, show_table
from nearvote.evaluation.confusion import ANOTHER
from nearvote.evaluation.scores import FIGURES, Figure, Scores, figure_named, share
from nearvote.results import (
    ColumnSummary,
    ComparedModel,
    EvaluateResult,
    Retraining,
    Scorecard,
    Summary,
    TrainResult,
    Validation,
    ranked_importances,
)
from nearvote_client.errors import first_few

_MOST_LISTED = 30
_CURVE_POINTS = 10
_WIDEST_MATRIX, _MOST_MISTAKES = 100, 10


def score_text(name: str, value: float | None) -> str:
    return "" if value is None else figure_named(name).format(value)


def show_training(result: TrainResult, directory: Path) -> None:
    show_results(result)
    if result["retraining"]:
        _show_retraining(result["retraining"])
    settings = [f"{name} = {value}" for name, value in result["settings"].items() if value]
    section(f"Saved {result['version']}: {', '.join([result['algorithm'], *settings])}")
    if held_out := result.get("held_out_rows"):
        say(f"It lacks the {held_out:,} test rows, {held_out / result['rows']:.0%} of the table; --refit adds them.")
    if result["algorithm"] == "knn" and result["provenance"]["options"].get("tune") != "learned":
        say("For a more accurate model, pass --tune learned. It takes seconds to minutes longer.")
    show_next_step(result, directory)


def _show_retraining(retraining: Retraining) -> None:
    sides, name = (retraining["current"], retraining["new"]), retraining["score"]
    figure = figure_named(name)
    lines = [["rows learnt from", *(f"{side['rows']:,}" for side in sides)]]
    if any(side["classes"] for side in sides):
        lines.append(
            ["classes", *(", ".join(side["classes"][:4]) + (", ..." if side["classes"][4:] else "") for side in sides)]
        )
    lines.append([f"{figure.title} on its own test rows", *(_text(figure, side["own_test"]) for side in sides)])
    if retraining["rows"]:
        lines.append(
            [
                f"{figure.title} on the same {retraining['rows']:,} rows",
                *(score_text(name, side["score"]) for side in sides),
            ]
        )
    section("Beside the current version")
    show_table(["", f"{sides[0]['version']} (current)", f"{sides[1]['version']} (new)"], lines)


def show_results(result: Summary) -> None:
    what = f"{len(result['classes']):,} classes" if result["classes"] else "a quantity"
    features = "1 feature" if len(result["features"]) == 1 else f"{len(result['features']):,} features"
    say(f"{result['rows']:,} rows, {features}; predicting {result['target']} ({what})")
    _show_columns(result["columns"])
    if result["cv"]["k"]:
        _show_curve(result["cv"])
    else:
        cv = result["cv"]
        section(f"{cv['folds']}-fold cross-validated {cv['name']}: {score_text(cv['name'], cv['best'])}")
    if result["comparison"]:
        section(f"Models by cross-validated {result['cv']['name']}")
        rivals = (_rival(result["cv"]["name"], entry) for entry in result["comparison"])
        show_table(["model", "cv", "test", "calibration error", "latency", "size"], rivals)
    if ivf := result["ivf"]:
        section(f"IVF probes {ivf['nprobe']} of {ivf['nlist']} lists")
        say(f"  recall {ivf['recall']:.2%}; {ivf['agreement']:.2%} of answers agree with exact ones")
        say(f"  speed-up {ivf['speedup']:.1f}x over flat, {ivf['speedup_over_exact']:.1f}x over the best exact search")
    if result["test"]["rows"]:
        section(f"Hold-out, {result['test']['rows']:,} rows")
        _show_scores(result["test"], {"rows": 0})
    measured = ranked_importances(result)
    if len(measured) > 1:
        section("The features that matter most (the error that shuffling each adds)")
        show_table([], ([name, share(measured[name])] for name in list(measured)[:5]))


def show_next_step(result: TrainResult, directory: Path) -> None:
    folder = shlex.quote(str(directory))
    command = f"serve {folder}" if result["promoted"] else f"promote {folder} {result['version']}"
    say(f"Report: {result['report']}")
    if result["promoted"] or not (result["retraining"] and result["retraining"]["objections"]):
        say(f"Next:   nearvote {command}")


def show_evaluation(result: EvaluateResult) -> None:
    say(f"{result['version']} on {result['rows']:,} rows")
    if parent := result["scores_inherited_from"]:
        say(f"Its figures from training are inherited from {parent}")
    _show_scores(result, result["training"])
    section("Drift from training (population stability index; above 0.25 is a real shift)")
    drift = sorted(result["drift"].items(), key=lambda pair: -pair[1])
    show_table([], ([name, f"{index:.3f}"] for name, index in drift[:_MOST_LISTED]))


def _show_scores(card: Scorecard, at_training: Scorecard) -> None:
    lines = []
    for figure in _figures_in(card):
        ours, plain, earlier = (_text(figure, scores) for scores in (card, card["baseline"], at_training))
        interval = " to ".join(map(figure.format, card["intervals"].get(figure.key, ())))
        lines.append([figure.title, ours, interval, plain, earlier])
    baseline = "majority baseline" if "recall" in card else "mean baseline"
    show_table(["", "model", "95% interval", baseline, "at training" if at_training["rows"] else ""], lines)

    if "confusion" in card:
        _show_confusion(card)
    for column, groups in card.get("subgroups", {}).items():
        section(f"By {column}")
        figures = _figures_in(groups[0])
        body = ([each["group"], each["rows"], *(_text(figure, each) for figure in figures)] for each in groups)
        show_table(["", "rows", *(figure.title for figure in figures)], body)


def _show_confusion(card: Scorecard) -> None:
    """A matrix that would be too wide for a terminal gives way to its largest entries."""
    labels, counts = card["confusion"]["labels"], card["confusion"]["counts"]
    recall = {label: share(value) for label, value in card["recall"].items()}
    rows = [(label, row) for label, row in zip(labels, counts, strict=True) if label != ANOTHER]
    if sum(max(len(label), 3) + 2 for label in labels) <= _WIDEST_MATRIX:
        section("Confusion matrix (rows are actual, columns predicted) and recall")
        return show_table(["", *labels, "recall"], ([label, *row, recall.get(label, "")] for label, row in rows))
    mistakes = [
        (count, actual, predicted)
        for actual, row in rows
        for predicted, count in zip(labels, row, strict=True)
        if count and predicted != actual
    ]
    commonest = sorted(mistakes, key=lambda mistake: -mistake[0])[:_MOST_MISTAKES]
    section("The commonest mistakes (--json has the whole confusion matrix)")
    lines = ([actual, predicted, count, recall.get(actual, "")] for count, actual, predicted in commonest)
    show_table(["actual", "predicted", "rows", "recall"], lines, left=2)


def _figures_in(scores: Scores) -> list[Figure]:
    return [figure for key, figure in FIGURES.items() if key in scores]


def _text(figure: Figure, scores: Scores) -> str:
    return score_text(figure.key, figure.value_in(scores))


def _show_columns(columns: list[ColumnSummary]) -> None:
    groups: dict[tuple[str, str, str], list[str]] = {}
    for column in columns:
        role = "constant" if column["weight"] == 0 else column["role"]
        groups.setdefault((role, column["reason"], column["option"]), []).append(column["column"])
    for (role, reason, option), names in groups.items():
        line = f"  {role:<9} {first_few(names, _MOST_LISTED)}"
        if reason:
            line += f" ({reason}; {option} changes that)" if option else f" ({reason})"
        say(line)


def _show_curve(cv: Validation) -> None:
    scores = dict(zip(cv["k"], cv["score"], strict=True))
    spaced = (cv["k"][round(len(scores) ** (step / (_CURVE_POINTS - 1))) - 1] for step in range(_CURVE_POINTS))
    worst, best = (max if cv["lower_is_better"] else min)(scores.values()), scores[cv["best_k"]]
    section(f"{cv['folds']}-fold cross-validated {cv['name']} by k")
    for k in sorted({*spaced, cv["best_k"]}):
        bar = "#" * (1 + round(29 * (scores[k] - worst) / (best - worst)) if best != worst else 30)
        say(f"  k = {k:<4} {score_text(cv['name'], scores[k]):>8}  {bar}{'  best' if k == cv['best_k'] else ''}")


def _rival(name: str, entry: ComparedModel) -> list[str]:
    scores = [entry["model"], score_text(name, entry["cv"]), score_text(name, entry["test"])]
    if "size_bytes" not in entry:
        return [*scores, "", "", ""]
    calibration = score_text("calibration_error", entry["calibration_error"])
    return [*scores, calibration, f"{entry['latency_us']:,.0f} us", f"{entry['size_bytes'] / 1000:,.0f} kB"]
