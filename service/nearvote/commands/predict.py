"""`nearvote predict`: a table of any size in, a table of answers out."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from nearvote.commands.batches import Batch, answer_batches, batches_of
from nearvote.model.features.schema import Feature, Schema
from nearvote.options import PredictOptions
from nearvote.tables import Source, Table
from nearvote.training.data.dataset import column_for, naming_lines, rows_from
from nearvote.training.runner import runner_for
from nearvote_client.results import Prediction


def predict_table(source: Source, options: PredictOptions) -> Iterator[pl.DataFrame]:
    """The answers, in input order."""
    return _predict_locally(source, options.model, options) if options.model else _predict_remotely(source, options)


def _predict_locally(source: Source, directory: Path, options: PredictOptions) -> Iterator[pl.DataFrame]:
    from nearvote.store.version import read_version  # Faiss and numba, which asking a server does without

    manifest, model, _ = read_version(directory, options.version)
    schema = model.encoder.schema
    batches = (Batch(table, rows_from(table, schema)) for table in batches_of(source, schema, options))
    with runner_for(options.scheduler) as runner:
        for batch, prediction in answer_batches(runner, model, batches):
            yield _frame(batch.table, schema, manifest.provenance.id_column, prediction)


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
        for table in batches_of(source, schema, options):
            with naming_lines(table):
                prediction = client.predict(rows_from(table, schema), version=version or "")
            yield _frame(table, schema, info.id_column, prediction)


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
