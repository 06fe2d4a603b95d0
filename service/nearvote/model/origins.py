"""Where each stored point came from."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearvote.model.arrays import Ints
from nearvote.model.saved import Arrays


class Origins(NamedTuple):
    rows: Ints
    """Each point's 0-based data row in the training table."""
    id_bytes: NDArray[np.uint8]
    id_starts: Ints
    """Where each point's identifier begins in `id_bytes`, and where the last ends. Just [0] without identifiers."""

    @classmethod
    def of(cls, rows: Ints, ids: Iterable[str] = ()) -> "Origins":
        encoded = [name.encode() for name in ids]
        return cls(rows, np.frombuffer(b"".join(encoded), np.uint8), np.cumsum([0, *map(len, encoded)]))

    def ids(self, points: Ints) -> list[str]:
        """The identifiers of those points. Empty if the model has none."""
        if len(self.id_starts) == 1:
            return []
        spans = zip(self.id_starts[points].tolist(), self.id_starts[points + 1].tolist(), strict=True)
        return [str(self.id_bytes.data[start:stop], "utf-8") for start, stop in spans]

    def to_arrays(self) -> Arrays:
        return {"origins.rows": self.rows, "origins.id_bytes": self.id_bytes, "origins.id_starts": self.id_starts}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Origins":
        return cls(arrays["origins.rows"], arrays["origins.id_bytes"], arrays["origins.id_starts"])
