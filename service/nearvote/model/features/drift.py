"""How far each feature's distribution has moved from training, as the population stability index (PSI)."""

from typing import NamedTuple

import numpy as np

from nearvote.model.arrays import Floats, Ints
from nearvote.model.features.schema import Schema
from nearvote.model.saved import Arrays

BINS = 11
"""Ten for values, and a last one for missing cells."""

FEWEST_ROWS = 300
"""With fewer, chance alone gives a sizeable index."""

PROFILE_ROWS = 50_000
"""A sample of this size describes a table well enough."""

_LEAST_SHARE = 1e-3


class Profile(NamedTuple):
    """The training distribution."""

    edges: Floats
    """Features x 9: the cuts between the bins, from each feature's `drift_edges`."""
    shares: Floats
    """Features x BINS."""

    @classmethod
    def of(cls, schema: Schema, cells: Floats) -> "Profile":
        edges = np.array(
            [feature.drift_edges(cells[:, place], BINS - 2) for place, feature in enumerate(schema.features)]
        )
        return cls(edges, cls(edges, np.empty(0)).histogram(cells) / len(cells))

    def to_arrays(self) -> Arrays:
        return {"drift.edges": self.edges, "drift.shares": self.shares}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Profile":
        return cls(arrays["drift.edges"], arrays["drift.shares"])

    def histogram(self, cells: Floats) -> Ints:
        """Features x BINS."""
        bins = np.isnan(cells) * np.uint8(BINS - 1)
        for edges in self.edges.T:
            bins += cells > edges
        return np.bincount(
            (bins + BINS * np.arange(len(self.edges))).ravel(), minlength=BINS * len(self.edges)
        ).reshape(-1, BINS)

    def drift(self, counts: Floats | Ints) -> Floats:
        """Per feature. Under 0.1 is stable; a shift by one standard deviation gives about 1."""
        expected = np.maximum(self.shares, _LEAST_SHARE)
        observed = np.maximum(counts / counts.sum(axis=1, keepdims=True), _LEAST_SHARE)
        return ((observed - expected) * np.log(observed / expected)).sum(axis=1)
