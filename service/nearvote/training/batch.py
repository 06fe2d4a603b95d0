"""`predict` and `evaluate`: a table of any size goes through a model, batch by batch."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from nearvote.model.drift import BINS
from nearvote.model.features import Feature, Schema
from nearvote.model.model import Model
from nearvote.options import ClusterOptions, ReadOptions
from nearvote.store.version import read_version
from nearvote.training.assessment import Assessment
from nearvote.training.dataset import Dataset, column_for, dataset_from, naming_lines, rows_from
from nearvote.training.runner import Progress, Runner, runner_for, silently
from nearvote.training.tables import Source, Table, read_batches
from nearvote_client.errors import InvalidInputError
from nearvote_client.results import Prediction, concatenate
from nearvote_client.rows import Rows

if TYPE_CHECKING:
    from nearvote_client.client import Client

_TASK_ROWS = 32_768


def predict_table(
    source: Source, directory: Path, version: str | None, options: ClusterOptions
) -> Iterator[pl.DataFrame]:
    """The answers, in input order."""
    manifest, model, _ = read_version(directory, version)
    schema = model.encoder.schema
    with runner_for(options.scheduler) as runner:
        batches = ((table, None, rows_from(table, schema)) for table in _batches(source, schema, options))
        for table, _, prediction in _answered(runner, model, batches):
            yield _frame(table, schema, manifest.provenance.id_column, prediction)


def predict_table_remotely(
    source: Source, client: "Client", version: str | None, options: ReadOptions
) -> Iterator[pl.DataFrame]:
    """Like `predict_table`. Fails rather than mix the answers of two versions."""
    info = client.get_model()
    features = tuple(Feature(f.name, f.kind, f.optional, f.date_format or None) for f in info.features)  # type: ignore[arg-type]
    schema = Schema(features, tuple(info.columns), info.decimal)  # type: ignore[arg-type]
    for table in _batches(source, schema, options):
        rows = rows_from(table, schema)
        with naming_lines(table):
            yield _frame(table, schema, info.id_column, client.predict(rows, version=version or info.version))


def evaluate_table(
    source: Source, directory: Path, version: str | None, options: ClusterOptions, progress: Progress = silently
) -> dict[str, Any]:
    """Scores, calibration and drift on labelled rows, beside the figures from training."""
    manifest, model, profile = read_version(directory, version)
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
            counts += profile.count(schema.read(data.rows).values)
            progress(f"Scored {assessment.rows:,} rows", 0, 1)
    notes = [f"{read - assessment.rows:,} rows have no target, and are left out."] * (read > assessment.rows)
    figures = assessment.figures(name, notes)
    return {
        "version": model.version,
        "task": manifest.task,
        **figures,
        "intervals": assessment.intervals(figures),
        "drift": dict(zip(schema.names, profile.drift(counts).tolist(), strict=True)),
        "training": scores["test"],
        "score_name": scores["cv"]["name"],
        "scores_inherited_from": manifest.provenance.parent,
        "notes": notes,
    }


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
