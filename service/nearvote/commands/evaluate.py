"""`nearvote evaluate`: scores, calibration and drift on freshly labelled rows, beside the figures from training."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from nearvote.commands.batches import Batch, answer_batches, batches_of
from nearvote.evaluation.scorer import Scorer
from nearvote.model.features.drift import BINS, FEWEST_ROWS
from nearvote.model.features.schema import quoted
from nearvote.options import EvaluateOptions
from nearvote.store.version import read_version
from nearvote.tables import Source
from nearvote.training.data.dataset import dataset_from
from nearvote.training.runner import Progress, runner_for, silently
from nearvote_client.errors import InvalidInputError


def evaluate_table(source: Source, options: EvaluateOptions, progress: Progress = silently) -> dict[str, Any]:
    manifest, model, profile = read_version(options.model, options.version)
    schema, scores = model.encoder.schema, manifest.provenance.scores
    scorer = Scorer(model, scores["prior"], scores["positive"])
    histogram, rows_read = np.zeros((len(schema.features), BINS), np.int64), Counter[str]()

    def labelled() -> Iterator[Batch]:
        for table in batches_of(source, schema, options):
            rows_read[table.name] += len(table)
            if len(data := dataset_from(table, schema, manifest.provenance.target, manifest.task)):
                yield Batch(table, data.rows, data)

    with runner_for(options.scheduler) as runner:
        for (_, rows, data), prediction in answer_batches(runner, model, labelled()):
            assert data is not None
            scorer.add(data, prediction)
            histogram += profile.histogram(schema.read(rows).values)
            progress(f"Scored {scorer.rows:,} rows", 0, 1)
    notes = []
    if unlabelled := rows_read.total() - scorer.rows:
        notes.append(f"{unlabelled:,} rows have no target, and are left out.")
    if scorer.rows < FEWEST_ROWS:
        notes.append(f"With fewer than {FEWEST_ROWS} rows, chance alone can look like drift.")
    figures = scorer.figures(next(iter(rows_read)), notes)
    drift = dict(zip(schema.names, profile.drift(histogram).tolist(), strict=True))
    return {
        "version": model.version,
        "task": manifest.task,
        **figures,
        "intervals": scorer.intervals(figures),
        "drift": drift,
        "training": scores["test"],
        "scores_inherited_from": manifest.provenance.parent,
        "notes": notes,
        "failures": list(_failures(figures, drift, options)),
    }


def _failures(figures: dict[str, Any], drift: dict[str, float], options: EvaluateOptions) -> Iterator[str]:
    """The thresholds that were passed."""
    for option in ("min_accuracy", "max_rmse", "max_calibration_error"):
        (side, _, name), flag = option.partition("_"), "--" + option.replace("_", "-")
        if (limit := getattr(options, option)) is None:
            continue
        if name not in figures:
            raise InvalidInputError(f"{flag} does not apply to this model's task")
        if figures[name] < limit if side == "min" else figures[name] > limit:
            yield f"{name} is {figures[name]:.4g}, past {flag} {limit:g}."
    for feature, index in drift.items():
        if options.max_drift is not None and index > options.max_drift:
            yield f"The drift of {quoted(feature)} is {index:.3g}, past --max-drift {options.max_drift:g}."
