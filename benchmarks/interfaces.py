"""Raw frames and whole commands, beside LightGBM's default model."""

import subprocess
import sys
import time
from functools import partial
from typing import Any

import lightgbm
import pandas as pd

import nearvote
from measure import WORK, fastest, heading, row, run_parts, trained
from nearvote.cli.demo import ABALONE
from nearvote.model.threads import cores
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


if __name__ == "__main__":
    run_parts(frames, training, commands)
