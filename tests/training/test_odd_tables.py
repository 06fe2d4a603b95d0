"""Whatever the table and the options, training ends in a model that answers it, or in a plain refusal."""

import tempfile
from datetime import date
from pathlib import Path

import numpy as np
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
    "scale": ["none", "robust"],
    "k": [1, 3],
    "class_weight": ["balanced"],
    "test_fraction": [0, 0.5, 0.9],
    "refit": [True],
    "score": ["roc-auc", "log-loss", "macro-f1", "mae"],
    "calibrate": [True],
    "model": ["naive-bayes", "linear", "linear-svm", "svm", "boosted-trees", "mlp"],
    "tune": ["full", "learned"],
    "coverage": [0.01, 0.999],
    "feature_weight": ["a=0", "b=1000"],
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
def test_training_never_crashes(tmp_path):
    trained = []

    @settings(max_examples=200)
    @given(tables(), options())
    def check(table, options):
        out = Path(tempfile.mkdtemp(dir=tmp_path))
        try:
            result = nearvote.train(table, target="y", out=out, folds=3, **options)
        except InvalidInputError:
            return
        show_training(result, out)
        model = nearvote.load(out)
        own_rows = table[model.origins.rows]
        answer = model.predict(own_rows)
        assert len(answer.predictions) == len(own_rows)
        assert np.allclose(answer.probabilities.sum(axis=1), 1) if answer.classes else (answer.spread >= 0).all()
        trained.append(result["algorithm"])

    check()
    assert len(trained) >= 30  # Many draws are too small to train on, or have options that do not fit their table.
