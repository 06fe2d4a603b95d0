"""The dispatcher by itself, on a real model. The tests play the transport and the loop."""

import threading
import time
from dataclasses import dataclass

import numpy as np
import pytest

import nearvote
from nearvote.serving.dispatcher import Dispatcher
from nearvote.serving.exchange import Query
from nearvote.serving.registry import Registry
from nearvote.serving.settings import ServeOptions
from nearvote.serving.telemetry.call_log import CallLog
from nearvote.serving.telemetry.monitor import Monitor
from nearvote_client.rows import as_rows
from samples import ABALONE_ROWS


class Caller:
    """The least that a transport provides: one call, with one exchange."""

    method_name, peer, identity, request_id = "Predict", "test", "", ""
    is_health, is_wanted = False, True

    def __init__(self, rows):
        self.call, self.rows, self.size, self.started = self, rows, rows.nbytes, time.perf_counter()
        self.outcomes, self.holds, self.woken = [], 0, threading.Event()
        self.reply = self.fail = self.outcomes.append
        self.wake = self.woken.set

    def header(self, name):
        return ""

    def hold(self):
        self.holds += 1

    def release(self):
        self.holds -= 1


@dataclass
class ProbabilitiesQuery(Query):
    def encode(self, prediction):
        return prediction.probabilities.tobytes()


class Core:
    def __init__(self, directory, **options):
        options = ServeOptions(**options)
        self.registry = Registry({"model": directory}, options)
        self.monitor = Monitor(self.registry, True, None)
        self.dispatcher = Dispatcher(self.registry, options, 1, CallLog(options, self.monitor), self.monitor)

    def submit(self, rows):
        caller = Caller(rows)
        self.dispatcher.submit(caller, self.decode)
        return caller

    def decode(self, caller):
        return ProbabilitiesQuery(self.registry.get(""), as_rows(caller.rows), False, False, 0)

    def work(self):
        while self.dispatcher.has_work:
            self.dispatcher.work()

    def searches(self):
        """How many there were, and of how many rows in all."""
        counts = {key[2]: count for key, count in self.monitor.report().counts.items() if key[0] == "search_rows"}
        rows = counts.pop("sum", 0)
        return sum(counts.values()), rows


@pytest.fixture
def core(abalone):
    core = Core(abalone, max_request_bytes=2**18)
    yield core
    core.dispatcher.close()


def answer_alone(directory, rows):
    return [nearvote.load(directory).predict(rows).probabilities.tobytes()]


def test_waiting_requests_are_merged_into_one_search_and_each_gets_its_own_answer(core, abalone):
    callers = [core.submit(rows) for rows in np.split(ABALONE_ROWS[:6], [1, 4])]
    assert [caller.outcomes for caller in callers] == [[], [], []]
    core.work()
    assert core.searches() == (1, 6)
    assert [caller.outcomes for caller in callers] == [answer_alone(abalone, caller.rows) for caller in callers]


def test_one_callers_mistake_stays_theirs(core, abalone):
    good, bad = core.submit(ABALONE_ROWS[:2]), core.submit(ABALONE_ROWS[:2] * [[1], [np.inf]])
    core.work()
    assert good.outcomes == answer_alone(abalone, good.rows)
    [failure] = bad.outcomes
    assert (failure.status, failure.error.row, failure.error.feature) == ("INVALID_ARGUMENT", 1, "length")


def test_no_search_is_made_for_a_caller_who_has_left(core):
    caller = core.submit(ABALONE_ROWS[:1])
    caller.is_wanted = False
    core.work()
    assert [failure.status for failure in caller.outcomes] == ["DEADLINE_EXCEEDED"]
    assert core.searches() == (0, 0)


def test_a_heavy_request_runs_off_the_loop_and_is_answered_on_it(core, abalone):
    caller = core.submit(ABALONE_ROWS[:4000])
    assert caller.woken.wait(60)
    assert (caller.holds, caller.outcomes) == (1, [])
    core.work()
    assert (caller.holds, caller.outcomes) == (0, answer_alone(abalone, caller.rows))


def test_heavy_requests_past_the_budget_are_refused_while_light_ones_pass(core, abalone):
    heavy = [core.submit(ABALONE_ROWS[:4000]) for _ in range(5)]
    light = core.submit(ABALONE_ROWS[:1])
    assert [failure.status for caller in heavy for failure in caller.outcomes] == ["RESOURCE_EXHAUSTED"]
    core.work()
    assert light.outcomes == answer_alone(abalone, light.rows)
