"""A version that is being served, and the limits on what one request may ask of it."""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import nearvote.model.search.grouped  # These are compiled now, since a later version may need them under load.
import nearvote.model.search.inverted
import nearvote.model.search.pruned
import nearvote.model.search.quantized  # noqa: F401
from nearvote.model.features.drift import Profile
from nearvote.model.model import Model
from nearvote.serving.copies import open_privately
from nearvote.serving.settings import ServeOptions
from nearvote.store.directory import find_version, read_pointer
from nearvote.store.manifest import Manifest
from nearvote_client.details import ALL_VOTERS, PLAIN, Details
from nearvote_client.errors import PermissionDeniedError, TooLargeError, VersionMismatchError, quoted
from nearvote_client.protocol import FEW_EXPLAINED_ROWS, MAX_RESPONSE_BYTES, names_version
from nearvote_client.results import FeatureInfo, ModelInfo

_WARM_UP_ROWS = 16
_SLOW_CELL_SECONDS = 0.004
"""A first guess, for an embedded sentence. The pool measures each request's own pace."""


@dataclass(frozen=True, eq=False)
class LoadedVersion:
    """One loaded version. A request takes one of these and keeps it, whatever is promoted meanwhile."""

    name: str
    manifest: Manifest
    model: Model
    profile: Profile
    takes_positions: bool
    allows_neighbors: bool
    seconds_per_row: float
    class_bytes: int
    """Of all the classes' names."""
    row_bytes: int
    neighbor_bytes: int
    effect_bytes: int
    """The most that one row's answer takes in a binary response, and what a neighbour and an explanation add."""
    max_rows: int

    def seconds_for(self, details: Details) -> float:
        """About how long one row takes. An explanation answers the row again for each feature."""
        if details is PLAIN:
            return self.seconds_per_row
        searches = max(1, details.neighbors / (self.model.k or 1)) + details.explain * len(self.manifest.features)
        return self.seconds_per_row * searches

    def bytes_for(self, details: Details) -> int:
        """The most that one row takes in a binary response."""
        if details is PLAIN:
            return self.row_bytes
        neighbors = min(details.neighbor_count(self.model.k), self.manifest.rows)
        return self.row_bytes + neighbors * self.neighbor_bytes + details.explain * self.effect_bytes

    def max_rows_for(self, details: Details) -> int:
        if details is PLAIN:
            return self.max_rows
        explained = max(FEW_EXPLAINED_ROWS, self.max_rows // (1 + len(self.manifest.features)))
        fitting = _room_beside(self.class_bytes + self.effect_bytes) // self.bytes_for(details)
        return min(explained if details.explain else self.max_rows, fitting)

    def check(self, rows: int, *, version: str, named: bool, details: Details = PLAIN) -> None:
        """Refuse a request that this version must not answer, before its values are looked at."""
        if not names_version(version, self.model.version):
            raise VersionMismatchError(
                f"version {quoted(version)} was asked for, but {self.model.version} is being served"
            )
        if not (named or version or self.takes_positions):
            raise VersionMismatchError(
                f"the features of {self.model.version} differ from an earlier version's; send feature names, "
                "pin this version, or have it promoted with --accept-order"
            )
        if details.neighbors and not self.allows_neighbors:
            raise PermissionDeniedError("neighbours disclose training rows; the server must run with --allow-neighbors")
        if rows > (limit := self.max_rows_for(details)):
            raise TooLargeError(f"a message may hold {limit:,} rows, and this one has {rows:,}; split it")

    def describe(self, max_request_bytes: int) -> ModelInfo:
        manifest = self.manifest
        return ModelInfo(
            name=self.name,
            version=self.model.version,
            task=manifest.task,
            target=manifest.provenance.target,
            features=[
                FeatureInfo(
                    each.name,
                    each.role,
                    each.optional,
                    each.date_format or "",
                    each.unit,
                    each.gap_markers,
                    each.length,
                )
                for each in manifest.features
            ],
            classes=list(manifest.classes),
            algorithm=manifest.algorithm,
            k=manifest.k or 0,
            metric=manifest.metric,
            search=self.model.search.name,
            id_column=manifest.provenance.id_column or "",
            decimal=manifest.decimal,
            columns=list(manifest.columns),
            neighbors_allowed=self.allows_neighbors,
            coverage=manifest.decision.conformal.coverage if manifest.decision.conformal else 0.0,
            max_request_bytes=max_request_bytes,
            max_rows=self.max_rows,
            max_rows_with_neighbors=self.max_rows_for(Details(ALL_VOTERS)),
            max_rows_explained=self.max_rows_for(Details(explain=True)),
        )


def load_version(
    name: str, directory: Path, version: str | None, options: ServeOptions, copies: Path | None
) -> LoadedVersion:
    """Verify, load and warm up."""
    manifest, model, profile = open_privately(find_version(directory, version), options.search, copies)
    points = model.search.points.whole.take(np.arange(0, manifest.rows, -(-manifest.rows // _WARM_UP_ROWS)))
    model.answer_points(points.take(slice(1)))
    model.answer_points(points)  # It may build the search for batches.
    started = time.thread_time()
    model.answer_points(points)
    seconds = max(time.thread_time() - started, 1e-6) / len(points)
    seconds += _SLOW_CELL_SECONDS * sum(feature.is_slow for feature in manifest.features)

    # The most that one row's answer can take, in either form of response.
    labels = [len(label.encode()) + 4 for label in model.classes]
    schema = model.encoder.schema
    flagged = sum(len(name.encode()) + 4 for name in schema.names)  # Each may be named as unseen or as missing.
    row_bytes = 96 + 9 * len(labels) + sum(labels) + max(labels, default=0) + flagged
    neighbor_bytes = 0
    if options.allow_neighbors and model.k:  # Without that, even the length of a cell stays private.
        neighbor_bytes = 44 + max(labels, default=0) + model.cases.most_bytes
    positional = read_pointer(directory).takes_positions(schema.names)
    return LoadedVersion(
        name,
        manifest,
        model,
        profile,
        positional,
        options.allow_neighbors,
        seconds,
        sum(labels),
        row_bytes,
        neighbor_bytes,
        flagged + 8 * len(schema.names),
        min(options.max_rows, _room_beside(sum(labels)) // row_bytes),
    )


def _room_beside(names_bytes: int) -> int:
    return MAX_RESPONSE_BYTES - names_bytes - 1024
