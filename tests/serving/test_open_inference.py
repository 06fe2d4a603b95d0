"""The Open Inference Protocol gives the answers of our own."""

import json
import shutil
import subprocess

import grpc
import pytest
from google.protobuf import descriptor_pool
from grpc import StatusCode
from hypothesis import given, settings
from hypothesis import strategies as st

import nearvote
from nearvote.serving.grpc.open_inference import INFERENCE, message_type
from nearvote.serving.tensors import pack_texts
from samples import ABALONE_ROWS, customers
from servers import serving

ROWS = ABALONE_ROWS[:30]


@pytest.fixture(scope="module")
def call(abalone, churn):
    def call(name, /, **fields):
        method = channel.unary_unary(f"/{INFERENCE}/{name}", None, message_type(f"{name}Response").FromString)
        return method.future(message_type(f"{name}Request")(**fields).SerializeToString())

    with serving(abalone, churn) as address, grpc.insecure_channel(address) as channel:
        yield call


def tensor(shape, datatype="FP64", name="input", **contents):
    return {"name": name, "datatype": datatype, "shape": shape, "contents": contents}


@pytest.mark.parametrize(
    "fields",
    [
        {"inputs": [tensor([30, 8])], "raw_input_contents": [ROWS.tobytes()]},
        {"inputs": [tensor([30, 8], name="anything", fp64_contents=ROWS.ravel())]},
        {"inputs": [tensor([30, 8], "BYTES")], "raw_input_contents": [pack_texts(ROWS.astype(str).ravel())]},
    ],
)
def test_one_tensor(call, abalone, fields):
    expected = nearvote.load(abalone).predict(ROWS)
    response = call("ModelInfer", model_name="abalone", id="7", **fields).result()
    assert (response.model_version, response.id) == (expected.version, "7")
    assert [(o.name, o.datatype, o.shape) for o in response.outputs] == [
        ("prediction", "BYTES", [30]),
        ("probabilities", "FP64", [30, 3]),
        ("novelty", "FP64", [30]),
        ("needs_review", "BOOL", [30]),
        ("label_set", "BOOL", [30, 3]),
    ]
    assert response.raw_output_contents == [
        b"".join(b"\1\0\0\0" + label.encode() for label in expected.labels),
        expected.probabilities.tobytes(),
        expected.novelty.tobytes(),
        expected.needs_review.tobytes(),
        expected.in_set.tobytes(),
    ]


def test_one_tensor_per_feature(call, churn):
    table = customers(9, seed=1)
    inputs = [
        tensor([9], "BYTES", "joined", bytes_contents=[str(day).encode() for day in table["joined"]]),
        tensor([9, 1], "BYTES", "plan", bytes_contents=[plan.encode() for plan in table["plan"]]),
        tensor([9], "FP64", "spend", fp64_contents=table["spend"]),
        tensor([9], "FP32", "age", fp32_contents=table["age"].to_numpy()),
        tensor([9], "BOOL", "paperless", bool_contents=table["paperless"]),
    ]
    response = call("ModelInfer", model_name="churn", inputs=inputs, outputs=[{"name": "novelty"}]).result()
    assert response.raw_output_contents == [nearvote.load(churn).predict(table).novelty.tobytes()]


def test_metadata(call, abalone):
    assert call("ServerLive").result().live
    assert call("ServerReady").result().ready
    assert call("ServerMetadata").result().name == "nearvote"
    assert call("ModelReady", name="abalone").result().ready
    assert not call("ModelReady", name="abalone", version="v9").result().ready
    assert call("ModelReady", name="other").code() == StatusCode.NOT_FOUND
    metadata = call("ModelMetadata", name="abalone").result()
    assert metadata.versions == [nearvote.load(abalone).version]
    assert [(each.name, each.shape) for each in metadata.inputs] == [("input", [-1, 8])]
    inputs = call("ModelMetadata", name="churn").result().inputs
    assert [each.datatype for each in inputs] == ["BYTES", "FP64", "FP64", "BYTES", "BYTES"]


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({}, StatusCode.INVALID_ARGUMENT),
        ({"inputs": [tensor([10**9, 8], fp64_contents=[1] * 8)]}, StatusCode.RESOURCE_EXHAUSTED),
        ({"inputs": [tensor([1, 2**62], fp64_contents=[1] * 8)]}, StatusCode.INVALID_ARGUMENT),
        ({"inputs": [tensor([-1, -8], fp64_contents=[1] * 8)]}, StatusCode.INVALID_ARGUMENT),
        ({"inputs": [tensor([1, 8], "BYTES")], "raw_input_contents": [b"\xff" * 9]}, StatusCode.INVALID_ARGUMENT),
        ({"inputs": [tensor([1, 8], fp64_contents=[1] * 8)], "outputs": [{"name": "x"}]}, StatusCode.INVALID_ARGUMENT),
        ({"inputs": [tensor([1, 8], fp64_contents=[1] * 8)], "model_version": "v9"}, StatusCode.FAILED_PRECONDITION),
    ],
)
def test_refusals(call, fields, code):
    assert call("ModelInfer", **fields).code() == code


TENSORS = st.builds(
    tensor,
    st.sampled_from([[1], [5], [1, 5], [1, 8], [8]]) | st.lists(st.integers(-(2**63), 2**63 - 1), max_size=3),
    st.sampled_from(["FP64", "FP32", "FP16", "INT8", "UINT64", "BOOL", "BYTES", "BF16"]),
    st.sampled_from(["input", "plan", "spend", "age"]),
    fp64_contents=st.lists(st.floats(), min_size=5, max_size=8),
    bytes_contents=st.lists(st.binary(max_size=5), min_size=5, max_size=5),
)
RAW = st.sampled_from([0, 1, 5, 8, 16, 32, 40, 64]).flatmap(lambda size: st.binary(min_size=size, max_size=size))


@settings(max_examples=600)
@given(st.sampled_from(["abalone", "churn"]), st.lists(TENSORS, min_size=1, max_size=2), st.lists(RAW, max_size=2))
def test_no_request_is_an_internal_error(call, model, inputs, raws):
    code = call("ModelInfer", model_name=model, inputs=inputs, raw_input_contents=raws).code()
    assert code in (StatusCode.OK, StatusCode.INVALID_ARGUMENT, StatusCode.RESOURCE_EXHAUSTED)


def test_the_descriptors_stay_out_of_the_default_pool():
    with pytest.raises(KeyError):
        descriptor_pool.Default().FindMessageTypeByName("inference.ModelInferRequest")


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not on PATH")
def test_a_request_made_through_reflection_may_carry_parameters(abalone):
    given = {"parameters": {"priority": {"int64_param": 1}}}
    request = {
        "model_name": "abalone",
        "inputs": [tensor([1, 8], fp64_contents=ROWS[0].tolist()) | given],
        "outputs": [{"name": "prediction"} | given],
    }
    with serving(abalone) as address:
        command = ["grpcurl", "-plaintext", "-d", json.dumps(request | given), address, f"{INFERENCE}/ModelInfer"]
        assert [each["name"] for each in json.loads(subprocess.check_output(command))["outputs"]] == ["prediction"]
