"""The dispatcher by itself, on a real model. The tests play the transport and the loop."""

import threading
import time
from dataclasses import dataclass

import numpy as np
import pytest

import nearvote
from nearvote.serving.core import Core
from nearvote.serving.dispatcher import Dispatcher
from nearvote.serving.exchange import Query
from nearvote.serving.settings import ServeOptions
from nearvote_client import ResourceExhaustedError
from nearvote_client.details import PLAIN
from nearvote_client.rows import as_rows
from samples import ABALONE_ROWS


class Caller:
    """The least that a transport provides: one call, with one exchange."""

    method_name, identity, request_id = "Predict", "", ""
    is_health, is_wanted, reserved, waiting_since = False, True, 0, None

    def __init__(self, rows, peer):
        self.peer = peer
        self.call, self.rows, self.size, self.started = self, rows, rows.nbytes, time.perf_counter()
        self.outcomes, self.holds, self.woken = [], 0, threading.Event()
        self.reply = self.fail = self.outcomes.append
        self.wake = self.woken.set

    def header(self, name):
        return ""

    def abort(self):
        self.is_wanted = False

    def hold(self):
        self.holds += 1

    def release(self):
        self.holds -= 1


@dataclass
class ProbabilitiesQuery(Query):
    def encode(self, prediction):
        return prediction.probabilities.tobytes()


class Loop:
    def __init__(self, directory, **options):
        self.core = Core({"model": directory}, ServeOptions(metrics_port=0, **options))
        self.dispatcher = Dispatcher(self.core)

    def submit(self, rows, peer="one"):
        caller = Caller(rows, peer)
        self.dispatcher.submit(caller, self.decode)
        return caller

    def decode(self, caller):
        return ProbabilitiesQuery(self.core.registry.get(""), as_rows(caller.rows), PLAIN, False, 0)

    def work(self):
        while self.dispatcher.has_work:
            self.dispatcher.work()

    def searches(self):
        """How many there were, and of how many rows in all."""
        counts = {key[2]: count for key, count in self.core.monitor.report().counts.items() if key[0] == "search_rows"}
        rows = counts.pop("sum", 0)
        return sum(counts.values()), rows


@pytest.fixture
def loop(abalone):
    loop = Loop(abalone)
    yield loop
    loop.core.close()


def answer_alone(directory, rows):
    return [nearvote.load(directory).predict(rows).probabilities.tobytes()]


def test_waiting_requests_are_merged_into_one_search_and_each_gets_its_own_answer(loop, abalone):
    callers = [loop.submit(rows) for rows in np.split(ABALONE_ROWS[:6], [1, 4])]
    assert [caller.outcomes for caller in callers] == [[], [], []]
    loop.work()
    assert loop.searches() == (1, 6)
    assert [caller.outcomes for caller in callers] == [answer_alone(abalone, caller.rows) for caller in callers]


def test_one_callers_mistake_stays_theirs(loop, abalone):
    good, bad = loop.submit(ABALONE_ROWS[:2]), loop.submit(ABALONE_ROWS[:2] * [[1], [np.inf]])
    loop.work()
    assert good.outcomes == answer_alone(abalone, good.rows)
    [failure] = bad.outcomes
    assert (failure.status, failure.error.row, failure.error.feature) == ("INVALID_ARGUMENT", 1, "length")


def test_no_search_is_made_for_a_caller_who_has_left(loop):
    caller = loop.submit(ABALONE_ROWS[:1])
    caller.is_wanted = False
    loop.work()
    assert [failure.status for failure in caller.outcomes] == ["DEADLINE_EXCEEDED"]
    assert loop.searches() == (0, 0)


def test_a_heavy_request_runs_off_the_loop_and_is_answered_on_it(loop, abalone):
    caller = loop.submit(ABALONE_ROWS[:4000])
    assert caller.woken.wait(60)
    assert (caller.holds, caller.outcomes) == (1, [])
    loop.work()
    assert (caller.holds, caller.outcomes) == (0, answer_alone(abalone, caller.rows))


def test_a_short_heavy_request_does_not_wait_for_long_ones(loop, abalone):
    long = [loop.submit(np.tile(ABALONE_ROWS, (23, 1)), peer) for peer in ("one", "two")]
    short = loop.submit(ABALONE_ROWS[:4000], "three")
    assert short.woken.wait(60)
    assert not any(caller.woken.is_set() for caller in long)
    loop.work()
    assert short.outcomes == answer_alone(abalone, short.rows)


def test_one_connection_gets_half_of_the_budget_at_most(loop, abalone):
    budget = loop.core.budget
    budget.reserve(Caller(ABALONE_ROWS, "one"), budget.limit // 2)
    greedy, light, other = loop.submit(ABALONE_ROWS), loop.submit(ABALONE_ROWS[:1]), loop.submit(ABALONE_ROWS, "two")
    assert other.woken.wait(60)
    loop.work()
    assert [failure.status for failure in greedy.outcomes] == ["RESOURCE_EXHAUSTED"]
    assert [light.outcomes, other.outcomes] == [answer_alone(abalone, each.rows) for each in (light, other)]


def test_a_full_budget_drops_a_caller_who_stalls_but_not_one_who_is_being_served(loop):
    budget, holders = loop.core.budget, [Caller(ABALONE_ROWS, peer) for peer in ("one", "two", "three")]
    for holder in holders[:2]:
        budget.reserve(holder, budget.limit * 2 // 5)
    with pytest.raises(ResourceExhaustedError):
        budget.reserve(holders[2], budget.limit // 4)
    holders[1].waiting_since = time.monotonic() - 5
    budget.reserve(holders[2], budget.limit // 4)
    assert [holder.is_wanted for holder in holders] == [True, False, True]
    for holder in holders:
        budget.release(holder)
    assert budget.total == 0
