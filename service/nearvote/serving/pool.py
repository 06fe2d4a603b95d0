"""Answers heavy requests on threads of their own, a block of rows at a time, so that callers can take turns."""

import os
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from nearvote.serving.budget import overloaded
from nearvote.serving.exchange import Exchange, Query
from nearvote.serving.telemetry.monitor import Monitor
from nearvote.serving.turns import Turns
from nearvote_client.details import PLAIN
from nearvote_client.errors import DeadlineExceededError
from nearvote_client.results import Prediction, concatenate

_TURN_SECONDS = 0.02
_TURNS_WHEN_ALONE = 3
_NICENESS = 10
"""With every core at heavy work, a loop that has a single row to answer need not wait for a time slice to end."""
_FEWEST_ROWS, _MOST_ROWS = 16, 2048


def too_late() -> DeadlineExceededError:
    return DeadlineExceededError("the deadline passed, or the caller left, before the answer was ready")


@dataclass(eq=False)
class Job:
    exchange: Exchange
    decode: Callable[[], Query]
    """It is called on a thread of the pool, since decoding a large request would itself hold up a loop."""
    answered: Callable[[Query, Prediction], None]
    failed: Callable[[Exception], None]
    """One of the two is called, on a thread of the pool."""
    seconds: float
    """About how much work is left."""

    query: Query | None = None
    seconds_per_row: float = 0.0
    next_row: int = 0
    running: int = 0
    outcomes: dict[int, Prediction | Exception] = field(default_factory=dict)
    """By the first row of each block."""
    has_failed: bool = False

    @property
    def rows_left(self) -> int:
        return 0 if self.query is None or self.has_failed else len(self.query.rows.values) - self.next_row


class Pool:
    """Safe on any thread."""

    def __init__(self, threads: int, max_backlog: float, monitor: Monitor) -> None:
        self._thread_count, self._max_backlog, self._monitor = threads, max_backlog, monitor
        self._jobs: set[Job] = set()
        self._turns = Turns[Job]()
        self._changed = threading.Condition()
        self._closed = False
        self._threads = [threading.Thread(target=self._run, name="nearvote-heavy", daemon=True) for _ in range(threads)]
        for thread in self._threads:
            thread.start()

    def submit(self, job: Job) -> None:
        """Under overload, only a caller who has nothing waiting is let in. The two longest jobs are no backlog."""
        peer = job.exchange.call.peer
        with self._changed:
            backlog = sum(sorted(each.seconds for each in self._jobs)[:-2]) / self._thread_count
            if backlog > self._max_backlog and any(each.exchange.call.peer == peer for each in self._jobs):
                raise overloaded()
            self._jobs.add(job)
            self._line_up(job)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _line_up(self, job: Job) -> None:
        self._turns.put(job.exchange.call.peer, job)
        self._changed.notify()

    def _run(self) -> None:
        if sys.platform == "linux":  # Elsewhere this would slow the whole process.
            os.nice(_NICENESS)
        while self._take_turn():
            pass

    def _take_turn(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._turns.callers or self._closed)
            if self._closed:
                return False
            job = self._turns.take()
            if job.has_failed:  # It failed while it waited for this turn.
                return True
            block, is_decoded = self._claim(job), job.query is not None
        outcome = self._attempt(job, block)
        with self._changed:
            job.running -= 1
            if outcome is not None:
                job.outcomes[block.start] = outcome
                job.has_failed |= isinstance(outcome, Exception)
            if not is_decoded and job.rows_left:
                self._line_up(job)
            if job.running or job.rows_left:
                return True
            self._jobs.remove(job)
        self._finish(job)
        return True

    def _claim(self, job: Job) -> slice:
        """The job's next rows, which are none before it is decoded. Other threads may take the rest meanwhile."""
        job.running += 1
        if job.query is None:
            return slice(0, 0)
        seconds = _TURN_SECONDS * (_TURNS_WHEN_ALONE if len(self._jobs) == 1 else 1)
        even_share = -(-len(job.query.rows.values) // self._thread_count)
        is_slow = job.query.loaded.model.encoder.schema.is_slow or job.query.details is not PLAIN
        fewest = 1 if is_slow else _FEWEST_ROWS
        count = min(job.rows_left, max(fewest, min(int(seconds / job.seconds_per_row), even_share, _MOST_ROWS)))
        job.next_row += count
        job.seconds = job.rows_left * job.seconds_per_row
        if job.rows_left:
            self._line_up(job)
        return slice(job.next_row - count, job.next_row)

    def _attempt(self, job: Job, block: slice) -> Prediction | Exception | None:
        try:
            if not job.exchange.call.is_wanted:
                return too_late()
            if (query := job.query) is None:
                query = job.decode()
                job.seconds_per_row, job.query = query.loaded.seconds_for(query.details), query
                return None
            started, model = time.thread_time(), query.loaded.model
            encoded = model.encoder.encode(
                query.rows.take(block), query.first_row + block.start, flag_missing=query.flag_missing
            )
            prediction = model.answer(encoded, query.details)
            job.seconds_per_row = max(time.thread_time() - started, 1e-6) / len(prediction)
            self._monitor.answered(query.loaded, encoded, prediction)
        except Exception as error:
            return error
        return prediction

    def _finish(self, job: Job) -> None:
        outcomes = [job.outcomes.pop(start) for start in sorted(job.outcomes)]
        try:
            for outcome in outcomes:
                if isinstance(outcome, Exception):
                    return job.failed(outcome)
            assert job.query is not None
            prediction = concatenate([each for each in outcomes if isinstance(each, Prediction)])
            outcomes.clear()
            job.answered(job.query, prediction)
        except Exception as error:
            job.failed(error)
