"""How time and memory grow: with rows, with mixed columns, with file size, and over Dask workers."""

import shutil
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import faiss
import numpy as np
import polars as pl

import nearvote
from choosing import choose_k, training_set_of
from load import PREDICT, memory_mb, nearvote_command, predict_request, running, train_command
from measure import WORK, fastest, heading, row, run_parts, trained
from nearvote.tables import read_table
from nearvote.training.runner import runner_for
from nearvote_client.rows import as_rows
from tables import PUBLIC, abalone, flights, public, random_table


def served(models: Sequence[tuple[Path, Any]]) -> list[tuple[float, float]]:
    """For each model and row: a lone caller's median milliseconds, and the server's peak MB."""
    with ExitStack() as stack:
        requests = [predict_request(rows) for _, rows in models]
        servers = [
            stack.enter_context(running(nearvote_command(out), PREDICT, r))
            for (out, _), r in zip(models, requests, strict=True)
        ]
        rounds = [[s.unary(PREDICT, r, 0.5).p50_ms for s, r in zip(servers, requests, strict=True)] for _ in range(5)]
        return list(zip(np.min(rounds, axis=0).tolist(), (memory_mb(server.pid) for server in servers), strict=True))


def time_and_peak_mb(command: list[Any]) -> tuple[float, float]:
    """The peak is polled, since `getrusage` would count what this process held when it forked."""
    started, peak = time.perf_counter(), 0.0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(IndexError):  # it has just ended
                peak = memory_mb(process.pid)
            time.sleep(0.02)
    assert process.returncode == 0
    return time.perf_counter() - started, peak


def growth() -> None:
    heading(
        "Growth with the table",
        "Rows × features",
        "search",
        "train s",
        "train MB",
        "vectors MB",
        "server MB",
        "one row ms",
        "batch µs/row",
    )
    for rows, width in ((300_000, 8), (3_000_000, 8), (30_000, 100), (100_000, 100)):
        table = random_table(rows + 2000, width)
        path, out = WORK / "growth.parquet", WORK / "models" / f"growth-{rows}-{width}"
        table.head(rows).write_parquet(path)
        shutil.rmtree(out, ignore_errors=True)
        seconds, peak = time_and_peak_mb(train_command(path, "y", out, "--test-fraction", "0", "--k-max", "60"))
        model, queries = nearvote.load(out), table.tail(2000).drop("y").to_numpy()
        [(latency, memory)] = served([(out, queries[:1])])
        batch_us = fastest({"batch": partial(model.predict, queries)})["batch"] / 2000 * 1e6
        vectors_mb = rows * width * 4 / 1e6
        row(f"{rows:,} × {width}", model.search.name, seconds, peak, vectors_mb, memory, latency, batch_us)
        shutil.rmtree(out)


def embeddings() -> None:
    """Random vectors, which no tree can prune. Faiss has the same index, and one thread as the server does."""
    columns = ("search", "train s", "train MB", "vectors MB", "server MB", "over gRPC ms", "in process ms", "Faiss ms")
    heading("One column of 384 numbers", "Rows", *columns)
    path, out = WORK / "growth.parquet", WORK / "models" / "embeddings"
    for rows in (100_000, 1_000_000):
        vectors = np.random.default_rng(0).standard_normal((rows + 1, 384), np.float32)
        pl.DataFrame({"v": vectors[1:], "y": vectors[1:, 0] > 0}).write_parquet(path, compression="uncompressed")
        query = vectors[:1].copy()
        del vectors
        shutil.rmtree(out, ignore_errors=True)
        cost = time_and_peak_mb(train_command(path, "y", out, "--k", "10", "--test-fraction", "0"))
        model = nearvote.load(out)
        index, point = model.search.points.index, model.encoder.encode(as_rows(query)).points.dense
        faiss.omp_set_num_threads(1)
        times = fastest({"ours": partial(model.predict, query), "theirs": partial(index.search, point, 10)})
        [(latency, memory)] = served([(out, query)])
        row(
            f"{rows:,}",
            model.search.name,
            *cost,
            rows * 384 * 4 / 1e6,
            memory,
            latency,
            *(1000 * t for t in times.values()),
        )
    shutil.rmtree(out)


def single_rows() -> None:
    cases = {"abalone": abalone(), "flights": flights()}
    models = {
        name: (trained(name, case.train, k=case.k)[0], case.queries[:1].to_numpy()) for name, case in cases.items()
    }
    if PUBLIC:
        telco = public("Telco-Customer-Churn.csv").drop("customerID")
        mixed = trained("telco", telco, "Churn", k=25)[0]
        points = np.array(nearvote.load(mixed).search.points.vectors, float)
        plain = trained("telco-encoded", pl.DataFrame(points).with_columns(y=telco["Churn"]), k=25, scale="none")[0]
        models |= {
            "Telco, raw cells": (mixed, telco.drop("Churn").rows()[:1]),
            "Telco, already encoded": (plain, points[:1]),
        }
    heading("One row", "Model", "over gRPC ms", "in process µs")
    local = fastest({name: partial(nearvote.load(out).predict, rows) for name, (out, rows) in models.items()})
    for name, (latency, _) in zip(models, served(list(models.values())), strict=True):
        row(name, latency, local[name] * 1e6)


def reading() -> None:
    def read(path: Path) -> None:
        table = read_table(path)
        assert all(
            table.kind(column) == "number" and len(table.numbers(column)) == 1_000_000 for column in table.columns
        )

    heading("Reading 1,000,000 × 20 numbers, seconds", "Cells", "polars.read_csv", "nearvote", "ratio")
    values, path = np.random.default_rng(0).normal(size=(1_000_000, 20)), WORK / "numbers.csv"
    for name, cells in (("fractions", values.round(6)), ("whole numbers", (values * 100).astype(int))):
        pl.DataFrame(cells).write_csv(path)
        times = fastest({"polars": partial(pl.read_csv, path), "ours": partial(read, path)}, budget=8)
        row(name, times["polars"], times["ours"], f"{times['ours'] / times['polars']:.1f}×")


def cluster() -> None:
    from distributed import LocalCluster

    table, times = flights().train, {}
    training = training_set_of(table, k_max=60)
    heading(
        "Flights on one-thread Dask workers, seconds", "Workers", "choosing k", "all of `train`", "with `--tune full`"
    )
    for workers in (1, 2):
        with LocalCluster(
            n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
        ) as dask:
            address = dask.scheduler_address
            with runner_for(address) as runner:
                assert np.array_equal(choose_k(training, runner).curve.scores, choose_k(training).curve.scores)
                runs = {
                    "search": partial(choose_k, training, runner),
                    "whole": partial(trained, "cluster", table, k_max=60, scheduler=address),
                    "full": partial(trained, "cluster", table, k_max=60, tune="full", scheduler=address),
                }
                times[workers] = list(fastest(runs, rounds=3, budget=15).values())
        row(workers, *times[workers])
    row("ratio", *(f"{one / two:.2f}×" for one, two in zip(times[1], times[2], strict=True)))


if __name__ == "__main__":
    run_parts(single_rows, reading, cluster, growth, embeddings)
