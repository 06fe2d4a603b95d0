"""`nearvote predict`: a table of any size in, a table of answers out."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from nearvote.commands.batches import Batch, answer_batches, batches_of
from nearvote.model.features.kinds import FEATURE_KINDS
from nearvote.model.features.schema import Schema
from nearvote.options import PredictOptions
from nearvote.tables import Source, Table
from nearvote.training.data.columns import column_for, naming_lines, rows_from
from nearvote.training.runner import runner_for
from nearvote_client.errors import InvalidInputError
from nearvote_client.protocol import names_version
from nearvote_client.results import ModelInfo, Prediction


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
        schema = _schema_of(info)
        version = info.version if names_version(options.version or info.version, info.version) else options.version
        for table in batches_of(source, schema, options):
            with naming_lines(table):
                prediction = client.predict(rows_from(table, schema), version=version or "")
            yield _frame(table, schema, info.id_column, prediction)


def _schema_of(info: ModelInfo) -> Schema:
    """Enough of a served model's schema to read its columns from a table."""
    features = []
    for each in info.features:
        if each.kind not in FEATURE_KINDS:
            raise InvalidInputError(f"the server's model has a feature of the kind {each.kind!r}; upgrade nearvote")
        feature_class, date_format = FEATURE_KINDS[each.kind], each.date_format or None
        features.append(feature_class(kind=each.kind, name=each.name, optional=each.optional, date_format=date_format))
    return Schema(tuple(features), tuple(info.columns), "," if info.decimal == "," else ".")


def _frame(table: Table, schema: Schema, id_column: str | None, prediction: Prediction) -> pl.DataFrame:
    arrays = prediction.columns()
    unseen = arrays.pop("unseen")
    columns: dict[str, object] = dict(arrays)
    if prediction.classes:  # A file gets each label as the training table wrote it, such as 007 or True.
        columns["prediction"] = pl.Series(prediction.classes).gather(prediction.winners)
    if schema.has_levels.any():
        columns["unseen"] = pl.Series(unseen.tolist(), dtype=pl.String).replace("", None)
    if id_column and (column := column_for(table, schema, id_column)):
        columns = {f"{id_column}_id" if id_column in columns else id_column: table.texts(column)} | columns
    return pl.DataFrame(columns)
