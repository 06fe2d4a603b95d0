"""How numbers and names are written. A figure that is absent becomes a dash."""

import re
from collections.abc import Callable
from typing import Any

from nearvote.evaluation.scores import figure_named, share

_ABSENT = "–"
_MODEL_NAMES = {
    "knn": "k-NN",
    "naive-bayes": "Naive Bayes",
    "linear": "Linear model",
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


def percent(value: float | None) -> str:
    return _ABSENT if value is None else share(value)


def score(value: float | None, name: str) -> str:
    return _ABSENT if value is None else figure_named(name).format(value)


def score_name(name: str) -> str:
    return figure_named(name).title


def model_name(algorithm: str) -> str:
    return _MODEL_NAMES.get(algorithm, algorithm.replace("-", " ").capitalize())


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


def without_hints(note: str) -> str:
    """A note for the terminal may end in a clause such as "; --refit adds them", which is no use to a reader here."""
    return re.sub(r"; (?=[^;]*(?:--[a-z]|`nearvote))[^;]*$", ".", note)


FILTERS: dict[str, Callable[..., str]] = {
    each.__name__: each
    for each in (thousands, number, percent, score, score_name, model_name, duration, pairs, shorten, without_hints)
}
