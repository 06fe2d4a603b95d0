"""A new part of a model is one module: it is saved and loaded by its name, with no list to enter it in."""

import importlib
import sys
from dataclasses import replace

import numpy as np
import pytest

import nearvote
import oracle
from nearvote.commands.saving import save
from nearvote.model import projections
from nearvote.model.search.distance import StoredPoints
from nearvote.options import FitOptions
from nearvote.training.trainer import fit_table
from samples import blobs, frame

SOME_COLUMNS = """
from dataclasses import dataclass

from nearvote.model.points import Points
from nearvote.model.saved import Saved


@dataclass
class SomeColumns:
    name = "some_columns"
    is_learned = False
    columns: object

    def width_for(self, encoded_width):
        return len(self.columns)

    def apply(self, points):
        return Points(points.dense.take(self.columns, axis=1))

    def keeping_terms(self, keys):
        return self

    def save(self):
        return Saved(arrays={"projection.columns": self.columns})


def load_saved(saved):
    return SomeColumns(saved.arrays["projection.columns"])
"""


@pytest.fixture
def some_columns(tmp_path, monkeypatch):
    (tmp_path / "some_columns.py").write_text(SOME_COLUMNS)
    monkeypatch.setattr(projections, "__path__", [*projections.__path__, str(tmp_path)])
    module = importlib.import_module(f"{projections.__name__}.some_columns")
    yield module.SomeColumns(np.array([3, 1]))
    del sys.modules[module.__name__]


def test_a_projection_stands_between_the_encoder_and_the_search(tmp_path, some_columns):
    (x, y), (new_x, new_y) = blobs(), blobs(20, seed=1)
    trained = fit_table(frame(x, y), FitOptions(target="y", k=5, test_fraction=0))
    points = StoredPoints.of(some_columns.apply(trained.model.search.points.whole), "euclidean")
    model = replace(trained.model, projection=some_columns, search=trained.model.search.rebuilt(points, 5))
    save(tmp_path / "model", replace(trained, model=model), make_current=True, notes=[])
    nearvote.update(tmp_path / "model", add=frame(new_x, new_y))

    expected = oracle.standardize(x, np.r_[x, new_x])[1][:, [3, 1]]
    found = nearvote.load(tmp_path / "model").predict(new_x, neighbors=True).neighbors.rows
    np.testing.assert_array_equal(found, oracle.neighbors(expected, expected[300:], 5)[0])
