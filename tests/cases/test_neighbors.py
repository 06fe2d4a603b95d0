"""Similar cases: what comes back with each neighbour, and who may see it."""

import csv
import io
import json
import os
import subprocess

import grpc
import numpy as np
import polars as pl
import pytest
from google.protobuf.json_format import MessageToDict, ParseDict
from hypothesis import given, settings
from hypothesis import strategies as st

import nearvote
import oracle
from nearvote.commands.predict import TablePrediction
from nearvote.options import PredictOptions
from nearvote_client import Client, InvalidInputError, PermissionDeniedError
from nearvote_client.v1 import prediction_pb2 as pb
from nearvote_client.wire import SERVICE
from samples import assert_same, blobs, frame, is_stored
from servers import NEARVOTE, ServerProcess, call_http, serving, serving_both

SHOWN = ["note", "zip", "price", "rooms", "code"]


def sales(rows=120, first=0):
    numbers = range(first, first + rows)
    return pl.DataFrame(
        {
            "sale": [f"sale-{n:04}" for n in numbers],
            "area": [float(n * 37 % 101) + n / 1000 for n in numbers],
            "note": [None if n % 7 == 3 else f'=Secret,"{n:04}"é' for n in numbers],
            "zip": [f"0{2100 + n}" for n in numbers],
            "price": [f"{n}.50" for n in numbers],
            "rooms": [n % 5 for n in numbers],
            "code": [2**60 + n for n in numbers],
            "y": [n % 3 for n in numbers],
        }
    )


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    sales().write_csv(folder / "sales.csv")
    options = {"id": "sale", "show": SHOWN, "ignore": SHOWN, "k": 7, "test_fraction": 0}
    nearvote.train(folder / "sales.csv", target="y", out=folder / "sales", **options)
    return folder / "sales"


@settings(max_examples=60)
@given(
    st.booleans(),
    st.sampled_from(["uniform", "distance"]),
    st.sampled_from(["euclidean", "manhattan", "cosine"]),
    st.sampled_from([1, 4, 9]),
    st.sampled_from([{}, {"sample_weight": "w"}, {"class_weight": "balanced"}, {"within": "w"}]),
    st.integers(0, 99),
)
def test_the_vote_of_the_returned_cases_is_the_answer(classify, weights, metric, k, options, seed):
    x, y = blobs(60, seed=seed)
    table = frame(x.round(), y if classify else x[:, 0] * 3.5, w=np.arange(60) % 12 + 1)
    options = {} if "class_weight" in options and not classify else options
    ignored = [] if "w" in options.values() else ["w"]
    fitted = nearvote.fit(table, target="y", k=k, weights=weights, metric=metric, folds=2, ignore=ignored, **options)
    answer = fitted.predict(table, neighbors=k + 2)
    near = answer.neighbors
    assert (near.weights[:, k:] == 0).all()
    for row, (targets, shares) in enumerate(zip(near.as_lists(near.targets), near.as_lists(near.weights), strict=True)):
        if classify:
            _, tally = oracle.vote(targets, shares)
            assert [tally.get(label, 0) for label in answer.classes] == pytest.approx(answer.probabilities[row])
            assert tally[answer.predictions[row]] == pytest.approx(max(tally.values()))
        else:
            assert np.dot(targets, shares) == pytest.approx(answer.predictions[row])


def test_a_soft_vote_is_the_answer_too(fit):
    x, _ = blobs(300, width=8)
    model, summary = fit(frame(x, x[:, 0] ** 2), tune="learned", folds=2)
    answer = model.predict(x[:40] + 0.1, neighbors=True)
    assert summary["settings"]["weights"] == "soft"
    np.testing.assert_allclose((answer.neighbors.targets * answer.neighbors.weights).sum(axis=1), answer.predictions)


@pytest.mark.parametrize(("asked", "count"), [(1, 1), (np.int64(5), 5), (True, 7), (30, 30), (500, 120)])
def test_a_count_gives_the_nearest_and_leaves_the_answer_alone(out, asked, count):
    model, areas = nearvote.load(out), sales()[["area"]].to_numpy()
    answer = model.predict(areas + 0.3, neighbors=asked)
    expected = oracle.neighbors(*oracle.standardize(areas, areas + 0.3), count)
    np.testing.assert_array_equal((answer.neighbors.rows, answer.neighbors.distances), expected)
    np.testing.assert_array_equal(answer.probabilities, model.predict(areas + 0.3).probabilities)


@pytest.mark.parametrize("asked", [-1, 2.5, "3", 10_001])
def test_a_bad_count_is_refused(out, asked):
    with pytest.raises(InvalidInputError, match="neighbors must be"):
        nearvote.load(out).predict([[1.0]], neighbors=asked)


def test_cells_come_back_as_the_table_held_them(out, fit):
    table = sales()
    from_frame, _ = fit(table, id="sale", show=SHOWN, ignore=SHOWN, k=7)
    for model in (nearvote.load(out), from_frame):
        answer = model.predict(table, neighbors=3)
        near = answer.neighbors
        for name, returned in {**near.shown, "y": near.targets, "sale": np.array(near.ids)}.items():
            assert returned.ravel().tolist() == table[name].gather(near.rows.ravel()).to_list()
        assert json.loads(json.dumps(answer.to_dict()))["neighbor_shown_zip"] == near.shown["zip"].tolist()


