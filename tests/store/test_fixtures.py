"""Models saved in each released format still open, and give the answers recorded then.

Each format has one archive, whose models are never made again. Run this file only to add those of a new format.
"""

import contextlib
import json
import tarfile
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nearvote
from embedders import TOPICS, tickets, write_embedder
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
WIDE, NOTES = blobs(5000, 24, apart=0.2), {"target": "churn", "text": "note", "k": 3}
KINDS_SINCE_FORMAT_2 = {
    "quantized": (frame(WIDE[0].round(), WIDE[1]), {"target": "y", "k": 5, "test_fraction": 0}),
    "levels": (customers(5000).drop("customer"), {"target": "churn", "k": 5, "test_fraction": 0}),
    "robust": (PEOPLE, {"target": "spend", "scale": "robust", "feature_weight": "age=2", "k": 4}),
    "dense-words": (PEOPLE, NOTES | {"max_words": 20}),
    "within": (PEOPLE, NOTES | {"within": "plan", "id": "customer", "show": ["spend", "joined"]}),
    "clocks": (
        PEOPLE.with_columns(at=pl.format("{}:30", pl.int_range(60) % 24), took=pl.format("1h {}m", pl.int_range(60))),
        {"target": "churn", "k": 3},
    ),
    "vector": (pl.DataFrame({"v": blobs(60)[0], "y": blobs(60)[1]}), {"target": "y", "k": 3}),
    "embedding": (tickets(80, tuple(TOPICS)), {"target": "y", "embed": "message", "k": 3}),
    "learned": (frame(*blobs(200, 3, 2, apart=0.5)), {"target": "x0", "tune": "learned", "folds": 2}),
    "learned-words": (
        tickets(200).with_columns(noise=blobs(200)[0][:, 0] ** 3, more=blobs(200, seed=1)[0][:, 1]),
        {"target": "y", "text": "message", "tune": "learned", "folds": 2},
    ),
    **{name: (PEOPLE, {"target": "churn", "model": name}) for name in ("linear", "boosted-trees")},
}
ALL_KINDS = KINDS | KINDS_SINCE_FORMAT_2
SAVED = [(1, kind) for kind in KINDS] + [(2, kind) for kind in ALL_KINDS]


def answers(directory, rows):
    model = nearvote.load(directory)
    prediction = model.predict(rows, neighbors=bool(model.k))
    arrays = {name: getattr(prediction, name).tolist() for name in ROW_ARRAYS}
    if near := prediction.neighbors:
        arrays |= {
            "neighbors": near.rows.tolist(),
            "shown": {name: cells.tolist() for name, cells in near.shown.items()},
        }
    return arrays


def unpacked(number, kind, folder):
    with tarfile.open(FIXTURES / f"format{number}.tar.gz") as archive:
        archive.extractall(folder, [each for each in archive if Path(each.name).parts[0] == kind], filter="data")
    return folder / kind


def recorded_in(directory):
    recorded = json.loads((directory / "answers.json").read_text())
    return recorded.pop("rows"), recorded


@pytest.mark.parametrize(("number", "kind"), SAVED)
def test_a_saved_model_gives_its_recorded_answers(tmp_path, number, kind):
    directory, options = unpacked(number, kind, tmp_path), ALL_KINDS[kind][1]
    rows, recorded = recorded_in(directory)
    found, about = answers(directory, rows), describe_version(directory)
    if options.keys() & {"model", "calibrate", "tune"}:  # exp and log may differ in the last bit between platforms
        for name in recorded.keys() & {"probabilities", "values", "spread", "lower", "upper"}:
            np.testing.assert_allclose(found.pop(name), recorded.pop(name), rtol=1e-12)
    assert {name: found[name] for name in recorded} == recorded
    assert (about["format"], about["algorithm"]) == (number, options.get("model", "knn"))
    assert about["search"] == kind or kind not in ("flat", "pruned", "ivf", "quantized")
    assert kind != "levels" or nearvote.load(directory).search.bits.leaves.size
    assert nearvote.load(directory).projection.is_learned == ("tune" in options)


@pytest.mark.parametrize(("number", "kind"), [each for each in SAVED if each[1] not in ("vector", "embedding")])
def test_a_saved_model_can_be_evaluated(tmp_path, number, kind):
    directory, (table, options) = unpacked(number, kind, tmp_path), ALL_KINDS[kind]
    new_rows = table.with_columns(pl.col(pl.Float64) + 0.25, pl.col("^age$").fill_null(30) + 1).drop(
        "customer", strict=False
    )
    result = nearvote.evaluate(new_rows, model=directory)
    predictions, actual = nearvote.load(directory).predict(new_rows).predictions, new_rows[options["target"]].to_numpy()
    if result["task"] == "regress":
        assert result["mae"] == pytest.approx(np.abs(predictions - actual).mean())
    else:
        assert result["accuracy"] == pytest.approx((predictions == actual).mean())


@pytest.mark.parametrize(("number", "kind"), [each for each in SAVED if "model" not in ALL_KINDS[each[1]][1]])
def test_a_saved_model_gives_its_answers_again_after_a_row_has_come_and_gone(tmp_path, number, kind):
    directory, (table, options) = unpacked(number, kind, tmp_path), ALL_KINDS[kind]
    rows, before = recorded_in(directory)[0], nearvote.load(directory)
    row = table[:1].with_columns(customer=pl.lit("new")) if "id" in options else table[:1]
    assert nearvote.update(directory, add=row)["train_rows"] == len(before.origins.rows) + 1
    nearvote.update(directory, remove="new" if "id" in options else len(table))
    assert describe_version(directory)["format"] == FORMAT
    after = nearvote.load(directory).predict(rows, neighbors=True)
    assert_same(replace(after, version=before.version), before.predict(rows, neighbors=True))


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        tarfile.open(FIXTURES.resolve() / f"format{FORMAT}.tar.gz", "x:gz") as archive,
        contextlib.chdir(folder),
    ):
        write_embedder(Path())
        for kind, (table, options) in ALL_KINDS.items():
            nearvote.train(table, out=kind, **options, **({"embedder": "."} if "embed" in options else {}))
            Path(kind, ".nearvote.lock").unlink(missing_ok=True)
            rows = json.loads(table.head(8).write_json())
            Path(kind, "answers.json").write_text(json.dumps({"rows": rows, **answers(kind, rows)}))
            archive.add(kind, filter=without_owner)
