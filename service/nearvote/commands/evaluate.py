"""`nearvote evaluate`: scores, calibration and drift on freshly labelled rows, beside the figures from training."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nearvote.commands.batches import Batch, answer_batches, batches_of
from nearvote.commands.provenance import saved_scores, scores_origin
from nearvote.evaluation.overlap import Unaided
from nearvote.evaluation.scorer import Scorer
from nearvote.evaluation.scores import FIGURES, Figure
from nearvote.evaluation.scoring import FairScoring
from nearvote.model.features.drift import BINS, FEWEST_ROWS
from nearvote.options import EvaluateOptions, named_number
from nearvote.results import EvaluateResult, Scorecard
from nearvote.store.directory import find_version
from nearvote.store.version import read_version, with_seen
from nearvote.tables import Source
from nearvote.training.data.columns import keys_of
from nearvote.training.data.gaps import GapCount
from nearvote.training.data.targets import Target, dataset_from
from nearvote.training.runner import Progress, runner_for, silently
from nearvote_client.errors import InvalidInputError, quoted
from nearvote_client.results import concatenate


class Gate(NamedTuple):
    """The worst value that a score may have."""

    figure: Figure
    limit: float
    option: str


def evaluate_table(source: Source, options: EvaluateOptions, progress: Progress = silently) -> EvaluateResult:
    directory, gates = Path(options.model), list(_gates(options))
    manifest, _, profile = version = read_version(directory, options.version)
    model, scores = with_seen(version), saved_scores(manifest)
    schema, identifiers = model.encoder.schema, model.seen.belonging.identifiers if model.seen else ()
    asked = [scores["cv"]["name"], *(gate.figure.name for gate in gates)]
    scoring = FairScoring(lambda: Scorer(model, scores["prior"], scores["positive"], asked))
    histogram, rows_read = np.zeros((len(schema.features), BINS), np.int64), Counter[str]()
    gaps, notes, labelled_rows = GapCount(), list[str](), 0

    def labelled() -> Iterator[Batch]:
        for table in batches_of(source, schema, options, len(model.classes)):
            rows_read[table.name] += len(table)
            notes[:] = table.notes
            if len(data := dataset_from(table, schema, Target.of_version(manifest))):
                keys = keys_of(table, schema, identifiers)[data.numbers - table.first_row]
                yield Batch(table, data.rows, data.with_classes(model.classes), keys=keys)

    with runner_for(options.scheduler) as runner:
        for batch, answers in answer_batches(runner, model, labelled()):
            assert batch.data is not None
            prediction = concatenate(answers.parts)
            scoring.add(batch.data.classes, batch.data.targets, Unaided(prediction, answers.overlap))
            gaps.add(len(batch.data), prediction.missing)
            histogram += sum(map(profile.histogram, answers.drift_values))
            labelled_rows += len(batch.data)
            progress(f"Scored {labelled_rows:,} rows", 0, 1)

    [name] = rows_read
    gaps.check(name)
    if unlabelled := rows_read.total() - labelled_rows:
        notes.append(f"{unlabelled:,} rows have no target, and are left out.")
    if labelled_rows < FEWEST_ROWS:
        notes.append(f"With fewer than {FEWEST_ROWS} rows, chance alone can look like drift.")
    card = scoring.scorecard(name)
    drift = dict(zip(schema.names, profile.drift(histogram).tolist(), strict=True))
    return {
        "version": model.version,
        "task": manifest.task,
        **card,
        "drift": drift,
        "training": scores["test"],
        "scores_inherited_from": scores_origin(find_version(directory, model.version), manifest),
        "notes": [*notes, *gaps.notes(name), *scoring.notes(name)],
        "failures": list(_failures(card, gates, drift, options.max_drift)),
    }


def _gates(options: EvaluateOptions) -> Iterator[Gate]:
    for key, option, limit in (
        ("accuracy", "--min-accuracy", options.min_accuracy),
        ("rmse", "--max-rmse", options.max_rmse),
        ("calibration_error", "--max-calibration-error", options.max_calibration_error),
    ):
        if limit is not None:
            yield Gate(FIGURES[key], limit, option)
    for entry in options.min_score:
        name, limit = named_number(entry)
        figure = FIGURES.get(name.strip().replace("-", "_"))
        if figure is None or math.isnan(limit):
            names = ", ".join(each.name for each in FIGURES.values())
            raise InvalidInputError(f"--min-score takes NAME=VALUE, got {quoted(entry)}; the names are {names}")
        yield Gate(figure, limit, f"--min-score {figure.name}")


def _failures(card: Scorecard, gates: list[Gate], drift: dict[str, float], max_drift: float | None) -> Iterator[str]:
    """A sentence for each threshold that was passed."""
    for figure, limit, option in gates:
        if (value := figure.value_in(card)) is None:
            raise InvalidInputError(f"{option} does not apply to this model's task, or to these rows")
        if value > limit if figure.lower_is_better else value < limit:
            yield f"{figure.key} is {value:.4g}, past {option} {limit:g}."
    for feature, index in drift.items():
        if max_drift is not None and index > max_drift:
            yield f"The drift of {quoted(feature)} is {index:.3g}, past --max-drift {max_drift:g}."
