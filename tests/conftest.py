import itertools
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import nearvote
from samples import ABALONE, customers

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_tables():
    if not os.environ.get("NEARVOTE_DATA"):
        pytest.skip("NEARVOTE_DATA does not name a folder of the public tables")
    return Path(os.environ["NEARVOTE_DATA"])


@pytest.fixture
def fit():
    """Fits in memory, and returns the model and the summary. Nothing is held out unless asked."""

    def fit(table, target="y", **options):
        fitted = nearvote.fit(table, target=target, **{"test_fraction": 0} | options)
        return fitted.model, fitted.summary

    return fit


@pytest.fixture
def train(tmp_path):
    """Likewise, but through a new directory, which the result names under `out`."""
    numbers = itertools.count()

    def train(table, target="y", **options):
        out = tmp_path / f"model{next(numbers)}"
        result = nearvote.train(table, target=target, out=out, **{"test_fraction": 0} | options)
        return nearvote.load(out), result | {"out": out}

    return train


@pytest.fixture(scope="session")
def abalone(tmp_path_factory):
    """A model directory that tests only read."""
    out = tmp_path_factory.mktemp("models") / "abalone"
    nearvote.train(ABALONE, target="sex", out=out)
    return out


@pytest.fixture(scope="session")
def churn(tmp_path_factory):
    """Likewise, with a column of every kind."""
    out = tmp_path_factory.mktemp("models") / "churn"
    nearvote.train(customers(), target="churn", id="customer", out=out)
    return out
