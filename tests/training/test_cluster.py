"""A real Dask scheduler and two worker processes give what a local run gives."""

import os
import signal

import polars as pl
import pytest
from distributed import Client, LocalCluster
from polars.testing import assert_frame_equal

from embedders import tickets, write_embedder
from nearvote.commands.evaluate import evaluate_table
from nearvote.commands.predict import TablePrediction
from nearvote.commands.train import train
from nearvote.options import EvaluateOptions, PredictOptions, TrainOptions
from nearvote.store.directory import find_version
from nearvote.training import runner
from nearvote_client import InvalidInputError, UnavailableError
from samples import blobs, customers, frame
from servers import eventually, free_port


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    ) as cluster:
        yield cluster


def assert_same_training(table, tmp_path, scheduler, progress=lambda *_: None, **options):
    local = train(table, TrainOptions(out=tmp_path / "local", **options))
    remote = train(table, TrainOptions(out=tmp_path / "remote", scheduler=scheduler, **options), progress)
    assert [remote[key] for key in ("k", "cv", "test", "tuning")] == [
        local[key] for key in ("k", "cv", "test", "tuning")
    ]
    for path in find_version(tmp_path / "local").glob("*.npy"):
        assert (find_version(tmp_path / "remote") / path.name).read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    "options", [{"tune": "full", "calibrate": True}, {"model": "linear-svm"}, {"tune": "learned", "folds": 2}]
)
def test_training(cluster, tmp_path, options):
    assert_same_training(customers(), tmp_path, cluster.scheduler_address, target="churn", **options)


@pytest.mark.parametrize("way", ["text", "embed"])
def test_messages_within_groups(cluster, tmp_path, way):
    table = tickets(300).with_columns(tenant=pl.int_range(pl.len()) % 3)
    options = {way: "message"} | ({"embedder": write_embedder(tmp_path)} if way == "embed" else {})
    assert_same_training(table, tmp_path, cluster.scheduler_address, target="y", within="tenant", **options)
    asked = {"model": tmp_path / "local", "neighbors": 2, "explain": True}
    local, remote = (
        pl.concat(TablePrediction(table, PredictOptions(**asked, scheduler=scheduler)))
        for scheduler in (None, cluster.scheduler_address)
    )
    assert_frame_equal(local, remote, check_exact=True)


def test_predict_and_evaluate_a_folder_of_parquet_files(cluster, churn, tmp_path):
    for part in range(3):
        customers(500, seed=part).write_parquet(tmp_path / f"part-{part}.parquet")
    places = ({"model": churn}, {"model": churn, "scheduler": cluster.scheduler_address})
    local, remote = (pl.concat(TablePrediction(tmp_path, PredictOptions(**place))) for place in places)
    assert_frame_equal(local, remote, check_exact=True)
    assert local["customer"][[0, 500, 1499]].to_list() == ["C-0-0000", "C-1-0000", "C-2-0499"]
    local, remote = (evaluate_table(tmp_path, EvaluateOptions(**place)) for place in places)
    assert local == remote
    customers(9).with_columns(spend=1e30).write_parquet(tmp_path / "part-3.parquet")
    with pytest.raises(InvalidInputError, match='feature "spend"'):
        list(TablePrediction(tmp_path, PredictOptions(**places[1])))


def test_a_worker_killed_midway(cluster, tmp_path):
    with Client(cluster, set_as_default=False) as client:
        victims = list(client.run(os.getpid).values())[:1]

    def kill_one(stage, done, total):
        if stage == "Cross-validating" and done and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    x, _ = blobs(110_000)
    assert_same_training(frame(x, x[:, 0] * x[:, 1]), tmp_path, cluster.scheduler_address, kill_one, target="y")
    assert not victims


def test_an_unreachable_scheduler_is_named(fit):
    with pytest.raises(UnavailableError, match=r"no Dask scheduler answers at 127\.0\.0\.1"):
        fit(customers(), "churn", scheduler=f"127.0.0.1:{free_port()}")


def test_the_loss_of_the_last_worker_is_an_error(monkeypatch):
    monkeypatch.setattr(runner, "WORKER_SECONDS", 1)
    with (
        LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None, silence_logs=50) as cluster,
        runner.runner_for(cluster.scheduler_address) as tasks,
    ):
        cluster.scale(0)
        eventually(lambda: not cluster.scheduler.workers)
        with pytest.raises(UnavailableError, match="no workers for 1 s"):
            list(tasks.map(abs, [(1,)]))
