"""Training and evaluation results, for a person."""

import shlex
from pathlib import Path
from typing import Any

from nearvote.cli.terminal import say, show_table

_SHARES = (
    "accuracy",
    "balanced_accuracy",
    "macro_f1",
    "average_precision",
    "roc_auc",
    "top_decile_recall",
    "review_rate",
)
_SCORES = (
    *_SHARES[:5],
    "log_loss",
    "calibration_error",
    "rmse",
    "mae",
    "r2",
    "expected_cost",
    "plain_vote_cost",
    *_SHARES[5:],
)
_MOST_LINES = 30
_CURVE_POINTS = 10


def score_text(name: str, value: float | None) -> str:
    if value is None:
        return ""
    if name.replace("-", "_") in _SHARES:
        return f"{value:.2%}"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def show_training(result: dict[str, Any], directory: Path) -> None:
    show_results(result)
    settings = ", ".join(f"{key} = {value}" for key, value in result["settings"].items() if value)
    say()
    say(f"Saved {result['version']}: {result['algorithm']}" + f" with {settings}" * bool(settings))
    show_next_step(result, directory)


def show_results(result: dict[str, Any]) -> None:
    what = f"{len(result['classes']):,} classes" if result["classes"] else "a quantity"
    say(f"{result['rows']:,} rows, {len(result['features']):,} features; predicting {result['target']} ({what})")
    _show_columns(result["columns"])
    _show_curve(result["cv"])
    name = result["cv"]["name"]
    if result["comparison"]:
        say()
        say(f"Models by cross-validated {name}")
        show_table(
            [
                ["model", "cv", "test", "calibration error", "latency", "size"],
                *(_rival(name, row) for row in result["comparison"]),
            ]
        )
    if ivf := result["ivf"]:
        say()
        say(f"IVF probes {ivf['nprobe']} of {ivf['nlist']} lists")
        say(f"  recall {ivf['recall']:.2%}; {ivf['agreement']:.2%} of answers agree with exact ones")
        say(f"  speed-up {ivf['speedup']:.1f}x over flat, {ivf['speedup_over_exact']:.1f}x over the best exact search")
    if result["test"]["rows"]:
        say()
        say(f"Hold-out, {result['test']['rows']:,} rows")
        show_scores(result["test"])


def show_next_step(result: dict[str, Any], directory: Path) -> None:
    say(f"Report: {result['report']}")
    folder = shlex.quote(str(directory))
    say(
        f"Next:   nearvote serve {folder}"
        if result["promoted"]
        else f"Next:   nearvote promote {folder} {result['version']}"
    )


def show_scores(figures: dict[str, Any], earlier: dict[str, Any] | None = None) -> None:
    """`earlier` holds the figures from training, to show beside these."""
    rows = [
        [
            "",
            "model",
            "95% interval",
            "majority baseline" if "recall" in figures else "mean baseline",
            "at training" if earlier else "",
        ]
    ]
    for name in (name for name in _SCORES if name in figures):
        interval = " to ".join(score_text(name, edge) for edge in figures["intervals"].get(name, ()))
        others = (score_text(name, source.get(name)) for source in (figures["baseline"], earlier or {}))
        rows.append([name.replace("_", " "), score_text(name, figures[name]), interval, *others])
    show_table(rows)
    if "confusion" in figures:
        labels, counts = figures["confusion"]["labels"], figures["confusion"]["counts"]
        say()
        say("Confusion matrix (rows are actual, columns predicted) and recall")
        recalls = [score_text("accuracy", figures["recall"].get(label)) for label in labels]
        show_table(
            [
                ["", *labels, "recall"],
                *([label, *row, recall] for label, row, recall in zip(labels, counts, recalls, strict=True)),
            ]
        )
    for column, groups in figures.get("subgroups", {}).items():
        names = [name for name in ("accuracy", "rmse", "mae") if name in groups[0]]
        say()
        show_table(
            [
                [column, "rows", *names],
                *([g["group"], g["rows"], *(score_text(n, g[n]) for n in names)] for g in groups),
            ]
        )


def show_evaluation(result: dict[str, Any]) -> None:
    parent = result["scores_inherited_from"]
    say(
        f"{result['version']} on {result['rows']:,} rows"
        + f"; its training figures are inherited from {parent}" * bool(parent)
    )
    show_scores(result, result["training"] if result["training"]["rows"] else None)
    say()
    say("Drift from training (population stability index; above 0.25 is a real shift)")
    drift = sorted(result["drift"].items(), key=lambda pair: -pair[1])[:_MOST_LINES]
    show_table([[name, f"{index:.3f}"] for name, index in drift])


def _show_columns(columns: list[dict[str, Any]]) -> None:
    groups: dict[str, list[str]] = {}
    for column in columns:
        role = "constant" if column["weight"] == 0 else column["role"]
        why = (
            f": {column['reason']}; {column['option']} changes that"
            if column["option"]
            else f": {column['reason']}" * bool(column["reason"])
        )
        groups.setdefault(role + why, []).append(column["column"])
    for role, names in groups.items():
        listed = ", ".join(names[:_MOST_LINES]) + f" and {len(names) - _MOST_LINES:,} more" * (len(names) > _MOST_LINES)
        role, _, why = role.partition(": ")
        say(f"  {role:<9} {listed}" + f" ({why})" * bool(why))


def _show_curve(cv: dict[str, Any]) -> None:
    scores = dict(zip(cv["k"], cv["score"], strict=True))
    spaced = (cv["k"][round(len(scores) ** (step / (_CURVE_POINTS - 1))) - 1] for step in range(_CURVE_POINTS))
    worst, best = (max if cv["lower_is_better"] else min)(scores.values()), scores[cv["best_k"]]
    say()
    say(f"{cv['folds']}-fold cross-validated {cv['name']} by k")
    for k in sorted({*spaced, cv["best_k"]}):
        bar = "#" * (1 + round(29 * (scores[k] - worst) / (best - worst)) if best != worst else 30)
        say(f"  k = {k:<4} {score_text(cv['name'], scores[k]):>8}  {bar}" + "  best" * (k == cv["best_k"]))


def _rival(name: str, row: dict[str, Any]) -> list[str]:
    cost = [f"{row['latency_us']:,.0f} us", f"{row['size_bytes'] / 1000:,.0f} kB"] if "size_bytes" in row else ["", ""]
    scores = (
        score_text(name, row["cv"]),
        score_text(name, row.get("test")),
        score_text("", row.get("calibration_error")),
    )
    return [row["model"], *scores, *cost]
