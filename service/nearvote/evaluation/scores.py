"""Every score, declared once. The options, the results, the terminal and the report all take them from here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, cast, get_type_hints

import numpy as np
from typing_extensions import TypedDict

from nearvote.evaluation import measures
from nearvote.evaluation.measures import Array
from nearvote.model.arrays import Floats
from nearvote.model.estimate import Estimate

Task = Literal["classify", "regress"]


def share(value: float) -> str:
    return f"{value:z.1%}"


def ratio(value: float) -> str:
    return f"{value:z.3f}" if abs(value) < 1000 else amount(value)


def amount(value: float) -> str:
    """For a figure in the target's units, which may be of any size."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


@dataclass(frozen=True)
class Figure:
    """How a number that describes a model is named and written."""

    title: str
    format: Callable[[float], str]
    lower_is_better: bool = False
    key: str = ""
    """Its key in results, such as `roc_auc`. `Scores` sets it."""

    @property
    def name(self) -> str:
        """Its name in options, such as `roc-auc`."""
        return self.key.replace("_", "-")

    def value_in(self, scores: "Scores") -> float | None:
        return cast(Mapping[str, float], scores).get(self.key)


@dataclass(frozen=True, kw_only=True)
class Score(Figure):
    """A figure that cross-validation can optimise, and that has a baseline and an interval."""

    task: Task
    count: Callable[[Array, Array, int], Array]
    """Takes targets, answers as candidates x rows, and the number of classes. Gives counts for each candidate.

    If `of_probabilities`, it takes a whole fold's targets, its probabilities and the positive class instead.
    """
    finish: Callable[[Array], Floats] = measures.mean
    """Turns counts, which may have been added up over blocks of rows, into the score."""
    of_probabilities: bool = False
    lowest: float = 0.0
    """The least value that it can have. The greatest is 1, unless lower is better."""
    ranks: bool = False
    """Whether it judges how one class ranks against the rest, and so needs rows of two classes."""

    def merit(self, score: Any) -> Any:
        """Higher is better. It is rounded, so that the order of additions cannot break a tie."""
        scale = np.nanmax(np.abs(score)) or 1.0
        return np.round(np.nan_to_num(-score if self.lower_is_better else score, nan=-np.inf) / scale, 12)

    def of(self, targets: Array, estimate: Estimate, positive: int = 0) -> float:
        if self.of_probabilities:
            return float(self.finish(self.count(targets, estimate.probabilities, positive)))
        answers = estimate.winners if len(estimate.winners) else estimate.values
        class_count = int(max(targets.max(), answers.max())) + 1 if len(estimate.winners) else 0
        return float(self.finish(self.count(targets, answers[np.newaxis], class_count))[0])


class Scores(TypedDict, total=False):
    """A model's scores on some rows. Those that do not apply to the model or to the rows are absent."""

    accuracy: Annotated[float, Score("Accuracy", share, task="classify", count=measures.hits)]
    balanced_accuracy: Annotated[
        float, Score("Balanced accuracy", share, task="classify", count=measures.by_class, finish=measures.mean_recall)
    ]
    macro_f1: Annotated[
        float, Score("Macro F1", ratio, task="classify", count=measures.by_class, finish=measures.mean_f1)
    ]
    log_loss: Annotated[
        float,
        Score(
            "Log loss", ratio, lower_is_better=True, task="classify", count=measures.log_losses, of_probabilities=True
        ),
    ]
    average_precision: Annotated[
        float,
        Score(
            "Average precision",
            ratio,
            task="classify",
            count=measures.average_precisions,
            of_probabilities=True,
            ranks=True,
        ),
    ]
    roc_auc: Annotated[
        float, Score("ROC AUC", ratio, task="classify", count=measures.roc_areas, of_probabilities=True, ranks=True)
    ]
    rmse: Annotated[
        float,
        Score(
            "RMSE",
            amount,
            lower_is_better=True,
            task="regress",
            count=measures.squared_errors,
            finish=measures.root_mean,
        ),
    ]
    mae: Annotated[float, Score("MAE", amount, lower_is_better=True, task="regress", count=measures.absolute_errors)]

    r2: Annotated[float, Figure("R²", ratio)]
    top_decile_recall: Annotated[float, Figure("Recall in the top tenth", share)]
    calibration_error: Annotated[float, Figure("Calibration error", share, lower_is_better=True)]
    expected_cost: Annotated[float, Figure("Cost per row", amount, lower_is_better=True)]
    plain_vote_cost: Annotated[float, Figure("Cost of the plain vote", amount, lower_is_better=True)]
    coverage_asked: Annotated[float, Figure("Coverage asked for", share)]
    coverage: Annotated[float, Figure("Coverage", share)]
    interval_width: Annotated[float, Figure("Mean width of an interval", amount, lower_is_better=True)]
    set_size: Annotated[float, Figure("Labels in a set", ratio, lower_is_better=True)]
    review_rate: Annotated[float, Figure("Flagged for review", share, lower_is_better=True)]


FIGURES: dict[str, Figure] = {
    key: replace(hint.__metadata__[0], key=key) for key, hint in get_type_hints(Scores, include_extras=True).items()
}
"""By key, in the order in which they are shown."""

SCORES: dict[str, Score] = {each.name: each for each in FIGURES.values() if isinstance(each, Score)}
"""By the name that `--score` takes."""


def figure_named(name: str) -> Figure:
    """By its name or by its key. A model may name a score that only a later release has."""
    key = name.replace("-", "_")
    return FIGURES.get(key) or Figure(name, amount, key=key)


def scores_for(task: Task) -> list[Score]:
    return [score for score in SCORES.values() if score.task == task]


def as_scores(values: Mapping[str, float]) -> Scores:
    """From values by key."""
    return cast(Scores, dict(values))
