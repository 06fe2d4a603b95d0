"""Replicas that stop under load, and polite callers beside rude ones. All traffic stays on loopback."""

import multiprocessing
import os
import queue
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import grpc
import numpy as np

from load import PREDICT, STREAM, free_port, memory_mb, nearvote_command, predict_request
from measure import heading, row, trained
from nearvote.serving.settings import ServeOptions
from nearvote.serving.supervisor import serve
from nearvote_client import Client, NearvoteError, UnavailableError
from nearvote_client.v1 import prediction_pb2 as pb
from tables import abalone

STOPS, IDLE_STREAMS, SLOW_READERS, HEAVY_ROWS, SECONDS = 200, 1024, 30, 100_000, 10
MOST_SECONDS = 1200
"""No helper process outlives this."""

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["nearvote.serving.worker"])  # so that 200 starts do not import 200 times


@contextmanager
def in_background(target: Callable[..., None], *arguments: Any) -> Iterator[None]:
    process = processes.Process(target=target, args=arguments, daemon=True)
    process.start()
    try:
        yield
    finally:
        process.terminate()
        process.join()


def until_time_is_up(action: Callable[[], object]) -> None:
    deadline = time.monotonic() + MOST_SECONDS
    while time.monotonic() < deadline:
        action()


def spin() -> None:
    until_time_is_up(lambda: None)


def replica(out: Path, port: int) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    serve({"abalone": out}, ServeOptions(port=port))


def wait_until_up(port: int) -> None:
    with Client(f"127.0.0.1:{port}") as client:
        for _ in range(60):
            with suppress(UnavailableError):
                client.get_model()
                return
    raise SystemExit("the server did not start")


def stop_replicas(out: Path, rows: np.ndarray) -> None:
    steady, outcomes = free_port(), list[str]()

    def call_until(client: Client, done: threading.Event) -> None:
        while not done.is_set():
            try:
                client.predict(rows[:1])
                outcomes.append("answered")
            except NearvoteError as error:
                outcomes.append(str(error))

    with ExitStack() as stack:
        stack.enter_context(in_background(replica, out, steady))
        wait_until_up(steady)
        for _ in os.sched_getaffinity(0):
            stack.enter_context(in_background(spin))
        for _ in range(STOPS):
            port, done = free_port(), threading.Event()
            with Client([f"127.0.0.1:{steady}", f"127.0.0.1:{port}"]) as client, ThreadPoolExecutor() as threads:
                with in_background(replica, out, port):
                    wait_until_up(port)
                    callers = [threads.submit(call_until, client, done) for _ in range(3)]
                    time.sleep(0.1)
                time.sleep(0.05)
                done.set()
            for caller in callers:
                caller.result()
    counts = Counter(outcomes)
    heading("Stopping one of two replicas, with every core otherwise busy", "Stops", "Calls answered", "Calls lost")
    row(STOPS, counts.pop("answered"), counts.total())
    for reason, count in counts.items():
        print(count, reason)


def connect(port: int) -> grpc.Channel:
    options = {"use_local_subchannel_pool": 1, "http2.bdp_probe": 0, "max_receive_message_length": -1}
    return grpc.insecure_channel(f"127.0.0.1:{port}", [(f"grpc.{name}", value) for name, value in options.items()])


def hold_streams(port: int, rows: np.ndarray) -> None:
    """Some never send, and some never read."""
    request = pb.PredictRequest.FromString(predict_request(np.resize(rows, (20_000, rows.shape[1]))))
    request.neighbors = True
    message, idle = pb.PredictStreamRequest(request=request).SerializeToString(), connect(port)
    streams = [idle.stream_stream(STREAM)(iter(queue.Queue().get, None)) for _ in range(IDLE_STREAMS)]
    streams += [connect(port).stream_stream(STREAM)(iter([message] * 8)) for _ in range(SLOW_READERS)]
    time.sleep(MOST_SECONDS)


def send_heavy(port: int, rows: np.ndarray, answered: Any) -> None:
    request, call = predict_request(np.resize(rows, (HEAVY_ROWS, rows.shape[1]))), connect(port).unary_unary(PREDICT)

    def send() -> None:
        if call.future(request).exception() is None:
            with answered.get_lock():
                answered.value += 1

    until_time_is_up(send)


def latencies(port: int, rows: np.ndarray) -> list[float]:
    """The median and the 99th percentile in milliseconds, and the calls that failed."""
    seconds, failed, request = [], 0, predict_request(rows)
    with connect(port) as channel:
        deadline = time.monotonic() + SECONDS
        while time.monotonic() < deadline:
            started = time.perf_counter()
            try:
                channel.unary_unary(PREDICT)(request, timeout=30)
            except grpc.RpcError:
                failed += 1
            seconds.append(time.perf_counter() - started)
            time.sleep(0.002)
    return [*(1000 * np.percentile(seconds, [50, 99])).tolist(), failed]


def beside_rude_callers(out: Path, rows: np.ndarray) -> None:
    port, sizes, heavy_answered = free_port(), (1, 200), processes.Value("i")
    command = list(map(str, nearvote_command(out, "--allow-neighbors", "--log-calls")(port)))
    with subprocess.Popen(command, stderr=subprocess.PIPE) as server, ExitStack() as stack:  # Nobody reads the log.
        stack.callback(server.terminate)
        wait_until_up(port)
        alone, idle_mb = [latencies(port, rows[:size]) for size in sizes], memory_mb(server.pid)
        stack.enter_context(in_background(hold_streams, port, rows))
        for _ in range(2):
            stack.enter_context(in_background(send_heavy, port, rows, heavy_answered))
        time.sleep(1)
        beside = [latencies(port, rows[:size]) for size in sizes]
        heading(
            "Beside rude callers", "Rows", "idle p50 ms", "idle p99", "p50", "p99", "p50 ratio", "p99 ratio", "failed"
        )
        for size, idle, (median, tail, failed) in zip(sizes, alone, beside, strict=True):
            row(size, *idle[:2], median, tail, f"{median / idle[0]:.1f}×", f"{tail / idle[1]:.1f}×", failed)
        print(f"\nMeanwhile {heavy_answered.value} calls of {HEAVY_ROWS:,} rows were answered.")
        print(f"The server's peak memory went from {idle_mb:.0f} MB to {memory_mb(server.pid):.0f} MB.")


def main() -> None:
    case = abalone()
    out, rows = trained("abalone", case.train, k=case.k)[0], np.ascontiguousarray(case.queries.to_numpy())
    beside_rude_callers(out, rows)
    stop_replicas(out, rows)


if __name__ == "__main__":
    main()
