"""The answers to a batch of a table, as the columns that `nearvote predict` writes."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearvote.commands.batches import Answers, Batch
from nearvote.model.arrays import Ints
from nearvote.model.features.schema import Schema
from nearvote.tables import Table
from nearvote.training.data.columns import column_for
from nearvote_client.neighbors import Neighbors
from nearvote_client.results import Prediction, RowFeatures, concatenate


class Layout(NamedTuple):
    """What the model says about the columns."""

    schema: Schema
    id_column: str | None
    target: str


class Answered(NamedTuple):
    table: Table
    layout: Layout
    prediction: Prediction | None
    """None if every row was refused."""
    places: Ints
    """For each row of the table, its place in `prediction`, or -1 if it has no answer."""
    problems: dict[int, str] | None
    """With `--keep-going`, what is wrong with each row that has no answer."""

    @classmethod
    def of(cls, batch: Batch, answers: Answers, layout: Layout) -> "Answered":
        table, problems = batch.table, batch.problems
        was_asked = np.ones(len(table), np.bool_)
        was_asked[[error.row for error in answers.refusals]] = False
        places = np.cumsum(was_asked) - 1
        if problems is not None:
            problems = {error.row: error.at(table.where(error.row)) for error in answers.refusals} | problems
            places[list(problems)] = -1
        return cls(table, layout, concatenate(answers.parts) if answers.parts else None, places, problems)

    def filled_gaps(self) -> RowFeatures:
        """The prediction's `missing`, without the rows that get no answer. A bad cell was sent as a gap."""
        missing = self.prediction.missing if self.prediction else {}
        if not self.problems:
            return missing
        return {place: missing[place] for place in self.places.tolist() if place in missing}

    def ids(self) -> pl.Series | None:
        id_column = self.layout.id_column
        column = id_column and column_for(self.table, self.layout.schema, id_column)
        return self.table.texts(column).alias(id_column or "") if column else None


def frame_of(answered: Answered) -> pl.DataFrame:
    table, layout, prediction, places, problems = answered
    assert prediction is not None
    frame = pl.DataFrame(_columns(prediction, layout.schema))
    if problems is not None:
        errors = pl.Series("error", list(map(problems.get, range(len(table)))), pl.String)
        frame = frame.select(pl.all().gather(pl.Series(places).replace(-1, None)))
        frame = frame.with_columns(errors, needs_review=frame["needs_review"].fill_null(True))
    if (ids := answered.ids()) is not None:
        frame.insert_column(0, ids.alias(f"{ids.name}_id") if ids.name in frame.columns else ids)
    return frame


def spelled(cell: Any) -> str | None:
    """A shown cell, as a table would hold it."""
    return cell if cell is None or isinstance(cell, str) else json.dumps(cell)


def _columns(prediction: Prediction, schema: Schema) -> dict[str, Any]:
    columns: dict[str, Any] = prediction.columns()
    unseen, _ = columns.pop("unseen"), columns.pop("missing")
    later = {
        name: columns.pop(name) for name in list(columns) if name in ("lower", "upper") or name.startswith("effect_")
    }
    if prediction.classes:  # A file gets each label as the training table wrote it, such as 007 or True.
        columns["prediction"] = pl.Series(prediction.classes).gather(prediction.winners)
    if schema.can_be_unseen.any():
        columns["unseen"] = pl.Series(unseen.tolist(), dtype=pl.String).replace("", None)
    if prediction.in_set.size:
        columns["label_set"] = _label_sets(prediction)
    neighbors = _neighbor_columns(prediction.neighbors, prediction.classes) if prediction.neighbors else ()
    return columns | later | dict(neighbors)


def _label_sets(prediction: Prediction) -> pl.Series:
    """As JSON arrays, since a label may hold any separator. Few sets are distinct, so each is spelled once."""
    bits = np.packbits(prediction.in_set, axis=1)
    keys = bits.view(f"V{bits.shape[1]}" if bits.shape[1] > 1 else np.uint8).ravel()
    _, examples, places = np.unique(keys, return_index=True, return_inverse=True)
    classes = np.array(prediction.classes, object)
    sets = [json.dumps(classes[prediction.in_set[row]].tolist(), ensure_ascii=False) for row in examples]
    return pl.Series(sets).gather(places)


def _neighbor_columns(near: Neighbors, classes: list[str]) -> Iterator[tuple[str, pl.Series]]:
    """Such as `neighbor_1_distance`. They are blank where a group has no further neighbour."""
    for rank in range(near.rows.shape[1]):
        own = {"row": pl.Series(near.rows[:, rank])}
        if near.ids:
            own["id"] = pl.Series([ids[rank] for ids in near.ids], dtype=pl.String)
        own["distance"] = pl.Series(near.distances[:, rank])
        own["target"] = (
            pl.Series(classes).gather(near.outcomes[:, rank]) if classes else pl.Series(near.outcomes[:, rank])
        )
        own["weight"] = pl.Series(near.weights[:, rank])
        for name, cells in near.shown.items():
            own[f"shown_{name}"] = pl.Series(list(map(spelled, cells[:, rank])), dtype=pl.String)
        absent = np.flatnonzero(near.rows[:, rank] < 0)
        yield from ((f"neighbor_{rank + 1}_{name}", series.scatter(absent, None)) for name, series in own.items())
