"""A model's scores on labelled rows that it has not seen, beside a baseline. Rows may come in any number of batches."""

from collections import Counter
from collections.abc import Container, Sequence
from typing import Any, cast

import numpy as np

from nearvote.evaluation.confusion import SHOWN_CLASSES, confusion_of, matrix_labels, shown_classes
from nearvote.evaluation.coverage import Checks
from nearvote.evaluation.cuts import at_thresholds, at_top_shares, found_in_top
from nearvote.evaluation.intervals import interval_of, wilson_interval
from nearvote.evaluation.measures import Array, by_class
from nearvote.evaluation.scores import SCORES, Score, as_scores, scores_for
from nearvote.model.arrays import Floats, Ints
from nearvote.model.estimate import Estimate
from nearvote.model.model import Model
from nearvote.results import CalibrationBin, Confusion, Scorecard
from nearvote_client.errors import InvalidInputError, quoted

_NAMED_UNSEEN_LABELS = 5
_SAMPLE_CELLS = 2_000_000


def baseline(prior: Sequence[float], classify: bool, rows: int) -> Estimate:
    """The commonest class, or the mean, for every row. `prior` holds the share of each class, or the mean."""
    if classify:
        return Estimate.of_classes(np.full(rows, np.argmax(prior), np.int32), np.tile(prior, (rows, 1)))
    return Estimate.of_values(np.full(rows, prior[0]), np.zeros(rows))


