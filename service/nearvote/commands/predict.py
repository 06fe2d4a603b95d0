"""`nearvote predict`: a table of any size in, a table of answers out."""

from collections.abc import Iterator, Sized
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import polars as pl

from nearvote.commands.answer_table import Answered, Layout, frame_of
from nearvote.commands.batches import Batch, answer_batches, answer_rows, batches_of
from nearvote.model.features.kinds import FEATURE_KINDS
from nearvote.model.features.schema import Schema
from nearvote.model.features.text import TextFeature
from nearvote.options import PredictOptions
from nearvote.tables import Source
from nearvote.training.data.columns import naming_lines, rows_despite_bad_cells, rows_from
from nearvote.training.data.gaps import GapCount
from nearvote.training.runner import runner_for
from nearvote_client.details import Details
from nearvote_client.errors import InvalidInputError
from nearvote_client.protocol import names_version
from nearvote_client.results import ModelInfo

_REMEDY = "pass --keep-going to answer the other rows"
_NUMBERS_OF_A_NEIGHBOR = 16


class TablePrediction:
    """Iterate over it for the answers, in input order. After that, `notes` says what the user should know."""

    def __init__(self, source: Source, options: PredictOptions) -> None:
        self._source, self._options = source, options
        self._details = Details.of(options.neighbors or 0, options.explain)
        self.notes: list[str] = []

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return map(frame_of, self.batches())

    def batches(self) -> Iterator[Answered]:
        """Each has a prediction. A batch whose rows were all refused borrows one, which gives it its columns."""
        gaps, held_back, refused, rows, latest = GapCount(), [], list[str](), 0, None
        for answered in self._locally(self._options.model) if self._options.model else self._remotely():
            table, problems, prediction = answered.table, answered.problems or {}, answered.prediction
            gaps.add(len(table) - len(problems), answered.filled_gaps())
            refused += (problems[row] for row in sorted(problems))
            rows, latest = rows + len(table), prediction or latest
            held_back.append(answered)
            if not gaps.empty_features and len(refused) < rows:  # Otherwise the whole table may yet be refused.
                yield from (each._replace(prediction=each.prediction or latest) for each in held_back)
                held_back.clear()
        if len(refused) == rows:
            raise InvalidInputError(f"no row could be answered; {refused[0]}")
        gaps.check(table.name)
        self.notes = [*table.notes, *gaps.notes(table.name, ", and their rows are flagged in needs_review")]
        if refused:
            self.notes.append(f"{len(refused):,} of {rows:,} rows have no answer, and the column error says why.")

    def _read(self, schema: Schema, classes: Sized) -> Iterator[Batch]:
        width = (
            len(classes) + _NUMBERS_OF_A_NEIGHBOR * self._details.neighbors + self._details.explain * len(schema.names)
        )
        for table in batches_of(self._source, schema, self._options, width):
            if self._options.keep_going:
                rows, problems = rows_despite_bad_cells(table, schema)
                yield Batch(table, rows, problems=problems)
            else:
                yield Batch(table, rows_from(table, schema, _REMEDY))

    def _locally(self, directory: Path) -> Iterator[Answered]:
        from nearvote.store.version import read_version  # Faiss and numba, which asking a server does without

        manifest, model, _ = read_version(directory, self._options.version)
        layout = Layout(model.encoder.schema, manifest.provenance.id_column, manifest.provenance.target)
        with runner_for(self._options.scheduler) as runner:
            batches = self._read(layout.schema, model.classes)
            for batch, answers in answer_batches(runner, model, batches, self._details):
                yield Answered.of(batch, answers, layout)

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
            layout = Layout(_schema_of(info), info.id_column, info.target)
            asked = options.version or ""
            version = info.version if names_version(asked, info.version) else asked
            predict = partial(client.predict, missing="flag", version=version, **self._details._asdict())
            for batch in self._read(layout.schema, info.classes):
                with naming_lines(batch.table):
                    answers = answer_rows(predict, batch.rows, options.keep_going)
                yield Answered.of(batch, answers, layout)


def _schema_of(info: ModelInfo) -> Schema:
    """Enough of a served model's schema to read its columns from a table."""
    features = []
    for each in info.features:
        if each.kind not in FEATURE_KINDS:
            raise InvalidInputError(f"the server's model has a feature of the kind {each.kind!r}; upgrade nearvote")
        feature = FEATURE_KINDS[each.kind](**asdict(each))
        if isinstance(feature, TextFeature):  # Only a model of format 1 has no coverage.
            feature = replace(feature, is_format_1=not info.coverage)
        features.append(replace(feature, date_format=each.date_format or None))
    return Schema(tuple(features), tuple(info.columns), "," if info.decimal == "," else ".")
