"""A server pinned to one core, and `h2load` on another. All traffic stays on loopback."""

import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.request import Request, urlopen

import grpc
import numpy as np
import psutil

from measure import WORK
from nearvote_client.rows import as_rows
from nearvote_client.wire import SERVICE, request_for

PREDICT, STREAM = f"/{SERVICE}/Predict", f"/{SERVICE}/PredictStream"
SERVER_CORE, LOAD_CORE = map(str, sorted(os.sched_getaffinity(0))[:2])
JSON_PREDICT = "/v1/predict"


def is_http(method: str) -> bool:
    return method.startswith(("/v1/", "/v2/"))


class Result(NamedTuple):
    per_second: float
    p50_ms: float
    p99_ms: float


class Server(NamedTuple):
    port: int
    pid: int
    start_seconds: float

    def call(self, method: str, request: bytes) -> bytes:
        if is_http(method):
            post = Request(f"http://127.0.0.1:{self.port}{method}", request, {"Content-Type": "application/json"})
            with urlopen(post, timeout=30) as response:
                return response.read()
        with grpc.insecure_channel(f"127.0.0.1:{self.port}") as channel:
            return channel.unary_unary(method)(request, timeout=30)

    def load(self, method: str, body: bytes, reply_bytes: int, calls: int, in_flight: int = 1) -> Result:
        """`body` is one call's messages, framed. A failed call has no reply, which the total size would show."""
        (WORK / "body").write_bytes(body)
        (WORK / "latencies").write_text("")
        protocol = ["-H", "content-type: application/grpc", "-H", "te: trailers", "-m", in_flight]
        if is_http(method):
            protocol = ["-H", "content-type: application/json", "--h1", "-c", in_flight]
        files = ["--log-file", WORK / "latencies", "-d", WORK / "body"]
        command = ["h2load", *protocol, *files, "-n", calls, f"http://127.0.0.1:{self.port}{method}"]
        output = subprocess.check_output(["taskset", "-c", LOAD_CORE, *map(str, command)], text=True, timeout=120)
        assert int(re.findall(r"\((\d+)\) data", output)[0]) == calls * reply_bytes, output
        elapsed, unit = re.findall(r"finished in ([\d.]+)(\w+)", output)[0]
        milliseconds = np.loadtxt(WORK / "latencies", ndmin=2)[:, 2] / 1000
        return Result(
            calls / float(elapsed) * {"s": 1, "ms": 1e3, "us": 1e6}[unit],
            *np.percentile(milliseconds, [50, 99]).tolist(),
        )

    def unary(self, method: str, request: bytes, seconds: float, in_flight: int = 1) -> Result:
        wrap = bytes if is_http(method) else framed
        size = len(wrap(self.call(method, request)))
        warm = self.load(method, wrap(request), size, 64, in_flight)
        return self.load(method, wrap(request), size, max(64, int(warm.per_second * seconds)), in_flight)


def memory_mb(pid: int, field: str = "VmHWM") -> float:
    """By default the peak resident size, which counts mapped libraries and model files."""
    return int(re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


def framed(message: bytes) -> bytes:
    return b"\0" + len(message).to_bytes(4, "big") + message


def predict_request(rows: Any) -> bytes:
    return request_for(as_rows(rows), {}).SerializeToString()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def nearvote_command(directory: Path, *options: Any) -> Callable[[int], list[Any]]:
    return lambda port: [sys.executable, "-m", "nearvote", "serve", directory, "--port", port, *options]


def train_command(table: Path, target: str, out: Path, *options: str) -> list[Any]:
    return [sys.executable, "-m", "nearvote", "train", table, "--target", target, "--out", out, *options]


@contextmanager
def running(command: Callable[[int], Sequence[Any]], method: str, request: bytes) -> Iterator[Server]:
    """Start-up counts until the first request is answered."""
    port, started = free_port(), time.perf_counter()
    pinned = ["taskset", "-c", SERVER_CORE, *map(str, command(port))]
    with (WORK / "server.log").open("w") as log, psutil.Popen(pinned, stdout=log, stderr=log, cwd=WORK) as process:
        try:
            while True:
                try:
                    Server(port, process.pid, 0).call(method, request)
                    break
                except (grpc.RpcError, OSError):
                    is_starting = process.poll() is None and time.perf_counter() - started < 120
                    assert is_starting, (WORK / "server.log").read_text()
                    time.sleep(0.05)
            yield Server(port, process.pid, time.perf_counter() - started)
        finally:
            process.terminate()
