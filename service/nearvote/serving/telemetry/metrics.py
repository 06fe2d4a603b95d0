"""Adds up the workers' reports, and serves the totals to Prometheus."""

import math
import threading
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from nearvote.model.arrays import Ints
from nearvote.model.features.drift import FEWEST_ROWS, Profile
from nearvote.serving.settings import ServeOptions
from nearvote_client.errors import InvalidInputError

Key = tuple[Any, ...]
"""A metric's name, then its label values. A histogram's ends in a bucket's number, or "sum"."""

COUNTERS = {
    "calls": ("Requests ended, by status. Each message of a stream is one.", "method", "code"),
    "rows": ("Rows answered.", "model"),
    "predictions": ("Rows by predicted class.", "model", "class"),
    "review_rows": ("Rows flagged for review.", "model"),
    "missing_values": ("Missing values that were imputed.", "model", "feature"),
    "unseen_levels": ("Levels that training never saw.", "model", "feature"),
    "reloads": ("Attempts by a worker to load a promoted version.", "model", "result"),
    "worker_restarts": ("Workers that died and were replaced.",),
    "log_lines_dropped": ("Log lines that were dropped because standard error was not being read.",),
    "shadow_rows": ("Rows that the shadow version answered too.", "model", "version"),
    "shadow_agreeing_rows": ("Rows where it gave the same class.", "model", "version"),
    "shadow_difference": ("The sum of its absolute differences, for regression.", "model", "version"),
    "shadow_refused_rows": ("Rows that it could not answer.", "model", "version"),
}
HISTOGRAMS = {
    "call_seconds": ("From a request's arrival to its reply.", "method"),
    "request_rows": ("Rows per request.", "model"),
    "search_rows": ("Rows per search, after merging and splitting requests.", "model"),
}
_ROWS = [4.0**power for power in range(9)]
BUCKETS = {
    "call_seconds": [float(f"{step}e{power}") for power in range(-4, 2) for step in (1, 2.5, 5)],
    "request_rows": _ROWS,
    "search_rows": _ROWS,
}


class Report(NamedTuple):
    counts: Counter[Key]
    histograms: dict[tuple[str, str], tuple[tuple[str, ...], Profile, Ints]]
    """By model and version: the feature names, the training profile and the new rows' counts in its bins."""
    versions: dict[str, str]
    stale: set[str]


class Metrics:
    """Safe on any thread. Totals outlive the worker that counted them."""

    def __init__(self, options: ServeOptions) -> None:
        from prometheus_client import CollectorRegistry, start_http_server

        self._window, self._lock = options.drift_rows, threading.Lock()
        self._counts: Counter[Key] = Counter({("worker_restarts",): 0})
        self._recent: dict[tuple[str, str], tuple[tuple[str, ...], Profile, Any]] = {}
        self._workers: dict[int, Report] = {}
        registry = CollectorRegistry()
        registry.register(self)
        try:
            self._http, _ = start_http_server(options.metrics_port or 0, options.metrics_host, registry)
        except OSError as error:
            raise InvalidInputError(
                f"cannot serve metrics on {options.metrics_host}:{options.metrics_port}: {error.strerror}"
            ) from None
        self.port: int = self._http.server_port

    def add(self, worker: int, report: Report) -> None:
        with self._lock:
            self._workers[worker] = report
            self._counts.update(report.counts)
            # Present from the start, so that an alert on their increase sees the first one.
            self._counts.update(
                {("reloads", model, result): 0 for model in report.versions for result in ("ok", "failed")}
            )
            for key, (names, profile, bins) in report.histograms.items():
                before = self._recent[key][2] * math.exp(-bins[0].sum() / self._window) if key in self._recent else 0.0
                self._recent[key] = (names, profile, before + bins)
            self._recent = {key: self._recent[key] for key in self._serving() if key in self._recent}

    def replace_worker(self, worker: int) -> None:
        with self._lock:
            self._workers.pop(worker, None)
            self._counts["worker_restarts",] += 1

    def close(self) -> None:
        self._http.shutdown()
        self._http.server_close()

    def collect(self) -> Iterator[Any]:
        """Called by prometheus-client for each scrape."""
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

        with self._lock:
            counts, recent, serving = self._counts.copy(), dict(self._recent), self._serving()
            stale = {model for report in self._workers.values() for model in report.stale}
        for name, (text, *labels) in COUNTERS.items():
            counter = CounterMetricFamily(f"nearvote_{name}", text, labels=labels)
            for key in (key for key in counts if key[0] == name):
                counter.add_metric(key[1:], counts[key])
            yield counter
        for name, (text, *labels) in HISTOGRAMS.items():
            histogram = HistogramMetricFamily(f"nearvote_{name}", text, labels=labels)
            bounds = [*map(str, BUCKETS[name]), "+Inf"]
            for label in {key[1] for key in counts if key[0] == name}:
                totals = accumulate(counts[name, label, bucket] for bucket in range(len(bounds)))
                histogram.add_metric([label], list(zip(bounds, totals, strict=True)), counts[name, label, "sum"])
            yield histogram

        workers = GaugeMetricFamily("nearvote_workers", "Workers serving each version.", labels=["model", "version"])
        behind = GaugeMetricFamily(
            "nearvote_model_stale", "1 if the current version cannot be loaded.", labels=["model"]
        )
        drift = GaugeMetricFamily(
            "nearvote_feature_drift",
            "Population stability index of recent rows.",
            labels=["model", "version", "feature"],
        )
        for key, count in serving.items():
            workers.add_metric(key, count)
        for model in {model for model, _ in serving}:
            behind.add_metric([model], model in stale)
        for key, (names, profile, bins) in recent.items():
            if bins[0].sum() >= FEWEST_ROWS:
                for feature, index in zip(names, profile.drift(bins), strict=True):
                    drift.add_metric([*key, feature], index)
        yield from (workers, behind, drift)

    def _serving(self) -> Counter[tuple[str, str]]:
        return Counter(pair for report in self._workers.values() for pair in report.versions.items())
