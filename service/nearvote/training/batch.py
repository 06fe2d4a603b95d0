"""`predict` and `evaluate`: a table of any size goes through a model, batch by batch."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from nearvote.model.drift import BINS
from nearvote.model.features import Feature, Schema, quoted
from nearvote.model.model import Model
from nearvote.options import EvaluateOptions, PredictOptions, ReadOptions
from nearvote.store.version import read_version
from nearvote.training.assessment import Assessment
from nearvote.training.dataset import Dataset, column_for, dataset_from, naming_lines, rows_from
from nearvote.training.runner import Progress, Runner, runner_for, silently
from nearvote.training.tables import Source, Table, read_batches
from nearvote_client.errors import InvalidInputError
from nearvote_client.results import Prediction, concatenate
from nearvote_client.rows import Rows

_TASK_ROWS = 32_768


def predict_table(source: Source, options: PredictOptions) -> Iterator[pl.DataFrame]:
    """The answers, in input order."""
    if options.model is None:
        yield from _predict_remotely(source, options)
        return
    manifest, model, _ = read_version(options.model, options.version)
    schema = model.encoder.schema
    with runner_for(options.scheduler) as runner:
        batches = ((table, None, rows_from(table, schema)) for table in _batches(source, schema, options))
        for table, _, prediction in _answered(runner, model, batches):
            yield _frame(table, schema, manifest.provenance.id_column, prediction)


def _predict_remotely(source: Source, options: PredictOptions) -> Iterator[pl.DataFrame]:
    """Fails rather than mix the answers of two versions."""
    from nearvote_client import Client, Tls

    files = (options.tls_ca, options.tls_cert, options.tls_key)
    with Client(
        options.server or "",
        model=options.name,
        tls=Tls(*files) if options.tls or any(files) else None,
        token_file=options.token_file,
        allow_cleartext_token=options.allow_cleartext_token,
    ) as client:
        info = client.get_model()
        features = tuple(Feature(f.name, f.kind, f.optional, f.date_format or None) for f in info.features)  # type: ignore[arg-type]
        schema = Schema(features, tuple(info.columns), info.decimal)  # type: ignore[arg-type]
        version = info.version if options.version in (None, info.version.partition("-")[0]) else options.version
        for table in _batches(source, schema, options):
            with naming_lines(table):
                prediction = client.predict(rows_from(table, schema), version=version or "")
            yield _frame(table, schema, info.id_column, prediction)


def evaluate_table(source: Source, options: EvaluateOptions, progress: Progress = silently) -> dict[str, Any]:
    """Scores, calibration and drift on labelled rows, beside the figures from training."""
    manifest, model, profile = read_version(options.model, options.version)
    schema, scores = model.encoder.schema, manifest.provenance.scores
    assessment = Assessment(model, scores["prior"], scores["positive"])
    counts, name, read = np.zeros((len(schema.features), BINS), np.int64), "the table", 0

    def labelled() -> Iterator[tuple[Table, Dataset, Rows]]:
        nonlocal name, read
        for table in _batches(source, schema, options):
            name, read = table.name, read + len(table)
            if len(data := dataset_from(table, schema, manifest.provenance.target, manifest.task)):
                yield table, data, data.rows

    with runner_for(options.scheduler) as runner:
        for _, data, prediction in _answered(runner, model, labelled()):
            assessment.add(data, prediction)
            counts += profile.histogram(schema.read(data.rows).values)
            progress(f"Scored {assessment.rows:,} rows", 0, 1)
    notes = [f"{read - assessment.rows:,} rows have no target, and are left out."] * (read > assessment.rows)
    figures = assessment.figures(name, notes)
    drift = dict(zip(schema.names, profile.drift(counts).tolist(), strict=True))
    return {
        "version": model.version,
        "task": manifest.task,
        **figures,
        "intervals": assessment.intervals(figures),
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


def _batches(source: Source, schema: Schema, options: ReadOptions) -> Iterator[Table]:
    for table in read_batches(source, options, expect=schema.columns, decimal=schema.decimal):
        if not len(table) and not table.first_row:
            raise InvalidInputError(f"{table.name} has no rows")
        if len(table):
            yield table


def _answered(
    runner: Runner, model: Model, batches: Iterator[tuple[Table, Any, Rows]]
) -> Iterator[tuple[Table, Any, Prediction]]:
    """Each batch with its answers. A batch may bring the dataset that its rows are from."""
    shared, waiting = runner.share(model), deque[tuple[Table, Any, int]]()

    def tasks() -> Iterator[Any]:
        for table, data, rows in batches:
            starts = range(0, len(rows.values), _TASK_ROWS)
            waiting.append((table, data, len(starts)))
            for start in starts:
                yield runner.submit(
                    partial(_answer, rows.take(slice(start, start + _TASK_ROWS)), start, runner.threads), shared
                )

    parts: list[Prediction] = []
    for part in runner.collect(tasks()):
        table, data, count = waiting[0]
        if isinstance(part, InvalidInputError):
            with naming_lines(table, data and data.numbers):
                raise part
        parts.append(part)
        if len(parts) == count:
            yield table, data, concatenate(parts)
            parts.clear()
            waiting.popleft()


def _answer(rows: Rows, first_row: int, threads: int | None, model: Model) -> Prediction | InvalidInputError:
    """A refusal is returned, not raised, so that the caller knows which batch it is about."""
    try:
        return model.predict_rows(rows, first_row=first_row, threads=threads)
    except InvalidInputError as error:
        return error


def _frame(table: Table, schema: Schema, id_column: str | None, prediction: Prediction) -> pl.DataFrame:
    columns: dict[str, Any]
    if prediction.classes:
        columns = {"prediction": pl.Series(prediction.classes).gather(prediction.winners)}
        columns |= {
            f"probability_{label}": prediction.probabilities[:, code] for code, label in enumerate(prediction.classes)
        }
    else:
        columns = {"prediction": prediction.values, "spread": prediction.spread}
    columns |= {"novelty": prediction.novelty, "needs_review": prediction.needs_review}
    if any(feature.kind == "category" for feature in schema.features):
        unseen = {row: " ".join(names) for row, names in prediction.unseen.items()}
        columns["unseen"] = pl.Series(list(map(unseen.get, range(len(table)))), dtype=pl.String)
    if id_column and (column := column_for(table, schema, id_column)):
        columns = {f"{id_column}_id" if id_column in columns else id_column: table.texts(column)} | columns
    return pl.DataFrame(columns)
