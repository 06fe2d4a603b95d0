"""Promotions, overload, workers and stopping, under load."""

import os
import queue
import signal
import subprocess

import grpc
import numpy as np
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import nearvote
from nearvote.store.directory import POINTER, Promotion, find_version, promote, read_pointer
from nearvote_client import Client, DeadlineExceededError, UnavailableError, VersionMismatchError
from nearvote_client.connection import Stub
from nearvote_client.rows import as_rows
from nearvote_client.wire import request_for
from samples import ABALONE_ROWS, assert_same, blobs, frame
from servers import NEARVOTE, ServerProcess, eventually, serving, steady_load

X, Y = blobs(20_000, 16, apart=0.3)
CHECK, STATUS = health_pb2.HealthCheckRequest(), health_pb2.HealthCheckResponse


def train(out, table=None, **options):
    return nearvote.train(frame(X, Y) if table is None else table, target="y", out=out, folds=2, **options)["version"]


def point_at(out, version):
    """As if the version were damaged after `promote` had checked it."""
    pointer = read_pointer(out)
    promotions = (*pointer.promotions, Promotion(version=version, time="", user=""))
    (out / "draft").write_text(pointer.model_copy(update={"promotions": promotions}).model_dump_json())
    (out / "draft").replace(out / POINTER)


def train_damaged(out):
    version = train(out, k=3, promote=False)
    (find_version(out, version) / "index.faiss").write_bytes(b"damaged")
    return version


@pytest.fixture(scope="module")
def slow_model(tmp_path_factory):
    out = tmp_path_factory.mktemp("slow")
    train(out, k=5, metric="manhattan")
    return out


def test_fifty_promotions_under_load(tmp_path):
    good, damaged = [train(tmp_path, k=k) for k in (1, 4, 15)], train_damaged(tmp_path)
    expected = {version: nearvote.load(tmp_path, version=version).predict(X[:20]) for version in good}
    with ServerProcess(tmp_path, "--metrics-port", 0) as server, Client(server.address) as client:
        with steady_load(lambda: client.predict(X[:20])) as (answers, errors):
            memory = []
            for number in range(50):
                before = len(server.events("reload failed"))
                if number % 5 == 4:
                    point_at(tmp_path, damaged)
                    eventually(lambda: len(server.events("reload failed")) > before)  # noqa: B023
                else:
                    promote(tmp_path, good[number % 3])
                    eventually(lambda: client.get_model().version == good[number % 3])  # noqa: B023
                memory.append(psutil.Process(server.process.pid).memory_info().rss)
        assert errors == []
        for answer in answers:
            assert_same(answer, expected[answer.version])
        assert {answer.version for answer in answers} == set(good)
        assert memory[-1] - memory[9] < 20e6  # each version maps 2 MB
        assert "index.faiss is damaged" in server.events("reload failed")[0]["reason"]
        eventually(lambda: server.metric("reloads_total", result="failed") == 10 and server.metric("model_stale") == 1)


def test_the_parts_of_a_large_input_come_from_one_version(tmp_path):
    versions = [train(tmp_path, k=k) for k in (1, 15)]
    expected = {version: nearvote.load(tmp_path, version=version).predict(X) for version in versions}
    with serving(tmp_path, max_rows=256) as address, Client(address) as client:
        with steady_load(lambda: client.predict(X), threads=1) as (answers, errors):
            for version in versions * 4:
                promote(tmp_path, version)
                eventually(lambda: client.get_model().version == version)  # noqa: B023
        assert answers
        assert errors == []
        for answer in answers:
            assert_same(answer, expected[answer.version])


def test_reordered_features_are_never_read_by_position(tmp_path):
    table = frame(*blobs())
    first, second = train(tmp_path, table), train(tmp_path, table.select("x1", "x0", "x2", "x3", "y"))
    promote(tmp_path, second)
    with serving(tmp_path) as address, Client(address) as client:
        with pytest.raises(VersionMismatchError, match="--accept-order"):
            client.predict([[1, 2, 3, 4]])
        assert client.predict(table).version == client.predict([[1, 2, 3, 4]], version=second).version == second
        for version, accept in ((first, False), (second, True)):
            promote(tmp_path, version, accept_order=accept)
            eventually(lambda: client.get_model().version == version)  # noqa: B023
            assert client.predict([[1, 2, 3, 4]]).version == version


def test_sigterm_lets_open_calls_finish(abalone):
    with (
        ServerProcess(abalone) as server,
        Client(server.address) as client,
        grpc.insecure_channel(server.address) as channel,
    ):
        health, batches = health_pb2_grpc.HealthStub(channel), queue.Queue()
        watch, stream = health.Watch(CHECK), client.predict_stream(iter(batches.get, None))
        batches.put(ABALONE_ROWS[:1].tolist())
        assert (next(watch).status, len(next(stream))) == (STATUS.SERVING, 1)
        server.process.terminate()
        assert next(watch).status == health.Check(CHECK).status == STATUS.NOT_SERVING
        with pytest.raises(UnavailableError, match="shutting down"):
            client.predict(ABALONE_ROWS[:1])
        batches.put(ABALONE_ROWS.tolist())
        batches.put(None)
        assert [len(answer) for answer in stream] == [4177]
        assert server.process.wait(30) == 0


