"""`nearvote evaluate`: scores, calibration and drift on freshly labelled rows, beside the figures from training."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nearvote.commands.batches import Batch, answer_batches, batches_of
from nearvote.commands.provenance import saved_scores
from nearvote.evaluation.scorer import Scorer
from nearvote.evaluation.scores import FIGURES
from nearvote.model.features.drift import BINS, FEWEST_ROWS
from nearvote.options import EvaluateOptions
from nearvote.results import EvaluateResult, Scorecard
from nearvote.store.version import read_version
from nearvote.tables import Source
from nearvote.training.data.gaps import GapCount
from nearvote.training.data.targets import Target, dataset_from
from nearvote.training.runner import Progress, runner_for, silently
from nearvote_client.errors import InvalidInputError, quoted


def evaluate_table(source: Source, options: EvaluateOptions, progress: Progress = silently) -> EvaluateResult:
    manifest, model, profile = read_version(Path(options.model), options.version)
    schema, scores = model.encoder.schema, saved_scores(manifest)
    scorer = Scorer(model, scores["prior"], scores["positive"])
    histogram, rows_read = np.zeros((len(schema.features), BINS), np.int64), Counter[str]()

    gaps, notes = GapCount(), list[str]()

    def labelled() -> Iterator[Batch]:
        for table in batches_of(source, schema, options):
            rows_read[table.name] += len(table)
            notes[:] = table.notes
            if len(data := dataset_from(table, schema, Target.of_version(manifest))):
                yield Batch(table, data.rows, data.with_classes(model.classes))

    with runner_for(options.scheduler) as runner:
        for (_, rows, data, _), prediction in answer_batches(runner, model, labelled()):
            assert data is not None
            scorer.add(data.classes, data.targets, prediction)
            gaps.add(len(data), prediction.missing)
            histogram += profile.histogram(schema.read(rows).values)
            progress(f"Scored {scorer.rows:,} rows", 0, 1)
    [source_name] = rows_read
    gaps.check(source_name)
    notes += gaps.notes(source_name)
    if unlabelled := rows_read.total() - scorer.rows:
        notes.append(f"{unlabelled:,} rows have no target, and are left out.")
    if scorer.rows < FEWEST_ROWS:
        notes.append(f"With fewer than {FEWEST_ROWS} rows, chance alone can look like drift.")
    card = scorer.scorecard(source_name)
    drift = dict(zip(schema.names, profile.drift(histogram).tolist(), strict=True))
    return {
        "version": model.version,
        "task": manifest.task,
        **card,
        "drift": drift,
        "training": scores["test"],
        "scores_inherited_from": manifest.provenance.parent,
        "notes": [*notes, *scorer.notes()],
        "failures": list(_failures(card, drift, options)),
    }


def _failures(card: Scorecard, drift: dict[str, float], options: EvaluateOptions) -> Iterator[str]:
    """A sentence for each threshold that was passed."""
    thresholds = [
        ("--min-accuracy", FIGURES["accuracy"], options.min_accuracy),
        ("--max-rmse", FIGURES["rmse"], options.max_rmse),
        ("--max-calibration-error", FIGURES["calibration_error"], options.max_calibration_error),
    ]
    for flag, figure, limit in thresholds:
        if limit is None:
            continue
        if (value := figure.value_in(card)) is None:
            raise InvalidInputError(f"{flag} does not apply to this model's task")
        if value > limit if figure.lower_is_better else value < limit:
            yield f"{figure.key} is {value:.4g}, past {flag} {limit:g}."
    for feature, index in drift.items():
        if options.max_drift is not None and index > options.max_drift:
            yield f"The drift of {quoted(feature)} is {index:.3g}, past --max-drift {options.max_drift:g}."
