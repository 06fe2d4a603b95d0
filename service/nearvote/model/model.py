"""A trained model: encode, search, vote, decide."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearvote.model.arrays import Float32s, Ints
from nearvote.model.decision import Decision
from nearvote.model.features.encoder import Encoded, Encoder
from nearvote.model.predictors.layers import DenseLayers
from nearvote.model.predictors.vote import Vote
from nearvote.model.search.distance import Search, SearchResult
from nearvote.model.threads import map_blocks
from nearvote_client.errors import InvalidInputError
from nearvote_client.results import Neighbors, Prediction, concatenate
from nearvote_client.rows import Rows, as_rows


class Origins(NamedTuple):
    """Where each point came from."""

    rows: Ints
    """Its 0-based data row in the training table."""
    id_bytes: NDArray[np.uint8]
    id_starts: Ints
    """Where each point's identifier begins in `id_bytes`, and where the last ends. Just [0] without identifiers."""

    @classmethod
    def of(cls, rows: Ints, ids: Iterable[str] = ()) -> "Origins":
        encoded = [name.encode() for name in ids]
        return cls(rows, np.frombuffer(b"".join(encoded), np.uint8), np.cumsum([0, *map(len, encoded)]))

    def ids(self, points: Ints) -> list[str]:
        if len(self.id_starts) == 1:
            return []
        spans = zip(self.id_starts[points].tolist(), self.id_starts[points + 1].tolist(), strict=True)
        return [str(self.id_bytes.data[start:stop], "utf-8") for start, stop in spans]


@dataclass(frozen=True, eq=False)
class Model:
    """Immutable, and safe to share between threads."""

    version: str
    classes: tuple[str, ...]
    """Empty for regression."""
    encoder: Encoder
    search: Search
    """For a challenger, over a sample of the training rows, and only to measure novelty."""
    predictor: Vote | DenseLayers
    decision: Decision
    origins: Origins

    @property
    def features(self) -> list[str]:
        """The feature names, in positional order."""
        return list(self.encoder.schema.names)

    @property
    def k(self) -> int:
        """0 for a challenger."""
        return self.predictor.k if isinstance(self.predictor, Vote) else 0

    def predict(self, rows: Any, *, names: Sequence[str] = (), neighbors: bool = False) -> Prediction:
        """Answer a 2-D array, lists, dicts, or a pandas or polars frame. `names` labels an array's columns."""
        return self.predict_rows(as_rows(rows, names), neighbors=neighbors)

    def predict_rows(
        self,
        rows: Rows,
        *,
        neighbors: bool = False,
        first_row: int = 0,
        strict: bool = True,
        threads: int | None = None,
        after_block: Callable[[Encoded, Prediction], None] | None = None,
    ) -> Prediction:
        """Answer any number of rows, block by block. `after_block` may raise to give up."""

        def answer_block(block: slice) -> Prediction:
            part = rows if block.stop - block.start == len(rows.values) else rows.take(block)
            encoded = self.encoder.encode(part, first_row + block.start, strict=strict)
            prediction = self.answer(encoded.points, encoded.unseen, neighbors)
            if after_block:
                after_block(encoded, prediction)
            return prediction

        return concatenate(map_blocks(answer_block, len(rows.values), threads))

    def answer(self, points: Float32s, unseen: dict[int, list[str]], neighbors: bool = False) -> Prediction:
        """Answer one block of encoded rows on the calling thread."""
        found = self.search.nearest(points, self.k or 1)
        if isinstance(self.predictor, Vote):
            estimate = self.predictor.estimate(found)
        elif neighbors:
            raise InvalidInputError("this model is not a k-NN, so it has no neighbours")
        else:
            estimate = self.predictor.estimate(points)
        estimate = self.decision.decide(estimate)
        novelty, needs_review = self.decision.review(estimate, found.distances[:, 0])
        near = self._neighbors(found) if neighbors else None
        return Prediction(self.version, list(self.classes), *estimate, novelty, needs_review, unseen, near)

    def _neighbors(self, found: SearchResult) -> Neighbors:
        ids = self.origins.ids(found.rows.ravel())
        by_query = [ids[start : start + self.k] for start in range(0, len(ids), self.k)]
        return Neighbors(self.origins.rows[found.rows], found.distances, by_query)
