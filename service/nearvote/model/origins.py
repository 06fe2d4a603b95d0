"""Where each stored point came from, and what of that row a caller may be shown."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise

import numpy as np
from numpy.typing import NDArray

from nearvote.model.arrays import Bools, Ints
from nearvote.model.saved import Arrays

Shown = Mapping[str, Sequence[str | float | bool | None]]
"""The cells of each `--show` column."""


@dataclass(frozen=True, eq=False)
class Origins:
    rows: Ints
    """Each point's 0-based data row in the training table."""
    id_bytes: NDArray[np.uint8]
    id_starts: Ints
    """Where each point's identifier begins in `id_bytes`, and where the last ends. Just [0] without identifiers."""
    shown_json: NDArray[np.uint8]
    """Empty if no column is shown. It is decoded only where neighbours are asked for."""

    @classmethod
    def of(cls, rows: Ints, ids: Iterable[str] = (), shown: Shown | None = None) -> "Origins":
        encoded = [name.encode() for name in ids]
        as_json = json.dumps(shown, ensure_ascii=False, separators=(",", ":")).encode() if shown else b""
        id_starts = np.cumsum([0, *map(len, encoded)])
        return cls(rows, np.frombuffer(b"".join(encoded), np.uint8), id_starts, np.frombuffer(as_json, np.uint8))

    def ids(self) -> list[str]:
        """Empty if the model has none."""
        id_bytes = self.id_bytes.tobytes()
        return [id_bytes[start:stop].decode() for start, stop in pairwise(self.id_starts.tolist())]

    def shown(self) -> Shown:
        return json.loads(self.shown_json.tobytes() or b"{}")

    def with_rows(self, kept: Bools, added: "Origins") -> "Origins":
        """The rows that are kept, and then those that are added."""
        is_kept, later = kept.tolist(), added.shown()
        shown = {name: [*compress(cells, is_kept), *later.get(name, ())] for name, cells in self.shown().items()}
        rows = np.concatenate([self.rows[kept], added.rows])
        return Origins.of(rows, [*compress(self.ids(), is_kept), *added.ids()], shown)

    def keeping(self, kept: Bools) -> "Origins":
        return self.with_rows(kept, NO_ORIGINS)

    def followed_by(self, later: "Origins") -> "Origins":
        return self.with_rows(np.ones(len(self.rows), np.bool_), later)

    def to_arrays(self) -> Arrays:
        return {
            "origins.rows": self.rows,
            "origins.id_bytes": self.id_bytes,
            "origins.id_starts": self.id_starts,
            "origins.shown": self.shown_json,
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Origins":
        shown = arrays.get("origins.shown", np.empty(0, np.uint8))
        return cls(arrays["origins.rows"], arrays["origins.id_bytes"], arrays["origins.id_starts"], shown)


NO_ORIGINS = Origins.of(np.empty(0, np.int64))
"""The origins of an empty set of rows."""
