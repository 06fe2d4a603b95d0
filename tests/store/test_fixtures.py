"""Models saved in each released format still open, and give the answers recorded then.

The fixtures are never made again. Run this file only to add those of a new format.
"""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nearvote
from nearvote.commands.versions import describe_version
from nearvote.store.manifest import FORMAT
from nearvote_client.results import ROW_ARRAYS
from samples import blobs, customers, frame

FIXTURES = Path(__file__).parents[1] / "fixtures"
PEOPLE = customers(60).with_columns(note=pl.format("{} since {}", "plan", pl.col("joined").dt.year()))
KINDS = {
    "flat": (frame(*blobs(60)), {"target": "y"}),
    "pruned": (frame(*blobs(5000, 2)), {"target": "y", "k": 5, "test_fraction": 0}),
    "ivf": (frame(*blobs(700, 2)), {"target": "y", "k": 5, "test_fraction": 0, "index": "ivf"}),
    "regression": (PEOPLE, {"target": "spend", "metric": "manhattan", "weights": "distance", "k": 4}),
    "decisions": (
        PEOPLE,
        {"target": "churn", "id": "customer", "text": "note", "metric": "cosine", "k": 7, "max_levels": 2}
        | {"calibrate": True, "costs": "yes:no=3", "class_weight": "balanced", "sample_weight": "spend"},
    ),
    **{name: (PEOPLE, {"target": "churn", "model": name}) for name in ("naive-bayes", "linear-svm", "svm", "mlp")},
}


def answers(directory, rows):
    model = nearvote.load(directory)
    prediction = model.predict(rows, neighbors=bool(model.k))
    arrays = {name: getattr(prediction, name).tolist() for name in ROW_ARRAYS}
    return arrays | ({"neighbors": prediction.neighbors.rows.tolist()} if model.k else {})


@pytest.mark.parametrize("directory", sorted(FIXTURES.glob("*/*")), ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_saved_model_gives_its_recorded_answers(directory):
    recorded = json.loads((directory / "answers.json").read_text())
    found = answers(directory, recorded.pop("rows"))
    for name, expected in recorded.items():  # exp and log may differ in the last bit between platforms
        np.testing.assert_allclose(found[name], expected, rtol=1e-12, err_msg=name)
    about = describe_version(directory)
    assert directory.name in (about["search"], about["algorithm"], "regression", "decisions")


def test_the_current_format_has_a_fixture_of_each_kind():
    assert {path.name for path in (FIXTURES / f"format{FORMAT}").iterdir()} == set(KINDS)


if __name__ == "__main__":
    for kind, (table, options) in KINDS.items():
        out = FIXTURES / f"format{FORMAT}" / kind
        out.mkdir(parents=True)
        nearvote.train(table, out=out, **options)
        (out / ".nearvote.lock").unlink(missing_ok=True)
        rows = json.loads(table.head(8).write_json())
        (out / "answers.json").write_text(json.dumps({"rows": rows, **answers(out, rows)}))
