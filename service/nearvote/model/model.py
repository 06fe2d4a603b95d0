"""A trained model: encode, project, search, estimate, decide."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nearvote.model.arrays import Bools, Digests, Ints
from nearvote.model.cases import Cases
from nearvote.model.decision import Decision
from nearvote.model.effects import effects_of
from nearvote.model.estimate import Estimate
from nearvote.model.features.encoder import Encoded, Encoder
from nearvote.model.origins import NO_ORIGINS, Origins
from nearvote.model.points import NO_TERMS, Points
from nearvote.model.predictors import Outcomes, Predictor
from nearvote.model.projections import Projection
from nearvote.model.projections.identity import Identity
from nearvote.model.saved import Arrays
from nearvote.model.search import Search
from nearvote.model.search.distance import SearchResult, StoredPoints
from nearvote.model.seen import Seen
from nearvote.model.threads import map_blocks
from nearvote_client.details import PLAIN, Details
from nearvote_client.errors import InvalidInputError
from nearvote_client.labels import LabelType, label_type_of, typed_labels
from nearvote_client.results import Prediction, RowFeatures, concatenate
from nearvote_client.rows import OnMissing, Rows, as_rows, flags_missing


class NewRows(NamedTuple):
    """Labelled rows to add to a model."""

    points: Points
    """As the model's encoder gives them."""
    outcomes: Outcomes
    classes: tuple[str, ...]
    """The model's classes, and after them any that only these rows have."""
    origins: Origins
    keys: Digests
    digests: Ints
    """These two are as in `Seen`."""


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Model:
    """It is immutable, and safe to share between threads."""

    version: str = "unsaved"
    classes: tuple[str, ...]
    """Empty for regression."""
    label_type: LabelType = "str"
    encoder: Encoder
    projection: Projection = field(default_factory=Identity)
    search: Search
    """A challenger searches only a sample of its training rows, and only to measure novelty."""
    predictor: Predictor
    decision: Decision
    origins: Origins
    seen: Seen | None = None
    """It is None while the model is being chosen, and for a challenger of format 1."""

    def __repr__(self) -> str:
        answers = f"{len(self.classes):,} classes" if self.classes else "a quantity"
        return f"<nearvote model {self.version}: {len(self.features):,} features, {answers}, k = {self.k}>"

    @property
    def features(self) -> list[str]:
        """The feature names, in positional order."""
        return list(self.encoder.schema.names)

    @property
    def k(self) -> int | None:
        """The number of neighbours behind an answer, or None for a challenger."""
        return self.predictor.k

    @property
    def can_pass_over_rows(self) -> bool:
        """Whether leaving a stored row out of a vote gives the answer of a model that never saw it."""
        return self.k is not None and not self.projection.is_learned

    def predict(
        self,
        rows: Any,
        *,
        names: Sequence[str] = (),
        neighbors: bool | int = False,
        explain: bool = False,
        missing: OnMissing = "refuse",
    ) -> Prediction:
        """Answer rows of raw cells in this process.

        Args:
            rows: A 2-D array or lists, matched by position; or dicts or a pandas or polars frame, matched by name.
                A cell is a number, text, a boolean, a date or time, or None or NaN if it is missing. A frame's
                other columns are ignored.
            names: The names of the columns of an array or of lists.
            neighbors: Also return this many of the nearest training rows, or with True all k that vote.
            explain: Also return each feature's effect on each answer.
            missing: "flag" fills a gap in a feature that had none in training, and flags the row for review.

        Returns:
            A `Prediction`. Its `predictions` hold one answer for each row in the target's own type, its
            `probabilities` are rows x classes, its `lower` and `upper` or its `prediction_sets` bound the truth, and
            its `to_dict()` gives all the answers as columns.

        Raises:
            InvalidInputError: A feature is absent, or a cell cannot be used. The message names the row and feature.

        Example:
            >>> model = nearvote.load("models/churn")
            >>> model.predict([{"plan": "pro", "age": 31}]).predictions
            array(['No'], dtype=object)
        """
        cells, details = as_rows(rows, names, self.encoder.schema.names), Details.of(neighbors, explain)
        return self.predict_rows(cells, details=details, flag_missing=flags_missing(missing))

    def predict_rows(
        self,
        rows: Rows,
        *,
        details: Details = PLAIN,
        first_row: int = 0,
        flag_missing: bool = False,
        clip: bool = False,
        threads: int | None = None,
    ) -> Prediction:
        """Answer any number of rows, block by block."""
        schema = self.encoder.schema
        if schema.is_slow and len(rows.values) > 1:  # All texts at once give an embedder fuller batches.
            rows = schema.prepared(schema.in_order(rows, first_row), threads)

        def answer_block(block: slice) -> Prediction:
            part = rows if block.stop - block.start == len(rows.values) else rows.take(block)
            encoded = self.encoder.encode(part, first_row + block.start, flag_missing=flag_missing, clip=clip)
            return self.answer(encoded, details)

        return concatenate(map_blocks(answer_block, len(rows.values), threads))

    def answer(self, encoded: Encoded, details: Details = PLAIN) -> Prediction:
        """Answer one block of encoded rows on the calling thread."""
        points, k = self.projection.apply(encoded.points), self.predictor.k
        count = details.neighbors and min(details.neighbor_count(k), len(self.origins.rows))
        if details.neighbors and k is None:
            raise InvalidInputError("this model is not a k-NN, so it has no neighbours")
        nearest = self.search.nearest(points, max(k or 1, count))
        prediction = self.answer_from(points, nearest, encoded.unseen, encoded.missing)
        if count:
            prediction.neighbors = self.cases.neighbors(nearest, self.predictor.shares(nearest, count))
        if details.explain:
            assert encoded.cells is not None
            prediction.effects = effects_of(self.encoder, encoded.cells, Estimate.of(prediction), self._estimate)
            prediction.features = self.encoder.schema.names
        return prediction

    def answer_points(self, points: Points) -> Prediction:
        """Answer points that are already in the space of the search."""
        return self.answer_from(points, self.search.nearest(points, self.predictor.k or 1))

    def answer_from(
        self,
        points: Points,
        nearest: SearchResult,
        unseen: RowFeatures | None = None,
        missing: RowFeatures | None = None,
    ) -> Prediction:
        """Answer points whose neighbours have been found."""
        estimate = self.predictor.estimate(points.dense, nearest)
        remoteness = self.decision.rules.remoteness(estimate, nearest.distances[:, 0])
        estimate = self.decision.decide(estimate)
        novelty, needs_review = self.decision.review(estimate, remoteness)
        if unseen:
            needs_review[self.decision.surprising(unseen)] = True
            # Wherever a text of unknown words happens to land, nothing there is like it.
            novelty[[row for row, names in unseen.items() if not self._prose.isdisjoint(names)]] = 100
        if missing:
            needs_review[list(missing)] = True
        return Prediction(
            self.version,
            list(self.classes),
            *estimate,
            novelty,
            needs_review,
            *self.decision.bounds(estimate, novelty),
            unseen or {},
            None,
            self.label_type,
            missing or {},
        )

    def with_rows(self, kept: Bools, added: NewRows | None = None) -> "Model":
        """A k-NN with other stored rows. The scaler, the space, k and the decisions stay as they were tested."""
        assert self.seen is not None and self.k is not None
        points, added = self.search.points, added or self._no_rows()
        stored = Points.joined([points.whole.take(kept), self.projection.apply(added.points)])
        if len(stored) < self.k:
            raise InvalidInputError(f"{len(stored):,} rows would be left, and the model needs k = {self.k}")
        belonging, is_learned = self.seen.belonging, self.projection.is_learned
        seen = self.seen.with_rows(
            kept, Seen.of(belonging, added.points, added.keys, added.origins.rows, added.digests, is_learned)
        )
        used_keys = seen.used_keys(stored)
        encoder = self.encoder.for_stored_rows(~seen.used_columns(stored), used_keys, stored.groups)
        if seen.digests is not None:
            digests = set(seen.digests[:, 1].tolist())
            encoder = encoder.with_features(feature.keeping_digests(digests) for feature in encoder.schema.features)
        return replace(
            self,
            classes=added.classes,
            label_type=label_type_of(added.classes, self.label_type),
            encoder=encoder,
            projection=self.projection.keeping_terms(used_keys),
            search=self.search.rebuilt(StoredPoints.of(stored, points.metric), self.k),
            predictor=self.predictor.with_rows(kept, added.outcomes),
            origins=self.origins.with_rows(kept, added.origins),
            seen=seen,
        )

    def without_empty_classes(self) -> "Model":
        """A k-NN that no longer names the classes of which it has no row."""
        present = np.unique(self.predictor.outcomes.targets) if self.classes else np.empty(0, np.int32)
        if len(present) == len(self.classes):
            return self
        classes = tuple(self.classes[code] for code in present)
        return replace(
            self,
            classes=classes,
            predictor=self.predictor.with_classes(present),
            decision=self.decision.with_classes(present),
        )

    def _no_rows(self) -> NewRows:
        assert self.seen is not None
        outcomes = Outcomes(np.empty(0, np.int32 if self.classes else np.float64), np.empty(0), len(self.classes))
        points = Points(np.empty((0, self.encoder.width), np.float32), NO_TERMS if self.encoder.lexicon else None)
        return NewRows(points, outcomes, self.classes, NO_ORIGINS, self.seen.marks.keys[:0], np.empty((0, 2), np.int64))

    def to_arrays(self) -> Arrays:
        """The arrays of every part. The dense points are not among them, since they are saved as a Faiss index."""
        return {
            **self.encoder.to_arrays(),
            **self.projection.save().arrays,
            **self.search.save().arrays,
            **self.predictor.save().arrays,
            **self.decision.to_arrays(),
            **self.origins.to_arrays(),
            **(self.seen.to_arrays() if self.seen else {}),
            **self.search.points.to_arrays(),
        }

    def shared_files(self) -> dict[str, bytes]:
        """What it needs that is large, and the same in every version, by name."""
        return {name: data for feature in self.encoder.schema.features for name, data in feature.shared_files().items()}

    @cached_property
    def cases(self) -> Cases:
        """Of a k-NN. They are made when neighbours are first asked for."""
        classes = typed_labels(self.classes, self.label_type) if self.classes else None
        return Cases(self.origins, self.predictor.outcomes.targets, classes)

    @cached_property
    def _prose(self) -> set[str]:
        return {feature.name for feature in self.encoder.schema.features if feature.is_prose}

    def _estimate(self, encoded_points: Points) -> Estimate:
        points, k = self.projection.apply(encoded_points), self.predictor.k
        nearest = self.search.nearest(points, k) if k else SearchResult.empty(len(points), 0)
        return self.decision.decide(self.predictor.estimate(points.dense, nearest))
