"""Raw frames and whole commands, beside LightGBM's default model, and the forms in which a vector can be sent."""

import json
import subprocess
import sys
import time
from functools import partial
from http.client import HTTPConnection
from typing import Any

import grpc
import lightgbm
import numpy as np
import pandas as pd
import polars as pl

import nearvote
from load import JSON_PREDICT, PREDICT, free_port, nearvote_command, predict_request, running
from measure import WORK, fastest, heading, row, run_parts, trained
from nearvote.cli.demo import ABALONE
from nearvote.model.threads import cores
from nearvote_client.v1.prediction_pb2 import PredictRequest
from nearvote_client.vectors import compact_rows
from tables import PUBLIC, all_flights, public

FRAMES = {
    "Telco": ("Telco-Customer-Churn.csv", "Churn"),
    "adult": ("adult.data.gz", "c15"),
    "housing": ("housing.csv.gz", "median_house_value"),
    "diamonds": ("diamonds.csv.gz", "price"),
}


def with_categories(frame: pd.DataFrame) -> pd.DataFrame:
    """LightGBM takes no text, so this is a part of its time."""
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))


def boosted(frame: pd.DataFrame, target: str) -> Any:
    is_quantity = frame[target].nunique() > 20
    model = (lightgbm.LGBMRegressor if is_quantity else lightgbm.LGBMClassifier)(verbose=-1, n_jobs=cores())
    return model.fit(with_categories(frame.drop(columns=target)), frame[target])


def frames() -> None:
    columns = ("k", "LightGBM µs/row", "nearvote", "ratio", "a one-row frame µs", "as a dict", "ratio")
    heading("A raw pandas frame of a quarter of the rows", "Table", *columns)
    for name, (file, target) in FRAMES.items() if PUBLIC else ():
        table = public(file).drop("customerID", strict=False).sample(fraction=1, shuffle=True, seed=0)
        frame, cut = pd.DataFrame(table.to_dict(as_series=False)), len(table) * 3 // 4
        asked, peer = frame[cut:].drop(columns=target), boosted(frame[:cut], target)
        model = nearvote.load(trained(name, frame[:cut], target)[0])
        predict, one = partial(model.predict, missing="flag"), asked[:1].copy()
        runs = {
            "theirs": lambda peer=peer, asked=asked: peer.predict(with_categories(asked)),
            "ours": partial(predict, asked),
            "frame": partial(predict, one),
            "dict": partial(predict, one.to_dict("records")),
        }
        theirs, ours, as_frame, as_dict = (seconds * 1e6 for seconds in fastest(runs).values())
        ratios = f"{theirs / ours:.2f}×", f"{as_frame / as_dict:.1f}×"
        row(name, model.k, theirs / len(asked), ours / len(asked), ratios[0], as_frame, as_dict, ratios[1])


def training() -> None:
    columns = [
        "month",
        "day",
        "dep_time",
        "dep_delay",
        "air_time",
        "distance",
        "carrier",
        "origin",
        "dest",
        "arr_delay",
    ]
    table = all_flights().select(columns).drop_nulls().sample(300_000, seed=0)
    frame = pd.DataFrame(table.to_dict(as_series=False))
    heading("Training on 300,000 flights with carrier, origin and dest", "LightGBM s", "nearvote s", "ratio")
    runs = {
        "theirs": partial(boosted, frame, "arr_delay"),
        "ours": partial(trained, "flights", frame, "arr_delay", test_fraction=0.2),
    }
    theirs, ours = fastest(runs, rounds=3, budget=10).values()
    row(theirs, ours, f"{ours / theirs:.1f}×")


def commands() -> None:
    def seconds(*arguments: Any) -> float:
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "nearvote", *arguments], check=True, capture_output=True)
        return time.perf_counter() - started

    out = WORK / "models" / "command"
    heading("Whole commands on abalone, seconds", "train", "predict")
    train, predict = ("train", ABALONE, "--target", "sex", "--out", out), ("predict", ABALONE, "--model", out)
    row(*(min(seconds(*command) for _ in range(5)) for command in (train, predict)))


def vectors() -> None:
    """Each request is encoded beforehand, so the time is the server's and the network's."""
    x, port = np.random.default_rng(0).normal(size=(20_256, 384)).astype(np.float32), free_port()
    out, _ = trained("vectors", pl.DataFrame({"vector": x[256:], "y": x[256:, 0] > 0}), k=10, folds=2)
    lists, compact = [[vector] for vector in x[:256].tolist()], [[text] for text in compact_rows(x[:256])]
    in_values, in_cells = PredictRequest(rows=[{"values": vector} for [vector] in lists]), PredictRequest()
    for [vector] in lists:
        in_cells.rows.add().cells.add().list_value.extend(vector)
    with (
        running(nearvote_command(out, "--http-port", port), PREDICT, predict_request(compact[:1])) as server,
        grpc.insecure_channel(f"127.0.0.1:{server.port}") as channel,
    ):
        call, connection = channel.unary_unary(PREDICT), HTTPConnection("127.0.0.1", port)

        def post(body: bytes) -> None:
            connection.request("POST", JSON_PREDICT, body, {"Content-Type": "application/json"})
            assert connection.getresponse().read().count(b'"prediction"') == 256

        runs = {
            "gRPC, compact text": partial(call, predict_request(compact)),
            "gRPC, `values`": partial(call, in_values.SerializeToString()),
            "gRPC, a list in `cells`": partial(call, in_cells.SerializeToString()),
            "JSON, compact text": partial(post, json.dumps({"rows": compact}).encode()),
            "JSON, a list": partial(post, json.dumps({"rows": lists}).encode()),
        }
        heading("256 vectors of 384 numbers a call, against 20,000", "Sent as", "µs/row")
        for name, seconds in fastest(runs).items():
            row(name, seconds / 256 * 1e6)


if __name__ == "__main__":
    run_parts(frames, training, commands, vectors)
