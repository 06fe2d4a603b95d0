"""nearvote.v1 over a real connection, with hand-made messages."""

import json
import shutil
import subprocess
import time

import grpc
import numpy as np
import pytest
from google.protobuf.json_format import ParseDict
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from hypothesis import given, settings
from hypothesis import strategies as st

import nearvote
from nearvote.model.model import Model
from nearvote_client import Client
from nearvote_client.connection import Stub
from nearvote_client.v1 import prediction_pb2 as pb
from samples import ABALONE_ROWS, assert_same, blobs, customers, frame
from servers import serving

ROW = ABALONE_ROWS[0].tolist()
NAMES = ["length", "diameter", "height", "whole_weight", "shucked_weight", "viscera_weight", "shell_weight", "rings"]


@pytest.fixture(scope="module")
def address(abalone, churn):
    with serving(abalone, churn, max_rows=5000, max_request_bytes=2**20) as address:
        yield address


@pytest.fixture(scope="module")
def stub(address):
    with grpc.insecure_channel(address) as channel:
        yield Stub(channel)


def listed(*rows, **fields):
    return pb.PredictRequest(rows=[pb.Row(values=row) for row in rows], **fields)


def packed(values=b"", columns=8, **fields):
    return pb.PredictRequest(packed=pb.PackedRows(values=bytes(values), columns=columns, **fields))


def test_rows_of_doubles(stub, abalone):
    expected = nearvote.load(abalone).predict(ABALONE_ROWS[:20])
    for request in (listed(*ABALONE_ROWS[:20]), listed(*ABALONE_ROWS[:20, ::-1], feature_names=NAMES[::-1])):
        response = stub.predict(request)
        assert (response.version, response.classes) == (expected.version, ["F", "I", "M"])
        assert [each.label for each in response.predictions] == expected.labels
        assert [list(each.probabilities) for each in response.predictions] == expected.probabilities.tolist()
        assert [each.novelty for each in response.predictions] == expected.novelty.tolist()


def test_rows_of_cells_with_neighbors(churn):
    cells = ["gold", 12.5, None, True, "2021-03-04"]
    expected = nearvote.load(churn).predict([cells], neighbors=True)
    with serving(churn, allow_neighbors=True) as address, grpc.insecure_channel(address) as channel:
        request = ParseDict({"rows": [{"cells": cells}], "neighbors": True}, pb.PredictRequest())
        [answer] = Stub(channel).predict(request).predictions
    near = expected.neighbors
    assert (answer.label, answer.unseen) == (expected.labels[0], ["plan"])
    assert [(n.row, n.distance, n.id) for n in answer.neighbors] == list(
        zip(near.rows[0], near.distances[0], near.ids[0], strict=True)
    )


@pytest.mark.parametrize(
    "options",
    [
        {"target": "spend", "weights": "distance", "metric": "manhattan", "index": "ivf"},
        {"target": "spend", "metric": "cosine"},
        {"target": "churn", "class_weight": "balanced", "sample_weight": "spend", "metric": "cosine", "index": "ivf"},
        {"target": "churn", "calibrate": True, "costs": "yes:no=4", "text": "plan", "min_confidence": 0.6},
        {"target": "churn", "model": "naive-bayes"},
        {"target": "spend", "model": "linear-svm"},
    ],
)
def test_every_variant_answers_as_it_does_in_process(train, options):
    (model, result), rows = train(customers(800), id="customer", **options), customers(300, seed=1)
    with serving(result["out"], allow_neighbors=True) as address, Client(address) as client:
        for part in (rows, rows[5]):
            assert_same(*(each.predict(part, neighbors=bool(model.k)) for each in (client, model)))


