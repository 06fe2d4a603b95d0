"""Faiss's ambient settings: changed for the length of a call, and given back to whoever else uses Faiss."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import faiss

_lock = threading.Lock()
_RESERVOIR_FROM_K = 32
_earlier: list[tuple[int, int]] = []
"""The values before each change that is still in force."""


def on_one_thread(call: Callable[..., Any], *arguments: Any) -> Any:
    """Run a Faiss call without OpenMP's threads. That setting is per thread."""
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        return call(*arguments)
    finally:
        faiss.omp_set_num_threads(before)


def product_rows(width: int) -> int:
    """From about this many queries on, a matrix product beats comparing them one by one."""
    return 4 + min(width // 16, 32)


@contextmanager
def matrix_products(width: int) -> Iterator[None]:
    """By itself Faiss multiplies matrices only from 128,000 query values on, and is up to 7 times slower below.

    It also keeps the k best in a heap up to k = 100, although its reservoir is quicker well before that. Both
    settings are process-wide. Another thread that meets them may round differently, which the margin allows for.
    """
    settings = faiss.cvar
    with _lock:
        _earlier.append((settings.distance_compute_blas_threshold, settings.distance_compute_min_k_reservoir))
        settings.distance_compute_min_k_reservoir = _RESERVOIR_FROM_K
        settings.distance_compute_blas_threshold = product_rows(width) * width
    try:
        yield
    finally:
        with _lock:
            settings.distance_compute_blas_threshold, settings.distance_compute_min_k_reservoir = _earlier.pop()
