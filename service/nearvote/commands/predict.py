"""`nearvote predict`: a table of any size in, a table of answers out."""

import json
from collections.abc import Iterator, Sized
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from nearvote.commands.batches import Batch, answer_batches, answer_rows, batches_of, recorded
from nearvote.model.features.kinds import FEATURE_KINDS
from nearvote.model.features.schema import Schema
from nearvote.options import PredictOptions
from nearvote.tables import Source
from nearvote.training.data.columns import column_for, naming_lines, rows_despite_bad_cells, rows_from
from nearvote.training.data.gaps import GapCount
from nearvote.training.runner import runner_for
from nearvote_client.errors import InvalidInputError
from nearvote_client.protocol import names_version
from nearvote_client.results import ModelInfo, Prediction

_REMEDY = "pass --keep-going to answer the other rows"


class Answered(NamedTuple):
    batch: Batch
    prediction: Prediction
    schema: Schema
    id_column: str | None


class TablePrediction:
    """Iterate over it for the answers, in input order. After that, `notes` says what the user should know."""

    def __init__(self, source: Source, options: PredictOptions) -> None:
        self._source, self._options = source, options
        self.notes: list[str] = []

    def __iter__(self) -> Iterator[pl.DataFrame]:
        gaps, held_back, refused, rows = GapCount(), [], list[str](), 0
        for answered in self._locally(self._options.model) if self._options.model else self._remotely():
            table, problems, prediction = answered.batch.table, answered.batch.problems or {}, answered.prediction
            missing = {row: features for row, features in prediction.missing.items() if row not in problems}
            gaps.add(len(table) - len(problems), missing)
            refused += (problems[row] for row in sorted(problems))
            rows += len(table)
            held_back.append(_frame(answered))
            if not gaps.empty_features and len(refused) < rows:  # Otherwise the whole table may yet be refused.
                yield from held_back
                held_back.clear()
        gaps.check(table.name)
        if len(refused) == rows:
            raise InvalidInputError(f"no row could be answered; {refused[0]}")
        self.notes = [*table.notes, *gaps.notes(table.name, ", and their rows are flagged in needs_review")]
        if refused:
            self.notes.append(f"{len(refused):,} of {rows:,} rows have no answer, and the column error says why.")

    def _batches(self, schema: Schema, classes: Sized) -> Iterator[Batch]:
        for table in batches_of(self._source, schema, self._options, len(classes)):
            if self._options.keep_going:
                rows, problems = rows_despite_bad_cells(table, schema)
                yield Batch(table, rows, problems=problems)
            else:
                yield Batch(table, rows_from(table, schema, _REMEDY))

    def _locally(self, directory: Path) -> Iterator[Answered]:
        from nearvote.store.version import read_version  # Faiss and numba, which asking a server does without

        manifest, model, _ = read_version(directory, self._options.version)
        schema = model.encoder.schema
        with runner_for(self._options.scheduler) as runner:
            for batch, answers in answer_batches(runner, model, self._batches(schema, model.classes)):
                yield Answered(batch, recorded(batch, answers), schema, manifest.provenance.id_column)

    def _remotely(self) -> Iterator[Answered]:
        """Fails rather than mix the answers of two versions."""
        from nearvote_client import Client, Tls

        options = self._options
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
            asked = options.version or ""
            version = info.version if names_version(asked, info.version) else asked
            predict = partial(client.predict, missing="flag", version=version)
            for batch in self._batches(schema, info.classes):
                with naming_lines(batch.table):
                    answers = answer_rows(predict, batch.rows, options.keep_going)
                yield Answered(batch, recorded(batch, answers), schema, info.id_column)


def _schema_of(info: ModelInfo) -> Schema:
    """Enough of a served model's schema to read its columns from a table."""
    features = []
    for each in info.features:
        if each.kind not in FEATURE_KINDS:
            raise InvalidInputError(f"the server's model has a feature of the kind {each.kind!r}; upgrade nearvote")
        feature = FEATURE_KINDS[each.kind](**asdict(each))
        features.append(replace(feature, date_format=each.date_format or None))
    return Schema(tuple(features), tuple(info.columns), "," if info.decimal == "," else ".")


def _frame(answered: Answered) -> pl.DataFrame:
    batch, prediction, schema, id_column = answered
    table, problems = batch.table, batch.problems
    arrays = prediction.columns()
    unseen, _ = arrays.pop("unseen"), arrays.pop("missing")
    interval = {name: arrays.pop(name) for name in ("lower", "upper") if name in arrays}
    columns: dict[str, object] = dict(arrays)
    if prediction.classes:  # A file gets each label as the training table wrote it, such as 007 or True.
        columns["prediction"] = pl.Series(prediction.classes).gather(prediction.winners)
    if schema.has_levels.any():
        columns["unseen"] = pl.Series(unseen.tolist(), dtype=pl.String).replace("", None)
    if prediction.in_set.size:
        columns["label_set"] = _label_sets(prediction)
    frame = pl.DataFrame(columns | interval)
    if problems is not None:
        errors = pl.Series("error", list(map(problems.get, range(len(table)))), pl.String)
        frame = frame.select(pl.when(errors.is_null()).then(pl.all())).with_columns(
            errors, needs_review=errors.is_not_null() | frame["needs_review"]
        )
    if id_column and (column := column_for(table, schema, id_column)):
        frame.insert_column(
            0, table.texts(column).alias(f"{id_column}_id" if id_column in frame.columns else id_column)
        )
    return frame


def _label_sets(prediction: Prediction) -> pl.Series:
    """As JSON arrays, since a label may hold any separator. Few sets are distinct, so each is spelled once."""
    bits = np.packbits(prediction.in_set, axis=1)
    keys = bits.view(f"V{bits.shape[1]}" if bits.shape[1] > 1 else np.uint8).ravel()
    _, examples, places = np.unique(keys, return_index=True, return_inverse=True)
    classes = np.array(prediction.classes, object)
    sets = [json.dumps(classes[prediction.in_set[row]].tolist(), ensure_ascii=False) for row in examples]
    return pl.Series(sets).gather(places)
