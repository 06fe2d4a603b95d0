"""Whatever the table and the options, training ends in a model that answers it, or in a plain refusal."""

import tempfile
from contextlib import suppress
from datetime import date

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nearvote
from nearvote.cli.summaries import show_training
from nearvote_client import InvalidInputError

CELLS = [
    st.just(1.5),
    st.integers(0, 2),
    st.floats(-9, 9) | st.none(),
    st.sampled_from([0.0, 1e-300, 1e-40, 1.0, 1e90]),
    st.sampled_from(["a", "b"]),
    st.sampled_from(["a b", "c", "NA", "", None]),
    st.booleans(),
    st.dates(date(2020, 1, 1), date(2020, 1, 9)),
]
OPTIONS = {
    "task": ["classify", "regress"],
    "metric": ["manhattan", "cosine"],
    "weights": ["distance"],
    "scale": ["none"],
    "k": [1, 3],
    "class_weight": ["balanced"],
    "test_fraction": [0, 0.5, 0.9],
    "refit": [True],
    "score": ["roc-auc", "log-loss", "macro-f1", "mae"],
    "calibrate": [True],
    "model": ["naive-bayes", "linear-svm", "svm", "mlp"],
    "tune": ["full"],
    "subgroup": ["a"],
    **{name: ["c"] for name in ("time", "group", "text", "categorical", "id", "sample_weight")},
}


@st.composite
def tables(draw):
    rows = draw(st.sampled_from([1, 2, 3, 6, 12, 45]))
    columns = {name: draw(st.lists(draw(st.sampled_from(CELLS)), min_size=rows, max_size=rows)) for name in "abcy"}
    return pl.DataFrame(columns, strict=False)


@st.composite
def options(draw):
    return {
        name: draw(st.sampled_from(OPTIONS[name]))
        for name in draw(st.lists(st.sampled_from(list(OPTIONS)), max_size=3))
    }


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=150)
@given(tables(), options())
def test_training_never_crashes(table, options):
    with tempfile.TemporaryDirectory() as out, suppress(InvalidInputError):
        show_training(nearvote.train(table, target="y", out=out, folds=3, **options), out)
        answer = nearvote.load(out).predict(table)
        assert len(answer.labels or answer.values) == len(table)
        assert (answer.probabilities >= 0).all()
        assert (answer.spread >= 0).all()
