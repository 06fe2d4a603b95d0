"""Small real models, each trained once, and their reports."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nearvote
from nearvote.commands.update import update
from nearvote.options import UpdateOptions
from samples import ABALONE

PAYMENTS = ["Bank transfer (automatic)", "Bank transfer, by hand (automatic)", "Electronic check", "Mailed check"]
HOSTILE = ["</script><img src=x onerror=alert(1)>", '"><svg onload=alert(2)>{{ 7 * 7 }}', "<!--&amp;" + "W" * 5000]


@dataclass(frozen=True)
class Report:
    path: Path
    html: str
    figures: dict

    @classmethod
    def of(cls, result):
        path = Path(result["report"])
        figures = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
        return cls(path, path.read_text(encoding="utf-8"), figures)


def blobs(labels, rows=240, columns=3):
    """Overlapping classes, so that there are mistakes and they change with k."""
    codes = np.arange(rows) % len(labels)
    values = np.random.default_rng(0).normal(size=(columns, rows)) + codes
    return pl.DataFrame({f"x{n}": column for n, column in enumerate(values)} | {"y": [labels[c] for c in codes]})


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    def train(table, target="y", **options):
        return Report.of(nearvote.train(table, target=target, out=tmp_path_factory.mktemp("model"), **options))

    return train


@pytest.fixture(scope="session")
def abalone(trained):
    return trained(ABALONE, "sex")


@pytest.fixture(scope="session")
def regression(trained):
    return trained(ABALONE, "rings", k=9, subgroup="sex", index="ivf")


@pytest.fixture(scope="session")
def churn(trained):
    table = blobs(["stay", "leave"]).with_columns(region=pl.Series(["north", "south", "south"] * 80), id=pl.row_index())
    return trained(table, positive="leave", costs="leave:stay=5", calibrate=True, subgroup="region", score="roc-auc")


@pytest.fixture(scope="session")
def compared(trained):
    return trained(blobs(["a", "b"], rows=60), model="naive-bayes", compare=True, tune="full", folds=2, k_max=5)


@pytest.fixture(scope="session")
def untested(trained):
    return trained(blobs(["a", "b"]), test_fraction=0, k=3)


@pytest.fixture(scope="session")
def updated(trained):
    directory = trained(blobs(["a", "b"]), k_max=5).path.parents[2]
    return Report.of(update(directory, UpdateOptions(add=blobs(["a", "b"], rows=10))))


@pytest.fixture(scope="session")
def crowded(trained):
    return trained(blobs([f"class number {n}" for n in range(100)], rows=1000, columns=90), k_max=120, folds=2)


@pytest.fixture(scope="session")
def long_names(trained):
    return trained(blobs(PAYMENTS), k_max=15)


@pytest.fixture(scope="session")
def forty_five(trained):
    """The classes beyond the commonest 29 are all alike, so most of their rows are answered wrong."""
    codes = np.r_[np.repeat(np.arange(29), 30), np.repeat(np.arange(29, 45), 20)]
    values = np.random.default_rng(0).normal(0, 0.2, (2, len(codes))) + np.minimum(codes, 29)
    return trained(
        pl.DataFrame({"a": values[0], "b": values[1], "y": [f"a ticket about topic {n}" for n in codes]}), k_max=9
    )


@pytest.fixture(scope="session")
def hostile(trained):
    table = blobs(HOSTILE).with_columns(pl.col("y").shuffle(0).alias(HOSTILE[1]))
    table = table.rename({"y": HOSTILE[0], "x0": HOSTILE[2]})
    return trained(table, HOSTILE[0], subgroup=HOSTILE[1], k_max=5)