class Scorer:
    """Scores of the answers count every row. Scores of the probabilities use a bounded, uniform sample."""

    def __init__(self, model: Model, prior: Sequence[float], positive: int, asked: Container[str] = ()) -> None:
        """Scores of ranking apply to two classes. With more, they are measured only if `asked` names them."""
        self.rows = 0
        self.sample: tuple[Array, Estimate] = np.empty(0, np.int32), baseline(prior, bool(model.classes), 0)
        """Some targets, and the answers to them."""
        self.sample_places: Ints = np.empty(0, np.int64)
        self._classes, self._costs = model.classes, model.decision.costs
        self._prior, self._positive, self._conformal = prior, positive, model.decision.rules.conformal
        fitting = scores_for("classify" if model.classes else "regress")
        self._scores = [score for score in fitting if not score.ranks or len(model.classes) == 2 or score.name in asked]
        self._shown = shown_classes(np.array(prior))
        self._unseen_labels = Counter[str]()
        self._taken_for = Counter[tuple[str, int]]()
        """By unseen label and column of the confusion matrix."""
        self._totals: dict[str, Any] = {}
        self._chance = np.random.default_rng(0)
        self._lots: Floats = np.empty(0)

    def add(self, classes: Sequence[str], targets: Array, estimate: Estimate, checks: Checks, places: Ints) -> None:
        """`targets` are values, or places in `classes`, which begin with the model's. `places` number the rows."""
        class_count = len(self._classes)
        plain = baseline(self._prior, bool(class_count), len(targets))
        sums: dict[str, Any] = {
            "review": checks.flagged.sum(),
            "covered": checks.covered.sum(),
            "size": checks.size.sum(),
        }
        if class_count:
            known, answers = targets < class_count, np.stack([estimate.winners, plain.winners])
            unseen = [classes[code] for code in targets[~known].tolist()]
            self._unseen_labels.update(unseen)
            self._taken_for.update(zip(unseen, self._shown[estimate.winners[~known]].tolist(), strict=True))
            # Labels that the model lacks share one more class, and count as mistakes.
            targets = np.minimum(targets, class_count)
            sums["by class"] = by_class(targets, answers[:1], class_count + 1)[0]
            sums["confusion"] = confusion_of(targets[known], answers[:1, known], self._shown)[0]
            if self._costs.size:
                sums["cost"] = self._costs[targets[known], estimate.winners[known]].sum()
        else:
            known, answers = np.ones(len(targets), np.bool_), np.stack([estimate.values, plain.values])
            sums["offset"] = (targets - plain.values).sum()
        for score in self._scores:
            if not score.of_probabilities:
                sums[score.key] = score.count(targets, answers, class_count + 1)
        self._totals = {name: self._totals.get(name, 0) + value for name, value in sums.items()}
        self.rows += len(targets)
        self._keep_sample(targets[known], estimate.take(known), places[known])

    def notes(self) -> list[str]:
        if not self._unseen_labels:
            return []
        return [f"Labels that training never saw count as mistakes: {self._listed_unseen_labels()}."]

    def scorecard(self, source: str, *, intervals: bool = True) -> Scorecard:
        """`source` names the rows in an error."""
        self._check_labels(source)
        pairs = {score.key: self._ours_and_baseline(score) for score in self._scores}
        if not self._classes:
            pairs["r2"] = self._r2(pairs["rmse"])
        pairs = {key: pair for key, pair in pairs.items() if np.isfinite(pair).all()}
        card = cast(Scorecard, {"rows": self.rows} | {key: pair[0] for key, pair in pairs.items()})
        card["baseline"] = as_scores({key: pair[1] for key, pair in pairs.items()})
        card["review_rate"] = float(self._totals["review"] / self.rows)
        if self._conformal:
            card["coverage_asked"] = self._conformal.coverage
            card["coverage"] = float(self._totals["covered"] / self.rows)
            card["set_size" if self._classes else "interval_width"] = float(self._totals["size"] / self.rows)
        if self._classes:
            self._add_class_figures(card)
        if intervals:
            card["intervals"] = self._intervals(card)
        return card

    def _ours_and_baseline(self, score: Score) -> list[float]:
        if not score.of_probabilities:
            return score.finish(self._totals[score.key]).tolist()
        targets, estimate = self.sample
        plain = baseline(self._prior, True, len(targets))
        return [score.of(targets, each, self._positive) for each in (estimate, plain)]

    def _r2(self, rmses: list[float]) -> list[float]:
        baseline_square = rmses[1] ** 2
        variance = baseline_square - float(self._totals["offset"] / self.rows) ** 2
        return [1 - rmse**2 / variance if variance > 1e-12 * baseline_square else np.nan for rmse in rmses]

    def _intervals(self, card: Scorecard) -> dict[str, list[float]]:
        intervals = {}
        for score in SCORES.values():
            if (value := score.value_in(card)) is not None:
                rows = len(self.sample[0]) if score.of_probabilities else self.rows
                intervals[score.key] = interval_of(score, value, rows, self.sample, self._positive)
        if "coverage" in card:
            intervals["coverage"] = wilson_interval(card["coverage"], self.rows)
        if "r2" in card and card["rmse"]:
            unexplained = (1 - card["r2"]) / card["rmse"] ** 2
            intervals["r2"] = [1 - unexplained * rmse**2 for rmse in reversed(intervals["rmse"])]
        return intervals

    def _add_class_figures(self, card: Scorecard) -> None:
        (hits, _, actual), confusion = self._totals["by class"], self._totals["confusion"]
        targets, estimate = self.sample
        unseen = dict(self._unseen_labels.most_common(1000))
        present = [(label, code) for code, label in enumerate(self._classes) if actual[code]]
        card["class_rows"] = {label: int(actual[code]) for label, code in present} | unseen
        recall = {label: float(hits[code] / actual[code]) for label, code in present}
        card["recall"] = recall | dict.fromkeys(unseen, 0.0)
        card["confusion"] = self._with_unseen_labels(confusion)
        card["calibration"] = bins = _calibration_bins(targets, estimate, self._positive)
        gaps = sum(abs(each["stated"] - each["observed"]) * each["rows"] for each in bins)
        card["calibration_error"] = gaps / len(targets)
        if "cost" in self._totals:
            card["expected_cost"] = float(self._totals["cost"] / confusion.sum())
            always = float((actual[:-1] @ self._costs).min() / confusion.sum())
            if len(self._classes) <= SHOWN_CLASSES:
                card["costs"] = {"labels": list(self._classes), "matrix": self._costs.tolist(), "baseline": always}
        if len(self._classes) == 2 and (is_positive := targets == self._positive).any():
            scores, order = estimate.probabilities[:, self._positive], [1 - self._positive, self._positive]
            costs = self._costs[np.ix_(order, order)] if self._costs.size else 1 - np.eye(2)
            card["positive"] = self._classes[self._positive]
            card["top_decile_recall"] = found_in_top(is_positive, scores, len(scores) / 10) / int(is_positive.sum())
            card["thresholds"] = at_thresholds(is_positive, scores, costs)
            card["top_shares"] = at_top_shares(is_positive, scores, costs)

    def _with_unseen_labels(self, confusion: Ints) -> Confusion:
        """A label that training never saw gets a row, and a column that stays empty."""
        labels, named = matrix_labels(self._classes, self._shown), self._unseen_labels.most_common(_NAMED_UNSEEN_LABELS)
        rows = {label: len(labels) + place for place, (label, _) in enumerate(named)}
        labels += rows
        if others := len(self._unseen_labels) - len(rows):
            labels.append(f"({others:,} more new)")
        counts = np.pad(confusion, (0, len(labels) - len(confusion)))
        for (label, column), count in self._taken_for.items():
            counts[rows.get(label, -1), column] += count
        return {"labels": labels, "counts": counts.tolist()}

    def _keep_sample(self, targets: Array, estimate: Estimate, places: Ints) -> None:
        """Each row draws a lot, and those with the lowest stay."""
        lots = np.concatenate([self._lots, self._chance.random(len(targets))])
        kept = np.sort(np.argsort(lots)[: _SAMPLE_CELLS // max(len(self._classes), 2)])
        self._lots, self.sample_places = lots[kept], np.concatenate([self.sample_places, places])[kept]
        self.sample = (
            np.concatenate([self.sample[0], targets])[kept],
            Estimate.joined([self.sample[1], estimate]).take(kept),
        )

    def _check_labels(self, source: str) -> None:
        if not self.rows:
            raise InvalidInputError(f"{source} has no row with a target")
        if self._unseen_labels.total() == self.rows:
            theirs, ours = self._listed_unseen_labels(), ", ".join(map(quoted, self._classes[:10]))
            raise InvalidInputError(
                f"{source} shares no label with training: it has {theirs}, and training has {ours}; "
                "spell its labels as training does"
            )

    def _listed_unseen_labels(self) -> str:
        return ", ".join(f"{quoted(label)} ({count:,})" for label, count in self._unseen_labels.most_common(10))


def _calibration_bins(targets: Array, estimate: Estimate, positive: int) -> list[CalibrationBin]:
    """Stated against observed probability, in tenths: of the positive class if there are two, else of the answer."""
    about = np.full(len(targets), positive) if estimate.probabilities.shape[1] == 2 else estimate.winners
    stated, happened = estimate.probabilities[np.arange(len(targets)), about], targets == about
    tenths = np.minimum((stated * 10).astype(int), 9)
    return [
        {"stated": float(stated[rows].mean()), "observed": float(happened[rows].mean()), "rows": int(rows.sum())}
        for rows in (tenths == tenth for tenth in np.unique(tenths))
    ]
