"""Small tables, and the checks on answers and files, that several tests share."""

from dataclasses import fields
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from nearvote.cli.demo import ABALONE

ABALONE_ROWS = pl.read_csv(ABALONE).drop("sex").to_numpy()


def frame(x, y, **more):
    return pl.DataFrame({f"x{n}": column for n, column in enumerate(np.asarray(x, float).T)} | {"y": y} | more)


def blobs(rows=300, width=4, classes=3, seed=0, apart=2.0):
    chance = np.random.default_rng(seed)
    codes = chance.integers(classes, size=rows)
    centers = np.random.default_rng(99).normal(size=(classes, width)) * apart
    return centers[codes] + chance.normal(size=(rows, width)), np.array([f"class {code}" for code in codes])


def customers(rows=400, seed=0):
    """One column of every kind."""
    chance = np.random.default_rng(seed)
    plan, spend = chance.choice(["basic", "plus", "pro"], rows), chance.gamma(4, 10, rows).round(2)
    leaves = chance.random(rows) < np.where(plan == "basic", 0.6, 0.1)
    return pl.DataFrame(
        {
            "customer": [f"C-{seed}-{number:04}" for number in range(rows)],
            "plan": plan,
            "spend": spend,
            "age": pl.Series(chance.integers(18, 80, rows)).scatter(range(0, rows, 17), None),
            "paperless": chance.random(rows) < 0.5,
            "joined": [date(2020, 1, 1) + timedelta(int(days)) for days in chance.integers(1000, size=rows)],
            "churn": np.where(leaves, "yes", "no"),
        }
    )


def assert_same(ours, theirs):
    """Two predictions are equal, bit for bit."""
    for field in fields(ours):
        one, other = getattr(ours, field.name), getattr(theirs, field.name)
        if field.name == "neighbors" and one is not None:
            assert_same(one, other)
        elif field.name == "shown":
            assert {name: cells.tolist() for name, cells in one.items()} == {
                name: cells.tolist() for name, cells in other.items()
            }
        elif isinstance(one, np.ndarray):
            np.testing.assert_array_equal(one, other, err_msg=field.name, strict=True)
        else:
            assert one == other, field.name


def is_stored(trace, directory):
    """Whether any file under the directory holds these bytes."""
    files = [path for path in Path(directory).rglob("*") if path.is_file()]
    assert files, f"{directory} has no files to look in"
    return any(trace in path.read_bytes() for path in files)
