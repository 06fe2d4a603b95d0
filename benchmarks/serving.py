"""Abalone over gRPC and HTTP, beside MLServer, KServe, FastAPI and a handler that does nothing."""

import json
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import nearvote
from load import (
    JSON_PREDICT,
    PREDICT,
    STREAM,
    Server,
    framed,
    free_port,
    is_http,
    memory_mb,
    nearvote_command,
    predict_request,
    running,
)
from measure import WORK, heading, row, trained
from nearvote.serving.grpc.open_inference import INFERENCE, message_type
from nearvote_client.v1 import prediction_pb2 as pb
from nearvote_client.wire import prediction_from
from tables import abalone

PEERS = Path(__file__).parent.resolve() / "peers"
INFER = f"/{INFERENCE}/ModelInfer"
JSON_INFER = "/v2/models/abalone/infer"
ROUNDS, SECONDS, BATCH, STREAMED = 4, 0.7, 256, 10_000
BATCHING = {"max_batch_size": 32, "max_batch_time": 0.002}


class Entry(NamedTuple):
    command: Callable[[int], list[Any]]
    method: str = PREDICT
    is_peer: bool = False
    echoes: bool = False

    def request(self, rows: np.ndarray) -> bytes:
        if self.method == PREDICT:
            return predict_request(rows)
        tensor = {"name": "input", "datatype": "FP64", "shape": rows.shape}
        if is_http(self.method):
            inputs = {"inputs": [tensor | {"data": rows.ravel().tolist()}]}
            return json.dumps({"rows": rows.tolist()} if self.method == JSON_PREDICT else inputs).encode()
        return message_type("ModelInferRequest")(
            model_name="abalone", inputs=[tensor], raw_input_contents=[rows.tobytes()]
        ).SerializeToString()


def mlserver(name: str, protocol: str, **batching: float) -> Callable[[int], list[Any]]:
    def command(port: int) -> list[Any]:
        folder = WORK / name
        folder.mkdir(exist_ok=True)
        server = {
            "host": "127.0.0.1",
            "grpc_port": port if protocol == "grpc" else free_port(),
            "http_port": port if protocol == "http" else free_port(),
            "parallel_workers": 0,
            "debug": False,
            "metrics_endpoint": None,
        }
        model = {
            "name": "abalone",
            "implementation": "mlserver_sklearn.SKLearnModel",
            "parameters": {"uri": str(fitted("mlserver"))},
        }
        (folder / "settings.json").write_text(json.dumps(server))
        (folder / "model-settings.json").write_text(json.dumps(model | batching))
        return [WORK / "mlserver/bin/mlserver", "start", folder]

    return command


def fitted(peer: str) -> Path:
    return WORK / f"{peer}.joblib"


def answers_in(reply: bytes, entry: Entry) -> list[Any]:
    """The peers answer with the numbers of the classes, and nearvote with their names."""
    if entry.method == INFER:
        return np.frombuffer(message_type("ModelInferResponse").FromString(reply).raw_output_contents[0], int).tolist()
    if entry.method == PREDICT:
        return prediction_from(pb.PredictResponse.FromString(reply)).labels
    if entry.method == JSON_INFER:
        return json.loads(reply)["outputs"][0]["data"]
    return [each if entry.is_peer else each["prediction"] for each in json.loads(reply)["predictions"]]


def check(server: Server, entry: Entry, rows: np.ndarray, expected: Any) -> None:
    reply = server.call(entry.method, entry.request(rows))
    if entry.is_peer:  # they break tied votes another way
        untied = np.diff(np.sort(expected.probabilities)[:, -2:]).ravel() > 0
        assert np.array_equal(np.array(answers_in(reply, entry))[untied], expected.winners[untied])
    elif not entry.echoes:
        assert answers_in(reply, entry) == expected.labels


def one_round(server: Server, entry: Entry, rows: np.ndarray) -> list[float]:
    """Mean, median and 99th percentile of a lone caller's latency; then three rates."""
    single = entry.request(rows[:1])
    alone = server.unary(entry.method, single, SECONDS)
    call_rate = server.unary(entry.method, single, SECONDS, in_flight=64).per_second
    batch_rate = BATCH * server.unary(entry.method, entry.request(rows), SECONDS, in_flight=4).per_second
    stream_rate = 0.0
    if entry.method == PREDICT:
        message = pb.PredictStreamRequest(request=pb.PredictRequest.FromString(single)).SerializeToString()
        reply_bytes = len(framed(server.call(STREAM, message))) * STREAMED
        stream_rate = STREAMED * server.load(STREAM, framed(message) * STREAMED, reply_bytes, calls=1).per_second
    return [1000 / alone.per_second, alone.p50_ms, alone.p99_ms, call_rate, batch_rate, stream_rate]


