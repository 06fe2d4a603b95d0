"""The table of `--compare`: every candidate beside the others and beside the baseline."""

import time
from collections.abc import Iterable

import numpy as np

from nearvote.evaluation.measures import standard_error
from nearvote.evaluation.scorer import baseline
from nearvote.model.arrays import Digests, Floats
from nearvote.model.model import Model
from nearvote.results import ComparedModel, Scorecard
from nearvote.training.data.columns import rows_from
from nearvote.training.data.inputs import Inputs
from nearvote.training.data.splits import Split
from nearvote.training.data.training_set import TrainingSet
from nearvote.training.holdout import HoldOut
from nearvote.training.selection.candidate import Candidate
from nearvote_client.rows import Rows

_TIMED_ROWS = 15


def compare(inputs: Inputs, fitted: Iterable[tuple[Candidate, Model]], keys: Digests | None) -> list[ComparedModel]:
    """The best cross-validated score comes first. The test scores are only shown, and choose nothing."""
    training, test, score, lines = inputs.training, inputs.test, inputs.training.score, []
    card: Scorecard = {"rows": 0, "baseline": {}}
    timed = rows_to_time(inputs)
    for candidate, model in fitted:
        if len(test):
            card = HoldOut.of(model, training, test, keys).scoring.scorecard("the test table", intervals=False)
        line = _line(candidate.algorithm, candidate.fold_scores, score.value_in(card))
        line["latency_us"], line["size_bytes"] = latency_us(model, timed), size_bytes(model)
        line["settings"], line["calibration_error"] = candidate.settings, card.get("calibration_error")
        lines.append(line)
    baseline_scores = np.array([_baseline_score(training, fold) for fold in training.folds])
    lines.append(_line("baseline", baseline_scores, score.value_in(card["baseline"])))
    return sorted(lines, key=lambda line: line["cv"], reverse=not score.lower_is_better)


def rows_to_time(inputs: Inputs) -> Rows:
    """As a caller would send them. In a `Dataset`, the slow work on cells is already done."""
    data = inputs.training.data
    places = np.linspace(0, len(data) - 1, _TIMED_ROWS).astype(int)
    if data.schema.is_slow:
        return rows_from(inputs.table.take(data.numbers[places]), data.schema)
    return data.rows.take(places)


def latency_us(model: Model, timed: Rows) -> float:
    """The median time to answer one row in process."""
    seconds = []
    for row in range(len(timed.values)):
        rows, started = timed.take(slice(row, row + 1)), time.perf_counter()
        model.predict_rows(rows, flag_missing=True, clip=True)
        seconds.append(time.perf_counter() - started)
    return float(np.median(seconds)) * 1e6


def size_bytes(model: Model) -> int:
    arrays = (model.search.points.vectors, *model.to_arrays().values())
    return sum(array.nbytes for array in arrays) + sum(map(len, model.shared_files().values()))


def _line(name: str, scores: Floats, test: float | None) -> ComparedModel:
    return {"model": name, "cv": float(scores.mean()), "standard_error": float(standard_error(scores)), "test": test}


def _baseline_score(training: TrainingSet, fold: Split) -> float:
    guess = baseline(training.data.take(fold.train).prior(), bool(training.data.classes), len(fold.test))
    return training.score.of(training.data.targets[fold.test], guess, training.positive)
