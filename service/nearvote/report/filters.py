"""How numbers and names are written. A figure that is absent becomes a dash."""

from collections.abc import Callable
from typing import Any

_ABSENT = "–"
_PERCENTAGES = ("accuracy", "balanced-accuracy")
_SCORE_NAMES = {"macro-f1": "Macro F1", "roc-auc": "ROC AUC", "rmse": "RMSE", "mae": "MAE", "r2": "R²"}
_MODEL_NAMES = {
    "knn": "k-NN",
    "naive-bayes": "Naive Bayes",
    "linear-svm": "Linear SVM",
    "svm": "Kernel SVM",
    "mlp": "Neural network",
}


def thousands(value: int) -> str:
    return f"{value:,}"


def number(value: float | None) -> str:
    if value is None:
        return _ABSENT
    if value and not 0.01 <= abs(value) < 1e12:
        return f"{value:.2g}"
    return f"{value:,.{3 if abs(value) < 10 else 1 if abs(value) < 1000 else 0}f}"


def percent(share: float | None) -> str:
    return _ABSENT if share is None else f"{share:.1%}"


def is_percentage(name: str) -> bool:
    return name.replace("_", "-") in _PERCENTAGES


def score(value: float | None, name: str) -> str:
    if is_percentage(name):
        return percent(value)
    # RMSE and MAE are in the target's units, which may be of any size.
    return number(value) if value is None or name in ("rmse", "mae") else f"{value:z.3f}"


def score_name(name: str) -> str:
    return _SCORE_NAMES.get(name.replace("_", "-"), name.replace("_", " ").replace("-", " ").capitalize())


def model_name(algorithm: str) -> str:
    return _MODEL_NAMES.get(algorithm, algorithm.capitalize())


def duration(microseconds: float | None) -> str:
    if microseconds is None:
        return _ABSENT
    return f"{microseconds:.0f} µs" if microseconds < 1000 else f"{microseconds / 1000:,.1f} ms"


def pairs(values: dict[str, Any], joint: str = " = ") -> str:
    texts = {name: ", ".join(value) if isinstance(value, list) else value for name, value in values.items()}
    return " · ".join(f"{name.replace('_', ' ')}{joint}{text}" for name, text in texts.items())


def shorten(text: str, most: int = 120) -> str:
    """Drops the middle, since long names that begin alike often differ at the end."""
    return text if len(text) <= most else f"{text[: (most - 1) // 2]}…{text[-(most // 2) :]}"


FILTERS: dict[str, Callable[..., str]] = {
    each.__name__: each
    for each in (thousands, number, percent, score, score_name, model_name, duration, pairs, shorten)
}
