"""What a worker observes. Calls only append to a list; another thread sums those up a few times a second."""

from collections import Counter, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nearvote.model.arrays import Bools, Floats, Int32s, Ints
from nearvote.model.features.encoder import Encoded
from nearvote.serving.loaded_version import LoadedVersion
from nearvote.serving.registry import Registry
from nearvote.serving.telemetry.logs import dropped
from nearvote.serving.telemetry.metrics import BUCKETS, Key, Report
from nearvote.serving.telemetry.shadow import Shadow
from nearvote_client.results import Prediction, RowFeatures
from nearvote_client.rows import Rows

_BLOCKS_AT_ONCE = 128
"""Single rows are counted together, which is quicker, but not so many batches that it would take much memory."""


class _Block(NamedTuple):
    """What is counted of one search. Its points and neighbours are let go at once."""

    drift_values: Floats
    unseen: RowFeatures
    winners: Int32s
    needs_review: Bools


class Monitor:
    """Safe on any thread. If it is not enabled, it keeps nothing."""

    def __init__(self, registry: Registry, enabled: bool, shadow: Shadow | None) -> None:
        self._registry, self._shadow = registry, shadow
        most = None if enabled else 0
        self._calls: deque[tuple[str, str, float]] = deque(maxlen=most)
        self._sizes: deque[tuple[str, int]] = deque(maxlen=most)
        self._blocks: deque[tuple[LoadedVersion, _Block]] = deque(maxlen=most)
        self._reloads: deque[Key] = deque(maxlen=most)

    def ended(self, method: str, code: str, seconds: float) -> None:
        self._calls.append((method, code, seconds))

    def requested(self, loaded: LoadedVersion, rows: Rows, prediction: Prediction) -> None:
        self._sizes.append((loaded.name, len(rows.values)))
        if self._shadow:
            self._shadow.offer(loaded, rows, prediction)

    def answered(self, loaded: LoadedVersion, encoded: Encoded, prediction: Prediction) -> None:
        """One search, which may serve several requests or a part of one."""
        block = _Block(encoded.drift_values, encoded.unseen, prediction.winners, prediction.needs_review)
        self._blocks.append((loaded, block))

    def reloaded(self, model: str, result: str) -> None:
        self._reloads.append(("reloads", model, result))

    def report(self) -> Report:
        """All since the last report."""
        counts: Counter[Key] = Counter(_drain(self._reloads))
        calls = (((method, code), seconds) for method, code, seconds in _drain(self._calls))
        for (method, code), seconds in _grouped(calls):
            counts["calls", method, code] += len(seconds)
            _observe(counts, "call_seconds", method, seconds)
        for model, sizes in _grouped(_drain(self._sizes)):
            _observe(counts, "request_rows", model, sizes)
        histograms = {}
        for loaded, blocks in _grouped(_drain(self._blocks)):
            runs = (blocks[start : start + _BLOCKS_AT_ONCE] for start in range(0, len(blocks), _BLOCKS_AT_ONCE))
            bins = np.sum([_count_rows(counts, loaded, run) for run in runs], axis=0)
            histograms[loaded.name, loaded.model.version] = (loaded.model.encoder.schema.names, loaded.profile, bins)
        counts["log_lines_dropped",] += dropped.since_last_time()
        if self._shadow:
            counts.update(self._shadow.counts())
        versions = {name: loaded.model.version for name, loaded in self._registry.loaded.items()}
        return Report(counts, histograms, versions, set(self._registry.stale))


def _drain(items: deque[Any]) -> Iterator[Any]:
    return (items.popleft() for _ in range(len(items)))


def _grouped(pairs: Iterator[tuple[Any, Any]]) -> Any:
    groups: dict[Any, list[Any]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups.items()


def _observe(counts: Counter[Key], histogram: str, label: str, values: list[Any]) -> None:
    counts[histogram, label, "sum"] += sum(values)
    for bucket, count in enumerate(np.bincount(np.searchsorted(BUCKETS[histogram], values)).tolist()):
        counts[histogram, label, bucket] += count


def _count_rows(counts: Counter[Key], loaded: LoadedVersion, blocks: list[_Block]) -> Ints:
    """Returns the rows' counts in the bins of the training profile."""
    name, model = loaded.name, loaded.model
    bins = loaded.profile.histogram(np.concatenate([block.drift_values for block in blocks]))
    _observe(counts, "search_rows", name, [len(block.drift_values) for block in blocks])
    counts["rows", name] += int(bins[0].sum())
    counts["review_rows", name] += int(np.concatenate([block.needs_review for block in blocks]).sum())
    winners = np.bincount(np.concatenate([block.winners for block in blocks]))
    counts.update({("predictions", name, model.classes[code]): int(winners[code]) for code in np.flatnonzero(winners)})
    counts.update(
        ("unseen_levels", name, feature) for block in blocks for row in block.unseen.values() for feature in row
    )
    for feature, missing in zip(model.encoder.schema.features, bins[:, -1].tolist(), strict=True):
        if feature.optional or missing:
            counts["missing_values", name, feature.name] += missing
    return bins
