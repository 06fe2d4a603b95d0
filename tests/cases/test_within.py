"""`--within`: neighbours come only from a row's own group."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nearvote
import oracle
from nearvote.commands.predict import TablePrediction
from nearvote.model.features.levels import identifier_keys
from nearvote.model.points import Points
from nearvote.model.search.choice import exact_search
from nearvote.model.search.distance import METRICS, StoredPoints
from nearvote.options import PredictOptions
from nearvote_client import Client, InvalidInputError, InvalidRowError
from samples import assert_same, blobs, frame, is_stored
from servers import call_http, serving_both


def tenants(rows=400, seed=0):
    """Each tenant reads the sign of x0 its own way, so another tenant's rows would mislead."""
    chance = np.random.default_rng(seed)
    x, codes = chance.normal(size=(rows, 2)), chance.integers(4, size=rows)
    return frame(x, np.where((x[:, 0] > 0) ^ (codes % 2 == 0), "up", "down"), tenant=[f"firm-{n}" for n in codes])


def with_small_groups(table):
    return pl.concat([table, tenants(3, seed=9).with_columns(tenant=pl.Series(["solo", "pair", "pair"]))])


@settings(max_examples=100)
@given(
    st.lists(st.sampled_from([1, 2, 9, 70, 5000]), min_size=1, max_size=4),
    st.sampled_from(["auto", "flat", "pruned", "quantized"]),
    st.sampled_from(METRICS),
    st.sampled_from([1, 5, 40]),
    st.booleans(),
    st.integers(0, 99),
)
def test_every_search_equals_the_oracle_on_each_groups_rows(sizes, mode, metric, k, has_ties, seed):
    chance = np.random.default_rng(seed)
    groups = chance.permutation(np.repeat(np.arange(1, len(sizes) + 1, dtype=np.uint64), sizes))
    points, queries = (chance.normal(size=(count, 3)).round(0 if has_ties else 5) for count in (len(groups), 12))
    points, queries = (
        oracle.to_unit_length(x) if metric == "cosine" else np.float32(x + 0.0) for x in (points, queries)
    )
    asked = chance.integers(1, len(sizes) + 1, 12).astype(np.uint64)
    search = exact_search(StoredPoints.of(Points(points, groups=groups), metric), mode, k)
    found = search.nearest(Points(queries, groups=asked), k)
    for query, group, rows, distances in zip(queries, asked, *found, strict=True):
        own = np.flatnonzero(groups == group)
        [places], [expected] = oracle.neighbors(points[own], query[np.newaxis], k, metric)
        assert rows.tolist() == [*own[places], *[-1] * (k - len(places))]
        assert distances.tolist() == [*expected, *[np.inf] * (k - len(places))]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tune": "full"},
        {"tune": "learned"},
        {"index": "ivf"},
        {"text": "note"},
        {"calibrate": True},
        {"refit": True},
    ],
)
def test_validation_and_serving_stay_within_the_group(train, options):
    table = with_small_groups(tenants()).with_columns(note=pl.format("sign {}", pl.col("x0") > 0))
    table = table if "text" in options else table.drop("note")
    model, result = train(table, within="tenant", show="tenant", test_fraction=0.2, folds=3, **options)
    assert result["test"]["accuracy"] > 0.85
    near = model.predict(table, neighbors=8).neighbors
    assert [set(each) for each in near.as_lists(near.shown["tenant"])] == [{name} for name in table["tenant"]]
    assert near.counts[-3] == 1
    assert model.predict(table[-3]).labels == [table["y"][-3]]
    assert nearvote.evaluate(table, model=result["out"])["accuracy"] > 0.85


def test_the_cross_validated_score_is_the_oracles(fit):
    """With one row of each group in each fold's training part, that row is the answer."""
    x, _ = blobs(200)
    table = frame(x, np.repeat(np.arange(100.0), 2) + 0.5, tenant=np.repeat(np.arange(100), 2))
    model, summary = fit(table, within="tenant", k=5, test_fraction=0.2)
    assert (summary["cv"]["best"], summary["test"]["rmse"]) == (0, 0)
    answer = model.predict(table)
    np.testing.assert_array_equal(answer.predictions, table["y"])
    assert np.isfinite([answer.lower, answer.upper, answer.novelty]).all()


