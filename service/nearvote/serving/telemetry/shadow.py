"""Runs a second version on a sample of live rows, off the response path, and counts how it compares."""

import copy
import queue
import random
import threading
from collections import Counter
from contextlib import suppress

import numpy as np

from nearvote.serving.loaded_version import LoadedVersion
from nearvote.serving.telemetry.metrics import Key
from nearvote_client.errors import NearvoteError
from nearvote_client.results import Prediction
from nearvote_client.rows import Rows

_MOST_ROWS = 256
_MOST_WAITING = 256


class Shadow:
    def __init__(self, challenger: LoadedVersion, rate: float) -> None:
        self._challenger, self._rate = challenger, rate
        self._waiting: queue.Queue[tuple[LoadedVersion, Rows, Prediction] | None] = queue.Queue(_MOST_WAITING)
        self._counts: Counter[Key] = Counter()
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._run, name="nearvote-shadow", daemon=True)
        self._thread.start()

    def offer(self, champion: LoadedVersion, rows: Rows, prediction: Prediction) -> None:
        """Never waits: when the shadow is behind, the sample is smaller."""
        if champion.name == self._challenger.name and random.random() < self._rate:
            if len(rows.values) > _MOST_ROWS:  # copied, so that the whole request is not kept alive
                rows, prediction = rows.take(np.arange(_MOST_ROWS)), copy.deepcopy(prediction.take(0, _MOST_ROWS))
            with suppress(queue.Full):
                self._waiting.put_nowait((champion, rows, prediction))

    def counts(self) -> Counter[Key]:
        """All since the last call."""
        with self._lock:
            counts, self._counts = self._counts, Counter()
        return counts

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join()

    def _run(self) -> None:
        for champion, rows, theirs in iter(self._waiting.get, None):
            try:
                # Unnamed columns are in the champion's order, which need not be the challenger's.
                named = rows._replace(names=rows.names or champion.model.encoder.schema.names)
                found = _compare(
                    self._challenger.model.predict_rows(named, flag_missing=bool(theirs.missing), threads=1), theirs
                )
            except NearvoteError:
                found = {"shadow_refused_rows": len(theirs)}
            with self._lock:
                labels = (champion.name, self._challenger.model.version)
                self._counts.update({(metric, *labels): value for metric, value in found.items()})


def _compare(ours: Prediction, theirs: Prediction) -> dict[str, float]:
    if bool(ours.classes) != bool(theirs.classes):
        return {"shadow_refused_rows": len(theirs)}
    if ours.classes:
        return {"shadow_rows": len(ours), "shadow_agreeing_rows": sum(map(str.__eq__, ours.labels, theirs.labels))}
    return {"shadow_rows": len(ours), "shadow_difference": float(np.abs(ours.values - theirs.values).sum())}
