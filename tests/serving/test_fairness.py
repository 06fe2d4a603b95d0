"""What one caller makes the server hold is bounded, and leaves room for the others."""

import json
import queue
import socket
from contextlib import ExitStack
from itertools import chain

import grpc
import numpy as np
import pytest

from nearvote_client import Client
from nearvote_client.connection import Stub
from nearvote_client.rows import as_rows
from nearvote_client.v1.prediction_pb2 import PredictStreamRequest
from nearvote_client.wire import request_for
from samples import ABALONE_ROWS
from servers import call_http, eventually, running, serving, serving_both


def own_connection(address):
    """Without probing for bandwidth, gRPC takes little of a reply that nobody reads."""
    options = {"use_local_subchannel_pool": 1, "http2.bdp_probe": 0, "max_receive_message_length": -1}
    return grpc.insecure_channel(address, [(f"grpc.{name}", value) for name, value in options.items()])


def socket_to(address):
    host, port = address.split(":")
    return socket.create_connection((host, int(port)), timeout=30)


def test_idle_streams_make_room_for_another_caller_and_for_health(abalone):
    silence, request = queue.Queue(), request_for(as_rows(ABALONE_ROWS[:1]), {})
    with serving(abalone, max_calls=16) as address, own_connection(address) as channel, Client(address) as client:
        stub = Stub(channel)
        streams = [
            stub.stream(chain([PredictStreamRequest(request=request)], iter(silence.get, None))) for _ in range(16)
        ]
        try:
            assert all(next(stream).response.version for stream in streams)
            assert stub.predict.future(request).code() == grpc.StatusCode.RESOURCE_EXHAUSTED
            assert channel.unary_unary("/grpc.health.v1.Health/Check").future(b"").code() == grpc.StatusCode.OK
            assert len(client.predict(ABALONE_ROWS[:1])) == 1
        finally:
            for stream in streams:
                stream.cancel()
                silence.put(None)
        eventually(lambda: stub.predict.future(request).code() == grpc.StatusCode.OK)


def test_idle_connections_make_room_for_another_caller(abalone):
    with serving_both(abalone, max_calls=16) as (_, address), ExitStack() as stack:
        idle = []
        for _ in range(20):
            idle.append(stack.enter_context(socket_to(address)))
            assert call_http(address, "/health")[0] == 200
        assert idle[0].recv(1) == b""


@pytest.mark.parametrize("transport", ["grpc", "http"])
def test_callers_who_never_read_stay_within_the_budget_and_give_it_back(abalone, transport):
    request = request_for(as_rows(np.tile(ABALONE_ROWS, (2, 1))), {})
    request.neighbors = True
    body = json.dumps({"rows": ABALONE_ROWS.tolist(), "neighbors": True})
    head = "POST /v1/predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: "
    with running(abalone, http_port=0, allow_neighbors=True) as (worker, ports):
        budget, address, streams = worker.core.budget, f"127.0.0.1:{ports.grpc}", []
        budget.limit = 64 * 2**20
        with ExitStack() as stack, Client(address) as client:
            for _ in range(20):
                if transport == "grpc":
                    stub = Stub(stack.enter_context(own_connection(address)))
                    streams.append(stub.stream(iter([PredictStreamRequest(request=request)] * 2)))
                else:
                    connection = stack.enter_context(socket_to(f"127.0.0.1:{ports.http}"))
                    connection.sendall(f"{head}{len(body)}\r\n\r\n{body}".encode())
            eventually(lambda: budget.total > budget.limit / 2)
            for _ in range(100):
                assert len(client.predict(ABALONE_ROWS[:200])) == 200
                assert budget.total <= budget.limit
        eventually(lambda: budget.total == 0)


def test_a_caller_who_reads_is_never_refused_for_the_size_of_its_own_replies(abalone):
    rows = np.tile(ABALONE_ROWS, (25, 1))
    with serving(abalone, allow_neighbors=True, max_request_bytes=2**22) as address, Client(address) as client:
        assert len(client.predict(rows, neighbors=True).neighbors.rows) == len(rows)
