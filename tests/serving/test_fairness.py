"""What one caller makes the server hold is bounded, and leaves room for the others."""

import json
import queue
import socket
from contextlib import ExitStack
from itertools import chain

import grpc
import numpy as np
import psutil
import pytest

from nearvote_client import Client
from nearvote_client.connection import Stub
from nearvote_client.rows import as_rows
from nearvote_client.v1.prediction_pb2 import PredictStreamRequest
from nearvote_client.wire import SERVICE, request_for
from samples import ABALONE_ROWS
from servers import ServerProcess, call_http, eventually, running, serving, serving_both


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
    body = json.dumps({"rows": ABALONE_ROWS[:3000].tolist(), "neighbors": True})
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


def frame_of(kind, payload=b"", stream=0, flags=0):
    """An HTTP/2 frame. No gRPC client will stop in the middle of a message, so these are written by hand."""
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


def begin_upload(connection, size):
    """Announce a request of one byte more than `size`, and send `size` as fast as flow control allows."""
    data, headers, reset, settings, window_update = 0, 1, 3, 4, 8
    fields = {":method": "POST", ":scheme": "http", ":path": f"/{SERVICE}/Predict", ":authority": "localhost"}
    fields |= {"content-type": "application/grpc", "te": "trailers"}
    block = b"".join(
        b"\0%c%b%c%b" % (len(name), name.encode(), len(text), text.encode()) for name, text in fields.items()
    )
    connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame_of(settings) + frame_of(headers, block, 1, flags=4))
    connection.sendall(frame_of(data, b"\0" + (size + 1).to_bytes(4), 1))
    windows, incoming = [65_530, 65_530], connection.makefile("rb")
    while size:
        if step := min(*windows, size, 16_384):
            connection.sendall(frame_of(data, bytes(step), 1))
            windows, size = [window - step for window in windows], size - step
            continue
        head = incoming.read(9)
        payload = incoming.read(int.from_bytes(head[:3]))
        if head[3] == reset:
            return
        if head[3] == window_update:
            windows[int.from_bytes(head[5:])] += int.from_bytes(payload)
        elif head[3] == settings and not head[4]:
            connection.sendall(frame_of(settings, flags=1))
            given = {payload[at + 1]: int.from_bytes(payload[at + 2 : at + 6]) for at in range(0, len(payload), 6)}
            windows[1] += given.get(4, 65_535) - 65_535


def test_requests_that_never_arrive_whole_are_dropped_before_they_fill_the_memory(abalone):
    silence, request = queue.Queue(), PredictStreamRequest(request=request_for(as_rows(ABALONE_ROWS[:1]), {}))
    with ServerProcess(abalone) as server, own_connection(server.address) as channel, ExitStack() as stack:
        stack.callback(silence.put, None)
        stream = Stub(channel).stream(chain([request], iter(silence.get, None)))
        assert next(stream).response.version
        process = psutil.Process(server.process.pid)
        idle, peak = process.memory_info().rss, 0
        for _ in range(150):
            begin_upload(stack.enter_context(socket_to(server.address)), 15 * 2**20)
            peak = max(peak, process.memory_info().rss)
        assert 2**28 < peak - idle < 2**30
        silence.put(request)
        assert next(stream).response.version
        assert any(line["code"] == "RESOURCE_EXHAUSTED" for line in server.events("call"))
