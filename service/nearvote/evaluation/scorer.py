"""A model's scores on labelled rows that it has not seen, beside a baseline. Rows may come in any number of batches."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from nearvote.evaluation.scores import CLASS_SCORES, VALUE_SCORES, Score
from nearvote.model.arrays import Floats
from nearvote.model.features.schema import quoted
from nearvote.model.model import Model
from nearvote.model.predictors.vote import Estimate
from nearvote.training.data.dataset import Dataset
from nearvote.training.selection.cross_validation import confusion_of, shown_classes
from nearvote_client.errors import InvalidInputError
from nearvote_client.results import Prediction

_SAMPLE_CELLS = 2_000_000
_RESAMPLES, _RESAMPLE_ROWS = 100, 2000
_Z = 1.96


def prior_of(data: Dataset) -> list[float]:
    """What the baseline knows: the share of each class, or the mean."""
    return (data.class_counts() / len(data)).tolist() if data.classes else [float(data.targets.mean())]


def baseline(prior: Sequence[float], classify: bool, rows: int) -> Estimate:
    """The majority class, or the mean, for every row."""
    if classify:
        return Estimate.of_classes(np.full(rows, np.argmax(prior), np.int32), np.tile(prior, (rows, 1)))
    return Estimate.of_values(np.full(rows, prior[0]), np.zeros(rows))


def estimate_of(prediction: Prediction) -> Estimate:
    return Estimate(prediction.winners, prediction.probabilities, prediction.values, prediction.spread)


def key_of(score: Score) -> str:
    return score.name.replace("-", "_")


class Scorer:
    """Scores of the answers count every row. Scores of the probabilities use a bounded, uniform sample."""

    def __init__(self, model: Model, prior: Sequence[float], positive: int) -> None:
        self.classes, self.prior, self.positive, self._costs = model.classes, prior, positive, model.decision.costs
        self.rows = 0
        self.unseen_labels: Counter[str] = Counter()
        scores = CLASS_SCORES if self.classes else VALUE_SCORES
        self._of_answers = [score for score in scores if not score.of_probabilities]
        self._of_probabilities = [score for score in scores if score.of_probabilities][
            : 3 if len(self.classes) == 2 else 1
        ]
        self._shown = shown_classes(np.array(prior))
        self._totals: dict[str, Any] = {}
        self._chance = np.random.default_rng(0)
        self._sample: tuple[Floats, Any, Estimate] = (
            np.empty(0),
            np.empty(0, np.int32),
            baseline(prior, bool(self.classes), 0),
        )

    def add(self, data: Dataset, prediction: Prediction) -> None:
        data, estimate, count = data.with_classes(self.classes), estimate_of(prediction), len(self.classes)
        plain, targets = baseline(self.prior, bool(count), len(data)), data.targets
        known = targets < count if count else np.ones(len(data), np.bool_)
        sums: dict[str, Any] = {"review": prediction.needs_review.sum()}
        if count:
            self.unseen_labels.update(
                dict(zip(data.classes[count:], data.class_counts()[count:].tolist(), strict=True))
            )
            answers, targets = np.stack([estimate.winners, plain.winners]), np.minimum(targets, count)
            sums["confusion"] = confusion_of(targets[known], answers[:1, known], self._shown)[0]
            if self._costs.size:
                sums["cost"] = self._costs[targets[known], estimate.winners[known]].sum()
        else:
            answers, sums["offset"] = np.stack([estimate.values, plain.values]), (targets - plain.values).sum()
        # Labels that the model lacks share one more class, and count as mistakes.
        sums |= {score.name: score.count(targets, answers, count + 1) for score in self._of_answers}
        self._totals = {name: self._totals.get(name, 0) + value for name, value in sums.items()}
        self.rows += len(data)
        self._keep_sample(targets[known], estimate.take(known))

    @property
    def sample(self) -> tuple[Any, Estimate]:
        """Targets, and the answers to them."""
        return self._sample[1:]

    def figures(self, source: str, notes: list[str]) -> dict[str, Any]:
        self._check_labels(source, notes)
        targets, estimate = self.sample
        plain = baseline(self.prior, bool(self.classes), len(targets))
        pairs = {key_of(score): score.finish(self._totals[score.name]).tolist() for score in self._of_answers}
        for score in self._of_probabilities:
            pairs[key_of(score)] = [score.of(targets, each, self.positive) for each in (estimate, plain)]
        if not self.classes:
            variance = pairs["rmse"][1] ** 2 - (self._totals["offset"] / self.rows).item() ** 2
            pairs["r2"] = [
                1 - rmse**2 / variance if variance > 1e-12 * pairs["rmse"][1] ** 2 else np.nan for rmse in pairs["rmse"]
            ]
        pairs = {name: pair for name, pair in pairs.items() if np.isfinite(pair).all()}
        figures = {"rows": self.rows, **{name: pair[0] for name, pair in pairs.items()}}
        figures["baseline"] = {name: pair[1] for name, pair in pairs.items()}
        figures["review_rate"] = float(self._totals["review"] / self.rows)
        return figures | (self._class_figures() if self.classes else {})

    def intervals(self, figures: dict[str, Any]) -> dict[str, list[float]]:
        """At 95%."""
        scores = (score for score in self._of_answers + self._of_probabilities if key_of(score) in figures)
        intervals = {key_of(score): self._interval(score, figures[key_of(score)]) for score in scores}
        if "r2" in figures and figures["rmse"]:
            unexplained = (1 - figures["r2"]) / figures["rmse"] ** 2
            intervals["r2"] = [1 - unexplained * rmse**2 for rmse in reversed(intervals["rmse"])]
        return intervals

    def _interval(self, score: Score, value: float) -> list[float]:
        """A bootstrap's, scaled from resamples of bounded size. Wilson's for accuracy, and where they all agree."""
        if score.name == "accuracy":
            return wilson_interval(value, self.rows)
        targets, estimate = self.sample
        size, rows = min(len(targets), _RESAMPLE_ROWS), len(targets) if score.of_probabilities else self.rows
        resamples = np.random.default_rng(0).integers(len(targets), size=(_RESAMPLES, size))
        scores = [score.of(targets[each], estimate.take(each), self.positive) for each in resamples]
        half = _Z * float(np.nanstd(scores)) * (size / rows) ** 0.5
        if score.lower_is_better:
            return [max(value - half, 0), value + half]
        return [max(value - half, 0), min(value + half, 1)] if half > 1e-9 else wilson_interval(value, rows)

    def _keep_sample(self, targets: Any, estimate: Estimate) -> None:
        lots = np.concatenate([self._sample[0], self._chance.random(len(targets))])
        kept = np.sort(np.argsort(lots)[: _SAMPLE_CELLS // max(len(self.classes), 2)])
        joined = Estimate.joined([self._sample[2], estimate])
        self._sample = lots[kept], np.concatenate([self._sample[1], targets])[kept], joined.take(kept)

    def _check_labels(self, source: str, notes: list[str]) -> None:
        if not self.rows:
            raise InvalidInputError(f"{source} has no row with a target")
        listed = ", ".join(f"{quoted(label)} ({count:,})" for label, count in self.unseen_labels.most_common(10))
        if self.unseen_labels.total() == self.rows:
            ours = ", ".join(map(quoted, self.classes[:10]))
            raise InvalidInputError(f"{source} shares no label with training: it has {listed}, and training has {ours}")
        if listed:
            notes.append(f"Labels that training never saw count as mistakes: {listed}.")

    def _class_figures(self) -> dict[str, Any]:
        hits, _, actual = self._totals["macro-f1"][0]
        targets, estimate = self.sample
        bins = calibration_bins(targets, estimate, self.positive)
        figures: dict[str, Any] = {
            "recall": {
                label: float(hits[code] / actual[code]) for code, label in enumerate(self.classes) if actual[code]
            },
            "confusion": {
                "labels": shown_labels(self.classes, self._shown),
                "counts": self._totals["confusion"].tolist(),
            },
            "calibration": bins,
            "calibration_error": sum(abs(b["stated"] - b["observed"]) * b["rows"] for b in bins) / len(targets),
        }
        if "cost" in self._totals:
            figures["expected_cost"] = float(self._totals["cost"] / self._totals["confusion"].sum())
        if len(self.classes) == 2 and (targets == self.positive).any():
            found = _top_decile_recall(targets == self.positive, estimate.probabilities[:, self.positive])
            figures |= {"positive": self.classes[self.positive], "top_decile_recall": found}
        return figures


def shown_labels(classes: Sequence[str], shown: Any) -> list[str]:
    members = [np.flatnonzero(shown == row) for row in range(shown.max() + 1)]
    return [classes[codes[0]] if len(codes) == 1 else f"({len(codes):,} others)" for codes in members]


def wilson_interval(share: float, rows: int) -> list[float]:
    middle, half = share + _Z**2 / (2 * rows), _Z * np.sqrt(share * (1 - share) / rows + (_Z / (2 * rows)) ** 2)
    return [float(np.clip(edge / (1 + _Z**2 / rows), 0, 1)) for edge in (middle - half, middle + half)]


def calibration_bins(targets: Any, estimate: Estimate, positive: int) -> list[dict[str, Any]]:
    """Stated against observed probability, in tenths: of the positive class if there are two, else of the answer."""
    about = np.full(len(targets), positive) if estimate.probabilities.shape[1] == 2 else estimate.winners
    stated, happened = estimate.probabilities[np.arange(len(targets)), about], targets == about
    tenths = np.minimum((stated * 10).astype(int), 9)
    return [
        {"stated": float(stated[rows].mean()), "observed": float(happened[rows].mean()), "rows": int(rows.sum())}
        for rows in (tenths == tenth for tenth in np.unique(tenths))
    ]


def _top_decile_recall(is_positive: Any, scores: Floats) -> float:
    """Rows tied at the cut count in proportion, since vote shares tie often."""
    top = len(scores) / 10
    cut = np.sort(scores)[-int(np.ceil(top))]
    above, tied = scores > cut, scores == cut
    return float((is_positive[above].sum() + (top - above.sum()) * is_positive[tied].mean()) / is_positive.sum())