def over_grpc(out: Path) -> dict[str, Entry]:
    return {
        "MLServer": Entry(mlserver("mlserver-plain", "grpc"), INFER, True),
        "MLServer, batching": Entry(mlserver("mlserver-batching", "grpc", **BATCHING), INFER, True),
        "KServe": Entry(
            lambda port: [WORK / "kserve/bin/python", PEERS / "kserve_server.py", fitted("kserve"), port], INFER, True
        ),
        "grpc.server doing nothing": Entry(lambda port: [sys.executable, PEERS / "nothing.py", port], echoes=True),
        "nearvote on grpc.server": Entry(lambda port: [sys.executable, PEERS / "public_grpc.py", out, port]),
        "nearvote": Entry(nearvote_command(out)),
        "nearvote, metrics": Entry(nearvote_command(out, "--metrics-port", 0)),
    }


def over_http(out: Path) -> dict[str, Entry]:
    def ours(port: int) -> list[Any]:
        return nearvote_command(out, "--http-port", port)(0)

    def fastapi(port: int) -> list[Any]:
        return [WORK / "kserve/bin/python", PEERS / "fastapi_server.py", fitted("kserve"), port]

    return {
        "MLServer": Entry(mlserver("mlserver-plain", "http"), JSON_INFER, True),
        "MLServer, batching": Entry(mlserver("mlserver-batching", "http", **BATCHING), JSON_INFER, True),
        "FastAPI": Entry(fastapi, JSON_PREDICT, True),
        "nearvote": Entry(ours, JSON_PREDICT),
        "nearvote, /v2": Entry(ours, JSON_INFER),
    }


def compare(protocol: str, entries: dict[str, Entry], rows: np.ndarray, expected: Any) -> None:
    with ExitStack() as stack:
        servers = {
            name: stack.enter_context(running(e.command, e.method, e.request(rows[:1]))) for name, e in entries.items()
        }
        for name, entry in entries.items():
            check(servers[name], entry, rows, expected)
        rounds = np.array(
            [[one_round(servers[name], entry, rows) for name, entry in entries.items()] for _ in range(ROUNDS)]
        )
        best = dict(zip(entries, np.c_[rounds[..., :3].min(axis=0), rounds[..., 3:].max(axis=0)].tolist(), strict=True))
        heading(
            f"Serving abalone on one core, over {protocol}",
            "Server",
            "mean ms",
            "p50 ms",
            "p99 ms",
            "calls/s, 64 in flight",
            f"rows/s, {BATCH} a call",
            "streamed rows/s",
            "peak MB",
            "start s",
        )
        for name, server in servers.items():
            row(name, *(value or "" for value in best[name]), memory_mb(server.pid), server.start_seconds)
        print(f"\nOf nearvote's memory, {memory_mb(servers['nearvote'].pid, 'RssAnon'):.0f} MB is not mapped files.")

    peers = np.array([best[name] for name, entry in entries.items() if entry.is_peer])
    heading("Against the best peer in each column", "Server", "latency", "single-row rate", "batch rate", "streaming")
    for name in (name for name in entries if name.startswith("nearvote")):
        mean, _, _, rate, batch, stream = best[name]
        ratios = (
            peers[:, 0].min() / mean,
            rate / peers[:, 3].max(),
            batch / peers[:, 4].max(),
            stream / peers[:, 3].max(),
        )
        row(name, *(f"{ratio:.1f}×" if ratio else "" for ratio in ratios))


def main() -> None:
    case = abalone()
    out, _ = trained("abalone", case.train, k=case.k)
    rows = np.ascontiguousarray(case.queries.to_numpy()[:BATCH])
    expected = nearvote.load(out).predict(rows)
    np.savez(
        WORK / "abalone.npz", x=case.train.drop("y").to_numpy(), y=np.unique(case.train["y"], return_inverse=True)[1]
    )
    for peer in ("mlserver", "kserve"):
        subprocess.run(
            [WORK / peer / "bin/python", PEERS / "pipeline.py", WORK / "abalone.npz", fitted(peer)], check=True
        )
    compare("gRPC", over_grpc(out), rows, expected)
    compare("HTTP", over_http(out), rows, expected)


if __name__ == "__main__":
    main()