def test_a_client_of_two_servers_loses_no_call_when_one_stops(abalone):
    with (
        ServerProcess(abalone, "--metrics-port", 0) as first,
        serving(abalone) as second,
        Client([first.address, second]) as client,
    ):
        with steady_load(lambda: client.predict(ABALONE_ROWS[:1])) as (answers, errors):
            eventually(lambda: 100 < first.metric("rows_total") < len(answers))
            first.process.terminate()
            first.process.wait(30)
            so_far = len(answers)
            eventually(lambda: len(answers) > so_far + 50)
        assert errors == []


def test_workers_share_the_port_and_a_killed_one_is_replaced(tmp_path):
    version, damaged = train(tmp_path, k=3), train_damaged(tmp_path)
    audit = tmp_path / "audit"
    with ServerProcess(tmp_path, "--workers", 2, "--metrics-port", 0, "--log-calls", "--audit-log", audit) as server:
        for workers in ("1", "2"):
            port = server.address.rpartition(":")[2]
            second = subprocess.run(
                [*NEARVOTE, "serve", tmp_path, "--port", port, "--workers", workers], capture_output=True, timeout=60
            )
            assert (second.returncode, b"Address already in use" in second.stderr) == (2, True)

        def reach_both():
            with Client(server.address) as client:
                for _ in range(20):
                    client.predict(X[:1])
            return len(pids := {each["pid"] for each in server.events("call")}) == 2 and pids

        victim = min(eventually(reach_both))
        eventually(lambda: server.metric("rows_total") == len(audit.read_text().splitlines()))
        point_at(tmp_path, damaged)
        with Client(server.address) as client, steady_load(lambda: client.predict(X[:1]).version) as (versions, errors):
            eventually(lambda: len(versions) > 50)
            os.kill(victim, signal.SIGKILL)
            eventually(lambda: server.events("worker replaced"), seconds=60)
        assert (errors, set(versions)) == ([], {version})
        eventually(
            lambda: (server.metric("workers", version=version), server.metric("worker_restarts_total")) == (2, 1)
        )
        children = psutil.Process(server.process.pid).children()
    assert server.process.returncode == 0
    assert not psutil.wait_procs(children, timeout=10)[1]


def test_the_workers_of_a_killed_supervisor_delete_its_copy_of_the_model(abalone, tmp_path):
    with ServerProcess(abalone, "--workers", 2, env=os.environ | {"TMPDIR": str(tmp_path)}) as server:
        assert list(tmp_path.rglob("index.faiss"))
        server.process.kill()
        eventually(lambda: not list(tmp_path.glob("nearvote-*")))


@pytest.mark.parametrize("rows", [20, 2000])
def test_overload_is_refused_while_health_and_accepted_calls_are_answered(slow_model, rows):
    request = request_for(as_rows(X[:rows]), {})
    with serving(slow_model, search="flat", max_backlog=0.05) as address, grpc.insecure_channel(address) as channel:
        calls = [Stub(channel).predict.future(request) for _ in range(8000 // rows + 20)]
        assert health_pb2_grpc.HealthStub(channel).Check(CHECK, timeout=9).status == STATUS.SERVING
        assert {call.code() for call in calls} == {grpc.StatusCode.OK, grpc.StatusCode.RESOURCE_EXHAUSTED}
        assert Stub(channel).predict(request).version


def test_a_huge_batch_holds_up_no_single_row_and_is_dropped_at_its_deadline(slow_model):
    request = request_for(as_rows(np.tile(X, (5, 1))), {})
    with (
        ServerProcess(slow_model, "--search", "flat", "--metrics-port", 0) as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        huge = Stub(channel).predict.future(request)
        eventually(lambda: server.metric("rows_total"))
        with Client(server.address) as client:
            assert len(client.predict(X[:1])) == 1
        assert not huge.done()
        huge.cancel()
        eventually(lambda: server.metric("calls_total", code="DEADLINE_EXCEEDED") == 1)
        with Client(server.address, timeout=0.02) as client, pytest.raises(DeadlineExceededError):
            client.predict(X[:4000])
        assert server.metric("rows_total") < 100_000


def test_the_server_starts_without_the_trainers_libraries_or_a_place_for_its_cache(abalone):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1", "NUMBA_CACHE_LOCATOR_CLASSES": "ZipCacheLocator"}
    with ServerProcess(abalone, "--search", "pruned", env=environment) as server, Client(server.address) as client:
        assert_same(client.predict(ABALONE_ROWS), nearvote.load(abalone).predict(ABALONE_ROWS))
    imported = {line.rpartition("|")[2].strip() for line in server.lines}
    assert "faiss" in imported
    assert not imported & {"polars", "sklearn", "jinja2"}
