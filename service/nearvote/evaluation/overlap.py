"""Answers labelled rows as if the model had never seen them, nor any row that belongs with them."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearvote.model.arrays import Digests, Floats
from nearvote.model.model import Model
from nearvote.model.points import Points
from nearvote.model.search.distance import SearchResult
from nearvote.model.seen import Marks, Seen
from nearvote.model.threads import map_blocks
from nearvote_client.results import Prediction, concatenate
from nearvote_client.rows import Rows

_MOST_PASSED_OVER = 4096


class Overlap(IntEnum):
    NONE = 0
    AVOIDED = 1
    """The row was answered without the neighbours that belong with it."""
    UNAVOIDABLE = 2
    """The model learnt from the row, and cannot answer without it."""


class Unaided(NamedTuple):
    prediction: Prediction
    overlap: NDArray[np.int8]


def answer_unaided(
    model: Model, rows: Rows, keys: Digests, *, first_row: int = 0, clip: bool = False, threads: int | None = None
) -> tuple[Unaided, Floats]:
    """`keys` is rows x the identifiers that the model remembers. Also returns the rows' drift values."""
    marks, overlap = Marks(np.empty(len(keys), np.uint64), keys), np.zeros(len(keys), np.int8)
    drift_values = np.empty((len(keys), len(model.features)))

    def answer_block(block: slice) -> Prediction:
        encoded = model.encoder.encode(rows.take(block), first_row + block.start, flag_missing=True, clip=clip)
        marks.hashes[block], drift_values[block] = encoded.points.hashes(), encoded.drift_values
        points = model.projection.apply(encoded.points)
        if model.seen and model.can_pass_over_rows:
            nearest = _nearest_unrelated(model, model.seen, points, marks.take(block), overlap[block])  # fills it in
        else:
            nearest = model.search.nearest(points, model.k or 1)
        return model.answer_from(points, nearest, encoded.unseen, encoded.missing)

    prediction = concatenate(map_blocks(answer_block, len(keys), threads))
    if model.seen and not model.can_pass_over_rows:
        overlap[model.seen.among(marks, model.seen.marks)] = Overlap.UNAVOIDABLE
    return Unaided(prediction, overlap), drift_values


def _nearest_unrelated(
    model: Model, seen: Seen, points: Points, marks: Marks, overlap: NDArray[np.int8]
) -> SearchResult:
    """Searches ever wider for the rows that still lack k unrelated neighbours, and fills in `overlap`."""
    k, stored = model.k or 1, len(seen.numbers)
    spare = 1 if model.search.is_exact else 0  # An approximate search for more rows may find other ones first.
    wider = model.search.nearest(points, min(k + spare, stored))
    nearest = SearchResult(wider.rows[:, :k].copy(), wider.distances[:, :k].copy())
    waiting = np.flatnonzero(seen.related(marks, nearest.rows).any(axis=1))
    overlap[waiting], wider = Overlap.UNAVOIDABLE, SearchResult(wider.rows[waiting], wider.distances[waiting])
    while True:
        related = seen.related(marks.take(waiting), wider.rows)
        enough = ((~related).sum(axis=1) >= k) & (~related & (wider.rows >= 0)).any(axis=1)
        unrelated_first = np.argsort(related[enough], axis=1, kind="stable")[:, :k]
        for ours, theirs in zip(nearest, wider, strict=True):
            ours[waiting[enough]] = np.take_along_axis(theirs[enough], unrelated_first, axis=1)
        overlap[waiting[enough]] = Overlap.AVOIDED
        waiting, spare = waiting[~enough], max(spare * 8, 1)
        if not len(waiting) or spare > _MOST_PASSED_OVER:
            return nearest
        wider = model.search.nearest(points.take(waiting), min(k + spare, stored))