@pytest.mark.parametrize(
    ("message", "code", "said"),
    [
        (listed(), StatusCode.INVALID_ARGUMENT, "at least one row"),
        (listed([]), StatusCode.INVALID_ARGUMENT, "at least one row"),
        (listed(ROW[:7]), StatusCode.INVALID_ARGUMENT, "expected 8 values"),
        (listed(ROW, ROW[:7]), StatusCode.INVALID_ARGUMENT, "row 1"),
        (listed(ROW, [1, 1, np.nan, *ROW[3:]]), StatusCode.INVALID_ARGUMENT, 'row 1, feature "height"'),
        (listed([np.inf, *ROW[1:]]), StatusCode.INVALID_ARGUMENT, 'row 0, feature "length"'),
        (listed([1e20, *ROW[1:]]), StatusCode.INVALID_ARGUMENT, "too large"),
        (listed(ROW[:7], feature_names=NAMES[:7]), StatusCode.INVALID_ARGUMENT, '"rings" is missing'),
        (listed(ROW, feature_names=NAMES[:7]), StatusCode.INVALID_ARGUMENT, "7 feature names"),
        (listed([*ROW, 1], feature_names=[*NAMES, "Rings"]), StatusCode.INVALID_ARGUMENT, "twice"),
        (listed([*ROW, 1], feature_names=[*NAMES, "é" * 20_000]), StatusCode.INVALID_ARGUMENT, "no feature"),
        (packed(63), StatusCode.INVALID_ARGUMENT, "not whole rows"),
        (packed(64, 0), StatusCode.INVALID_ARGUMENT, "not whole rows"),
        (packed(64, is_text=b"\1"), StatusCode.INVALID_ARGUMENT, "1 bytes for 8 cells"),
        (packed(64, is_text=b"\1" * 8), StatusCode.INVALID_ARGUMENT, "an index into"),
        (listed(ROW, neighbors=True), StatusCode.PERMISSION_DENIED, "--allow-neighbors"),
        (listed(ROW, version="v9-000000"), StatusCode.FAILED_PRECONDITION, "v9-000000"),
        (listed(ROW, model="other"), StatusCode.NOT_FOUND, "abalone, churn"),
        (packed(64 * 5001), StatusCode.RESOURCE_EXHAUSTED, "5,000 rows"),
        (packed(2**20 + 64), StatusCode.RESOURCE_EXHAUSTED, ""),
        (packed(64 * 500, is_text=b"\1" * 4000, texts=["1" * 99_999]), StatusCode.RESOURCE_EXHAUSTED, "characters"),
    ],
)
def test_the_status_table(stub, message, code, said):
    with pytest.raises(grpc.RpcError) as caught:
        stub.predict(message)
    assert caught.value.code() == code
    assert said in caught.value.details()


def test_our_own_bug_is_internal_and_only_the_log_has_the_traceback(stub, monkeypatch, caplog):
    monkeypatch.setattr(Model, "answer", lambda *_: {}["a secret"])
    with pytest.raises(grpc.RpcError) as caught:
        stub.predict(listed(ROW), metadata=[("x-request-id", "trace-7")])
    assert caught.value.code() == StatusCode.INTERNAL
    assert "secret" not in caught.value.details()
    assert "trace-7" in caught.value.details()
    assert "a secret" in caplog.text


def test_an_unknown_method_and_a_call_without_a_request(stub):
    for method, requests, code in (
        ("Nope", [b""], StatusCode.UNIMPLEMENTED),
        ("Predict", [], StatusCode.INVALID_ARGUMENT),
    ):
        with pytest.raises(grpc.RpcError) as caught:
            stub.channel.stream_unary(f"/nearvote.v1.PredictionService/{method}")(iter(requests), timeout=9)
        assert caught.value.code() == code


def test_a_bad_request_among_merged_ones_fails_alone(stub, abalone, churn):
    rows = ABALONE_ROWS[:300].copy()
    people = customers(300, seed=1).select(nearvote.load(churn).features).cast({"joined": str}).rows()
    people = [("new", *person[1:]) if number % 7 == 0 else person for number, person in enumerate(people)]
    labels = nearvote.load(abalone).predict(rows).labels
    rows[::5, 0] = np.nan
    mixed = [ParseDict({"rows": [{"cells": list(person)}], "model": "churn"}, pb.PredictRequest()) for person in people]
    calls = [
        (stub.predict.future(listed(row)), stub.predict.future(request))
        for row, request in zip(rows, mixed, strict=True)
    ]
    assert [call.code() if call.exception() else call.result().predictions[0].label for call, _ in calls] == [
        label if number % 5 else StatusCode.INVALID_ARGUMENT for number, label in enumerate(labels)
    ]
    assert [bool(call.result().predictions[0].unseen) for _, call in calls] == [
        number % 7 == 0 for number in range(300)
    ]