def test_every_interface_gives_the_same_cases_and_effects(out):
    rows = sales(300)[["area"]]
    expected = nearvote.load(out).predict(rows, neighbors=9, explain=True)
    near = expected.neighbors
    with serving_both(out, allow_neighbors=True, max_rows=256) as (address, http), Client(address) as client:
        assert_same(client.predict(rows, neighbors=9, explain=True), expected)
        assert_same(next(client.predict_stream([rows[:2]], neighbors=9, explain=True)), expected.take(0, 2))
        _, body = call_http(http, "/v1/predict", {"rows": rows[:4].rows(), "neighbors": 9, "explain": True})
        request = ParseDict(
            {"rows": [{"values": rows.row(3)}], "neighbor_count": 9, "explain": True}, pb.PredictRequest()
        )
        with grpc.insecure_channel(address) as channel:
            listed = pb.PredictResponse.FromString(
                channel.unary_unary(f"/{SERVICE}/Predict")(request.SerializeToString())
            )
        places = ({"model": out}, {"server": address})
        local, remote = (
            pl.concat(TablePrediction(rows, PredictOptions(neighbors=9, explain=True, **at))) for at in places
        )
    shown = {name: cells[3, 0] for name, cells in near.shown.items()}
    first = {"row": 3, "distance": 0, "id": "sale-0003", "target": 0, "weight": 1 / 7, "shown": shown}
    assert body["predictions"][3]["neighbors"][0] == first
    assert body["predictions"][3]["effects"] == {"area": expected.effects[3, 0]}
    [answer] = listed.predictions
    assert (answer.neighbors[0].label, answer.neighbors[0].weight) == ("0", 1 / 7)
    assert answer.effects == [expected.effects[3, 0]]
    assert MessageToDict(answer.neighbors[0].shown) == shown | {"code": str(2**60 + 3)}
    assert local.equals(remote)
    assert local["neighbor_9_shown_zip"].to_list() == near.shown["zip"][:, 8].tolist()
    assert local["effect_area"].to_list() == expected.effects[:, 0].tolist()


def test_a_file_gets_columns_and_a_terminal_gets_sentences(out, tmp_path):
    sales(2).write_csv(tmp_path / "two.csv")
    command = [*NEARVOTE, "predict", tmp_path / "two.csv", "--model", out, "--neighbors", "2", "--explain"]
    [first, _] = csv.DictReader(io.StringIO(subprocess.check_output(command, encoding="utf-8")))
    assert (first["neighbor_1_id"], first["neighbor_1_shown_price"]) == ("sale-0000", "0.50")
    assert first["neighbor_1_shown_note"] == '\'=Secret,"0000"é'
    ours, theirs = os.openpty()
    subprocess.run(command, stdout=theirs, check=True)
    printed = os.read(ours, 100_000).decode()
    os.close(ours)
    os.close(theirs)
    assert "sale-0001: y is " in printed
    assert printed.count("Similar cases") == 2
    assert "02101" in printed


def test_without_permission_nothing_stored_is_disclosed(out, tmp_path):
    options = ("--http-port", 0, "--metrics-port", 0, "--log-calls", "--audit-log", tmp_path / "audit")
    with ServerProcess(out, *options) as server, Client(server.address) as client:
        with pytest.raises(PermissionDeniedError) as refusal:
            client.predict([[1.0]], neighbors=1)
        said = [str(refusal.value), client.get_model(), client.predict([[1.0]], explain=True).to_dict()]
        for body in ({"rows": [[1]], "neighbors": 2}, {"rows": [[1]], "explain": True}, {"rows": [["?!"]]}):
            said.append(call_http(server.http_address, "/v1/predict", body))
        said += [call_http(server.http_address, path) for path in ("/v1/model", "/v2/models/sales", "/openapi.json")]
    assert [status for status, _ in said[3:6]] == [403, 200, 400]
    everything = str([said, server.lines, (tmp_path / "audit").read_text()])
    assert not [value for value in ("Secret", "sale-0", str(2**60)[:15]) if value in everything]


def test_update_adds_replaces_and_erases_shown_cells(train):
    _, result = train(sales(), id="sale", show=SHOWN, ignore=SHOWN, k=3)
    out, changed = result["out"], sales(1, first=8).with_columns(note=pl.lit("amended"))
    assert nearvote.update(out, add=pl.concat([changed, sales(2, first=200)]))["replaced"] == 1
    with pytest.raises(InvalidInputError, match='no column "zip"'):
        nearvote.update(out, add=sales(1, first=300).drop("zip"))
    nearvote.update(out, remove="sale-0005")
    nearvote.prune(out)
    asked = pl.concat([changed, sales(1, first=201), sales(1, first=6)])
    near = nearvote.load(out).predict(asked, neighbors=1).neighbors
    assert near.shown["note"].ravel().tolist() == ["amended", '=Secret,"0201"é', '=Secret,"0006"é']
    assert is_stored(b"02106", out)
    assert not [value for value in (b'0005\\"', b"02105", b"sale-0005", b'0008\\"') if is_stored(value, out)]


def test_only_the_shown_columns_are_stored(train):
    _, result = train(sales(), show="zip", ignore=["sale", *SHOWN], k=3)
    assert [is_stored(value, result["out"]) for value in (b"02106", b"Secret", b"sale-0006")] == [True, False, False]


def test_explanations_count_against_the_limits(abalone):
    with (
        serving(abalone, max_rows=900) as address,
        grpc.insecure_channel(address) as channel,
        Client(address) as client,
    ):
        assert client.get_model().max_rows_explained == 100
        request = pb.PredictRequest(rows=[{"values": [0.5] * 8}] * 101, explain=True)
        with pytest.raises(grpc.RpcError, match="may hold 100 rows"):
            channel.unary_unary(f"/{SERVICE}/Predict")(request.SerializeToString())
        assert client.predict(np.full((250, 8), 0.5), explain=True).effects.shape == (250, 8)
