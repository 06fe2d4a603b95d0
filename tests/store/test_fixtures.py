"""Models saved in each released format still open, and give the answers recorded then.

Each format has one archive, which is never made again. Run this file only to add those of a new format.
"""

import json
import tarfile
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nearvote
from nearvote.commands.versions import describe_version
from nearvote.store.manifest import FORMAT
from nearvote_client.results import ROW_ARRAYS
from samples import assert_same, blobs, customers, frame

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


@pytest.fixture(params=sorted(FIXTURES.glob("format*.tar.gz")), ids=lambda path: path.name.partition(".")[0])
def saved(request, tmp_path):
    """A folder with a model directory for each of KINDS."""
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def recorded_in(directory):
    recorded = json.loads((directory / "answers.json").read_text())
    return recorded.pop("rows"), recorded


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_gives_its_recorded_answers(saved, kind):
    rows, recorded = recorded_in(saved / kind)
    found, options = answers(saved / kind, rows), KINDS[kind][1]
    if "model" in options or "calibrate" in options:  # exp and log may differ in the last bit between platforms
        np.testing.assert_allclose(found.pop("probabilities"), recorded.pop("probabilities"), rtol=1e-12)
    assert {name: found[name] for name in recorded} == recorded
    about = describe_version(saved / kind)
    assert about["algorithm"] == options.get("model", "knn")
    assert about["search"] == (kind if kind in ("pruned", "ivf") else "flat")
    assert about["metric"] == options.get("metric", "euclidean")


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_can_be_evaluated(saved, kind):
    table, options = KINDS[kind]
    table = table.with_columns(pl.col(pl.Float64) + 0.25, pl.col("^age$").fill_null(30) + 1).drop(
        "customer", strict=False
    )  # new rows
    result = nearvote.evaluate(table, model=saved / kind)
    predictions, actual = nearvote.load(saved / kind).predict(table).predictions, table[options["target"]].to_numpy()
    if kind == "regression":
        assert result["mae"] == pytest.approx(np.abs(predictions - actual).mean())
    else:
        assert result["accuracy"] == pytest.approx((predictions == actual).mean())


@pytest.mark.parametrize("kind", [kind for kind, (_, options) in KINDS.items() if "model" not in options])
def test_a_saved_model_gives_its_answers_again_after_a_row_has_come_and_gone(saved, kind):
    table, directory = KINDS[kind][0], saved / kind
    rows, before = recorded_in(directory)[0], nearvote.load(directory)
    has_ids = "id" in KINDS[kind][1]
    row = table[:1].with_columns(customer=pl.lit("new")) if has_ids else table[:1]
    assert nearvote.update(directory, add=row)["train_rows"] == len(before.origins.rows) + 1
    nearvote.update(directory, remove="new" if has_ids else len(table))
    assert describe_version(directory)["format"] == FORMAT
    after = nearvote.load(directory).predict(rows, neighbors=True)
    assert_same(replace(after, version=before.version), before.predict(rows, neighbors=True))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, tarfile.open(FIXTURES / f"format{FORMAT}.tar.gz", "x:gz") as archive:
        for kind, (table, options) in KINDS.items():
            out = Path(folder) / kind
            nearvote.train(table, out=out, **options)
            (out / ".nearvote.lock").unlink(missing_ok=True)
            rows = json.loads(table.head(8).write_json())
            (out / "answers.json").write_text(json.dumps({"rows": rows, **answers(out, rows)}))
            archive.add(out, kind)