def test_a_stream_answers_in_order_up_to_a_bad_message(stub, abalone):
    sizes = [1] * 200 + [3000, 1, 2, 500, 1]
    batches = np.split(ABALONE_ROWS[: sum(sizes)], np.cumsum(sizes)[:-1])
    requests = [*(listed(*batch) for batch in batches), listed([1]), listed(ROW)]
    replies = stub.stream(pb.PredictStreamRequest(request=request) for request in requests)
    labels = [each.label for _ in sizes for each in next(replies).response.predictions]
    assert labels == nearvote.load(abalone).predict(ABALONE_ROWS[: sum(sizes)]).labels
    with pytest.raises(grpc.RpcError) as caught:
        next(replies)
    assert caught.value.code() == StatusCode.INVALID_ARGUMENT
    assert list(stub.stream(iter([]))) == []


def test_a_reply_above_four_megabytes_and_one_past_the_limit(train):
    x, y = blobs(3000)
    model, result = train(frame(x, y), k=2000)
    with serving(result["out"], allow_neighbors=True) as address, Client(address) as client:
        assert client.get_model().max_rows_with_neighbors < 1100
        assert_same(*(each.predict(x[:1100], neighbors=True) for each in (client, model)))


DOUBLES = st.floats() | st.integers(0, 3).map(float)
CELLS = (
    st.none() | st.booleans() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=12) | st.just([1])
)
REQUESTS = st.one_of(
    st.lists(st.lists(DOUBLES, min_size=4, max_size=8), max_size=3).map(lambda rows: listed(*rows)),
    st.lists(CELLS, min_size=5, max_size=5).map(
        lambda cells: ParseDict({"rows": [{"cells": cells}]}, pb.PredictRequest())
    ),
    st.builds(
        packed,
        st.lists(DOUBLES, min_size=5, max_size=5).map(np.array),
        st.sampled_from([0, 1, 5, 2**32 - 1]),
        is_text=st.lists(st.integers(0, 2), min_size=5, max_size=5).map(bytes) | st.binary(max_size=6),
        texts=st.lists(st.text(max_size=12) | st.sampled_from(["pro", "1e999", "0001-01-01T00:00+23:59"]), max_size=4),
    ),
)


@settings(max_examples=600)
@given(REQUESTS, st.sampled_from(["", "churn", "churn"]), st.just(b"") | st.binary(max_size=12))
def test_no_request_is_an_internal_error(stub, message, model, tail):
    message.model = model
    call = stub.channel.unary_unary("/nearvote.v1.PredictionService/Predict").future(message.SerializeToString() + tail)
    assert call.code() not in (StatusCode.INTERNAL, StatusCode.UNKNOWN, StatusCode.UNAVAILABLE)


def test_health_and_reflection(stub):
    health = health_pb2_grpc.HealthStub(stub.channel)
    for service in ("", "nearvote.v1.PredictionService"):
        response = health.Check(health_pb2.HealthCheckRequest(service=service))
        assert response.status == health_pb2.HealthCheckResponse.SERVING
    assert health.Check.future(health_pb2.HealthCheckRequest(service="x")).code() == StatusCode.NOT_FOUND
    database = ProtoReflectionDescriptorDatabase(stub.channel)
    assert {"nearvote.v1.PredictionService", "inference.GRPCInferenceService"} < set(database.get_services())
    assert database.FindFileContainingSymbol("nearvote.v1.Row").name == "nearvote/v1/prediction.proto"


def test_keepalive_pings_are_tolerated(address):
    options = [("grpc.keepalive_time_ms", 200), ("grpc.http2.max_pings_without_data", 0)]

    def slowly():
        for _ in range(2):
            yield pb.PredictStreamRequest(request=listed(ROW))
            time.sleep(1)

    with grpc.insecure_channel(address, options) as channel:
        assert len(list(Stub(channel).stream(slowly()))) == 2


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not installed")
def test_grpcurl_makes_the_call_in_the_readme(address, abalone, pytestconfig):
    readme = (pytestconfig.rootpath / "README.md").read_text()
    command = readme[readme.index("grpcurl -plaintext") :].partition("```")[0].replace("localhost:50051", address)
    answer = json.loads(subprocess.check_output(command, shell=True))
    assert answer["predictions"][0]["label"] == nearvote.load(abalone).predict([ROW]).labels[0]
    assert b"nearvote.v1.PredictionService" in subprocess.check_output(["grpcurl", "-plaintext", address, "list"])