def test_a_group_whose_rows_would_all_be_held_out_stays_in_the_model(fit):
    table = tenants().with_columns(day=pl.int_range(400), tenant=pl.int_range(400) // 30)
    model, summary = fit(table, within="tenant", time="day", test_fraction=0.2)
    assert (summary["test"]["rows"], len(model.predict(table))) == (10, 400)
    assert any(note.startswith("70 rows are not held out") for note in summary["notes"])


def test_an_unknown_or_missing_group_is_refused_by_name(fit):
    model, _ = fit(tenants(), within="tenant")
    for cell, message in (
        ("firm-9", 'no rows of "firm-9"'),
        ("FIRM-1", '"FIRM-1"'),
        (None, "got a gap"),
        ("", "got a gap"),
    ):
        with pytest.raises(InvalidRowError, match=f'row 1, feature "tenant".*{message}'):
            model.predict([[0, 0, "firm-1"], [0, 0, cell]], missing="flag")


def test_a_table_that_leaves_the_groups_in_doubt_is_refused(fit):
    def renamed(name):
        return tenants().with_columns(pl.col("tenant").replace("firm-3", name))

    with pytest.raises(InvalidInputError, match="could be one group or two"):
        fit(renamed("FIRM-1"), within="tenant")
    reasons = [
        fit(renamed("FIRM-1"), within="tenant", case=case)[1]["columns"][-1]["reason"] for case in ("keep", "ignore")
    ]
    assert reasons == ["4 groups", "3 groups"]
    with pytest.raises(InvalidInputError, match=r'row \d+, column "tenant": expected the name of a group'):
        fit(renamed(None), within="tenant")
    with pytest.raises(InvalidInputError, match='has no rows of "new"'):
        fit(tenants(), within="tenant", test=renamed("new"))
    with pytest.raises(InvalidInputError, match="for k-NN alone"):
        fit(tenants(), within="tenant", model="linear")


def test_numbers_name_the_same_group_however_they_come(fit):
    table = tenants().with_columns(pl.col("tenant").str.slice(5).cast(int))
    model, _ = fit(table, within="tenant")
    answers = [model.predict([[0.5, 0, cell]], neighbors=True) for cell in (2, 2.0, "2", " 2.0")]
    for answer in answers:
        assert_same(answer, answers[0])


def test_update_adds_a_group_and_erasure_removes_one(train):
    _, result = train(with_small_groups(tenants()), within="tenant", k=9)
    out, newcomer = result["out"], tenants(4, seed=1).with_columns(tenant=pl.lit("newcomer"))
    nearvote.update(out, add=newcomer, remove=400)
    nearvote.prune(out)
    model = nearvote.load(out)
    assert sorted(model.predict(newcomer[0], neighbors=True).to_dict()["neighbor_rows"][0]) == [403, 404, 405, 406]
    with pytest.raises(InvalidRowError, match='no rows of "solo"'):
        model.predict([[0, 0, "solo"]])
    assert [is_stored(identifier_keys([name]).tobytes(), out) for name in ("pair", "solo")] == [True, False]
    assert not is_stored(b"firm-", out)


def test_retraining_with_a_new_group_is_still_compared(train):
    _, result = train(tenants(1500), within="tenant", test_fraction=0.2)
    newcomer = tenants(100, seed=1).with_columns(tenant=pl.lit("newcomer"))
    spoilt = pl.concat([tenants(1500), newcomer]).with_columns(pl.col("y").shuffle(seed=0))
    with pytest.warns(UserWarning, match="not promoted"):
        assert not nearvote.train(spoilt, target="y", within="tenant", out=result["out"])["promoted"]


def test_small_groups_and_refusals_over_every_interface(train, tmp_path):
    table = with_small_groups(tenants())
    model, result = train(table, within="tenant", show="tenant", k=5)
    pl.concat([table[-4:], table[:2].with_columns(tenant=pl.Series(["stranger", None]))]).write_csv(tmp_path / "in.csv")
    with serving_both(result["out"], allow_neighbors=True) as (address, http), Client(address) as client:
        assert_same(client.predict(table, neighbors=3, explain=True), model.predict(table, neighbors=3, explain=True))
        _, body = call_http(http, "/v1/predict", {"rows": table[-4:].to_dicts(), "neighbors": 3, "explain": True})
        status, refusal = call_http(http, "/v1/predict", {"rows": [[0, 0, "stranger"]]})
        local, remote = (
            pl.concat(TablePrediction(tmp_path / "in.csv", PredictOptions(neighbors=2, keep_going=True, **place)))
            for place in ({"model": result["out"]}, {"server": address})
        )
    assert [len(answer["neighbors"]) for answer in body["predictions"]] == [3, 1, 2, 2]
    assert {answer["effects"]["tenant"] for answer in body["predictions"]} == {0}
    assert (status, refusal["feature"]) == (400, "tenant")
    assert local.drop("error").equals(remote.drop("error"))
    assert local["neighbor_2_shown_tenant"].to_list() == [table["tenant"][-4], None, "pair", "pair", None, None]
    assert local["error"].is_null().to_list() == [True] * 4 + [False] * 2


def test_one_model_holds_ten_thousand_groups(fit):
    x, _ = blobs(40_000)
    table = frame(x, np.arange(40_000) % 10_000 * 1.5, tenant=np.arange(40_000) % 10_000)
    model, _ = fit(table, within="tenant", test_fraction=0.2)
    np.testing.assert_allclose(model.predict(table).predictions, table["y"])
