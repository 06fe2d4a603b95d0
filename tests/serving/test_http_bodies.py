"""Whatever a body holds, the answer is a prediction or a refusal that names the cause."""

import json
import socket

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samples import ABALONE_ROWS, customers
from servers import ServerProcess, call_http

PREDICT, INFER = "/v1/models/churn/predict", "/v2/models/abalone/infer"
GOOD = {
    PREDICT: {"rows": json.loads(customers(2).write_json()), "names": [], "missing": "flag", "version": "v1"},
    "/v1/predict": {"rows": ABALONE_ROWS[:2].tolist(), "neighbors": False},
    INFER: {
        "id": "1",
        "inputs": [{"name": "x", "datatype": "FP64", "shape": [1, 8], "data": ABALONE_ROWS[0].tolist()}],
        "outputs": [{"name": "prediction", "parameters": {"binary_data": False}}],
    },
}
CELLS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-9, 9),
    st.sampled_from(
        [2**63, -(2**64), 10**400, 1e308, "\ud800", "1e999", "BYTES", "INT8", "BOOL", "FP16", "2020-13-45"]
    ),
    st.floats(),
    st.text(max_size=5),
)
VALUES = st.recursive(CELLS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner))


@pytest.fixture(scope="module")
def server(abalone, churn):
    with ServerProcess(abalone, churn, "--http-port", 0) as server:
        yield server


def changed(value, draw):
    """The value with one part of it, at any depth, replaced."""
    if not (value and isinstance(value, dict | list)) or draw(st.integers(0, 7)) == 7:
        return draw(CELLS | VALUES)
    copy, key = value.copy(), draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy[key] = changed(value[key], draw)
    return copy


def assert_answered_or_refused(server, path, body):
    status, answer = call_http(server.http_address, path, body)
    assert status == 200 or (400 <= status < 500 and answer["error"]), answer


@pytest.mark.parametrize("path", GOOD)
def test_the_unchanged_requests_are_good(server, path):
    assert call_http(server.http_address, path, GOOD[path])[0] == 200


@settings(max_examples=800)
@given(st.sampled_from(list(GOOD)), st.integers(1, 3), st.data())
def test_changed_values(server, path, changes, data):
    body = GOOD[path]
    for _ in range(changes):
        body = changed(body, data.draw)
    assert_answered_or_refused(server, path, json.dumps(body).encode())


@settings(max_examples=300)
@given(st.sampled_from(list(GOOD)), st.integers(0, 400), st.integers(0, 3), st.binary(max_size=3))
def test_changed_bytes(server, path, start, length, others):
    body = json.dumps(GOOD[path]).encode()
    start %= len(body)
    assert_answered_or_refused(server, path, body[:start] + others + body[start + length :])


def test_an_oversize_body_is_refused_before_it_is_sent(server):
    host, port = server.http_address.split(":")
    head = f"POST /v1/predict HTTP/1.1\r\nHost: {host}\r\nContent-Type: application/json\r\nContent-Length: {10**12}"
    with socket.create_connection((host, int(port)), timeout=20) as connection:
        connection.sendall(f"{head}\r\n\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="memory cannot be capped here")
def test_deep_and_swollen_bodies_are_refused_under_a_memory_cap(abalone):
    scattered = json.dumps({"rows": [{f"key {number}": 1} for number in range(90_000)]}).encode()
    bodies = [
        b'{"rows":' + b"[" * 150_000,
        b'{"rows":' + b"[" * 15_000_000,
        b'{"parameters":{"other":' + b'{"a":' * 150_000,
        b'{"rows":[' + b"[]," * 5_000_000 + b"[]]}",
        b'{"rows":[[' + b"0," * 8_000_000 + b"0]]}",
        b'{"rows":[[' + b"9" * 15_000_000 + b"]]}",
        scattered,
    ]
    with ServerProcess(abalone, "--http-port", 0) as server:
        assert call_http(server.http_address, "/v1/predict", {"rows": ABALONE_ROWS.tolist()})[0] == 200
        process = psutil.Process(server.process.pid)
        process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + 200 * 2**20,) * 2)
        for body in bodies:
            assert {call_http(server.http_address, path, body)[0] for path in ("/v1/predict", INFER)} <= {400, 413}
        assert call_http(server.http_address, INFER, GOOD[INFER])[0] == 200
