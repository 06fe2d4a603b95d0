"""Adding and erasing rows."""

import numpy as np
import polars as pl
import pytest

import nearvote
import oracle
from nearvote.commands.versions import describe_version
from nearvote.store.directory import list_versions
from nearvote_client import InvalidInputError
from samples import blobs, customers, frame, is_stored


def test_the_updated_model_equals_the_oracle_under_the_old_scaler(train):
    (x, y), (new_x, new_y) = blobs(), blobs(20, seed=1)
    new_y[0] = "fresh"
    _, result = train(frame(x, y), k=5)
    changed = nearvote.update(result["out"], add=frame(new_x, new_y), remove="3,17")
    answer = nearvote.load(result["out"]).predict(new_x, neighbors=True)

    kept = np.setdiff1d(np.arange(320), [3, 17])
    points = oracle.standardize(x, np.r_[x, new_x])[1]
    rows = kept[oracle.neighbors(points[kept], points[300:], 5)[0]]
    assert (changed["added"], changed["removed"], changed["k"]) == (20, 2, 5)
    np.testing.assert_array_equal(answer.neighbors.rows, rows)
    assert answer.labels == oracle.winners(np.r_[y, new_y], rows)
    assert "fresh" in answer.classes
    assert describe_version(result["out"])["scores_inherited_from"] == result["version"]


@pytest.mark.parametrize(("rows", "index"), [(300, "flat"), (6000, "flat"), (1000, "ivf")])
def test_after_update_and_prune_no_file_holds_the_row(train, tmp_path, rows, index):
    table = customers(rows).with_columns(
        plan=pl.when(pl.int_range(pl.len()).is_in([5, 6])).then(pl.lit("secret-plan")).otherwise("plan")
    )
    model, result = train(table, "churn", id="customer", index=index, k=3, subgroup="customer", test=table.head(20))
    traces = [b"C-0-0005", b"secret-plan", model.search.points.vectors[5].tobytes()]

    assert all(is_stored(trace, result["out"]) for trace in traces)
    (tmp_path / "ids.txt").write_text("C-0-0005\r\nC-0-0006\r\n")
    nearvote.update(result["out"], remove=tmp_path / "ids.txt")
    nearvote.prune(result["out"])
    assert [trace for trace in traces if is_stored(trace, result["out"])] == []
    after = nearvote.load(result["out"])
    assert after.search.name == model.search.name
    assert after.predict(table[7], neighbors=True).neighbors.ids[0][0] == "C-0-0007"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, "nothing to do"),
        ({"remove": "C-0-0001,nobody"}, 'no row with "customer" = "nobody"'),
        ({"remove": [f"C-0-{n:04}" for n in range(48)]}, "2 rows would be left"),
        ({"add": customers(5).drop("spend")}, 'no column "spend"'),
        ({"add": customers(5).with_columns(spend=np.inf)}, 'row 1, feature "spend"'),
        ({"add": customers(5).with_columns(churn=pl.lit("maybe"))}, "no calibration or cost"),
    ],
)
def test_a_refused_update_changes_nothing(train, options, said):
    _, result = train(customers(50), "churn", id="customer", k=3, costs="yes:no=2")
    with pytest.raises(InvalidInputError, match=said):
        nearvote.update(result["out"], **options)
    assert list_versions(result["out"]) == [result["version"]]
