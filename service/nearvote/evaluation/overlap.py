"""Answers labelled rows as if the model had never seen them, nor any row that belongs with them."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearvote.model.arrays import Digests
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

    @classmethod
    def joined(cls, parts: list["Unaided"]) -> "Unaided":
        return cls(concatenate([part.prediction for part in parts]), np.concatenate([part.overlap for part in parts]))


def answer_unaided(
    model: Model, rows: Rows, keys: Digests, *, first_row: int = 0, clip: bool = False, threads: int | None = None
) -> Unaided:
    """`keys` is rows x the identifiers that the model remembers."""

    def answer_block(block: slice) -> Unaided:
        encoded = model.encoder.encode(rows.take(block), first_row + block.start, flag_missing=True, clip=clip)
        points, overlap = model.projection.apply(encoded.points), np.zeros(len(encoded.points), np.int8)
        if model.seen and model.can_pass_over_rows:
            marks = Marks(encoded.points.hashes(), keys[block])
            nearest = _nearest_unrelated(model, model.seen, points, marks, overlap)
        else:
            nearest = model.search.nearest(points, model.k or 1)
        return Unaided(model.answer_from(points, nearest, encoded.unseen, encoded.missing), overlap)

    unaided = Unaided.joined(map_blocks(answer_block, len(rows.values), threads))
    if model.seen and not model.can_pass_over_rows:
        hashes = np.concatenate(
            map_blocks(lambda block: model.encoder.points_of(rows.take(block)).hashes(), len(keys), threads)
        )
        unaided.overlap[model.seen.among(Marks(hashes, keys), model.seen.marks)] = Overlap.UNAVOIDABLE
    return unaided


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
