"""Spreads blocks of rows over the cores that this process may use."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

_FEWEST_ROWS = 64
_MOST_ROWS = 4096


@cache
def cores() -> int:
    """The CPUs available, after affinity and a container's quota."""
    import loky  # It is what joblib counts with, and takes less than half as long to import.

    return loky.cpu_count()


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def one_blas_thread() -> AbstractContextManager[Any]:
    """BLAS knows nothing of a container's quota, and rounds differently for each number of threads.

    The setting is process-wide, and the first thread to leave may undo it. So threads whose rounding matters must all
    be inside one such block.
    """
    return _blas().limit(limits=1)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores(), thread_name_prefix="nearvote")


if hasattr(os, "register_at_fork"):  # a child inherits the pool but not its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def in_background(task: Callable[..., T], *arguments: Any) -> Future[T]:
    """Start work that keeps one core busy, while the caller goes on with its own.

    The task must not wait for another background task, since they share one pool.
    """
    return _pool().submit(task, *arguments)


def map_blocks(work: Callable[[slice], T], count: int, threads: int | None = None, size: int = 0) -> list[T]:
    """Call `work` on consecutive slices of `count` rows, and return the results in order.

    Slices of at most `size` rows are the same on any machine; without it, they suit the number of threads.
    If any block fails, the error of the earliest one is raised.
    """
    if count <= _FEWEST_ROWS:
        return [work(slice(0, count))]
    threads = threads or cores()
    blocks = min(threads * -(-count // (threads * _MOST_ROWS)), -(-count // _FEWEST_ROWS))
    blocks = -(-count // size) if size else blocks
    waiting = iter(range(blocks))
    results: dict[int, T] = {}
    failures: dict[int, BaseException] = {}

    def drain() -> None:
        while not failures and (block := next(waiting, None)) is not None:
            try:
                results[block] = work(slice(count * block // blocks, count * (block + 1) // blocks))
            except BaseException as error:
                failures[block] = error

    # The caller works too, so a busy pool slows this call but cannot stall it.
    others = [_pool().submit(drain) for _ in range(min(threads, blocks) - 1)]
    drain()
    for other in others:
        if not other.cancel():
            other.result()
    if failures:
        raise failures[min(failures)]
    return [results[block] for block in range(blocks)]
