import asyncio
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import polars as pl
import pytest

import nearvote
from nearvote_client import (
    AsyncClient,
    Client,
    InvalidInputError,
    NotFoundError,
    ResourceExhaustedError,
    UnavailableError,
)
from nearvote_client.wire import SERVICE
from samples import ABALONE_ROWS, assert_same, customers
from servers import free_port, serving


@pytest.fixture(scope="module")
def address(abalone, churn):
    with serving(abalone, churn, max_rows=1000, max_request_bytes=2**18, allow_neighbors=True) as address:
        yield address


def test_large_inputs_are_split_by_rows_and_by_bytes(address, abalone, churn):
    people = customers(2500, seed=1).with_columns(customer=pl.col("customer") + "x" * 500, plan=pl.lit("gold"))
    for directory, rows in ((abalone, ABALONE_ROWS), (churn, people)):
        with Client(address, model=directory.name) as client:
            assert_same(*(each.predict(rows, neighbors=True) for each in (client, nearvote.load(directory))))


def test_an_error_in_a_later_part_names_the_callers_row(address):
    rows = ABALONE_ROWS.copy()
    rows[3456, 1] = np.nan
    with Client(address) as client, pytest.raises(InvalidInputError, match='row 3456, feature "diameter"'):
        client.predict(rows)


def test_get_model(address, churn):
    with Client(address, model="churn") as client, Client(address, model="other") as other:
        info = client.get_model()
        with pytest.raises(NotFoundError):
            other.get_model()
    assert (info.version, info.k, info.search) == (nearvote.load(churn).version, nearvote.load(churn).k, "flat")
    assert [(each.kind, each.optional) for each in info.features[:3]] == [
        ("category", False),
        ("number", False),
        ("number", True),
    ]


def test_streams_report_a_bad_batch_after_the_good_ones(address):
    with Client(address) as client:
        for bad, said in (("text", "got str"), ([[1]], "expected 8 values")):
            answers = client.predict_stream([ABALONE_ROWS[:2], bad])
            assert len(next(answers)) == 2
            with pytest.raises(InvalidInputError, match=said):
                next(answers)


def test_the_async_client_does_the_same(address, abalone):
    model, client = nearvote.load(abalone), AsyncClient(address)

    async def batches():
        yield ABALONE_ROWS[:3]
        yield ABALONE_ROWS[3:4]

    async def use():
        async with client:
            for rows in (ABALONE_ROWS[:1], ABALONE_ROWS):
                assert_same(await client.predict(rows, neighbors=True), model.predict(rows, neighbors=True))
            for source in (batches(), [ABALONE_ROWS[:3], ABALONE_ROWS[3:4]]):
                labels = [label async for answer in client.predict_stream(source) for label in answer.labels]
                assert labels == model.predict(ABALONE_ROWS[:4]).labels
            assert (await client.get_model()).k == model.k
            with pytest.raises(InvalidInputError, match="expected 8 values"):
                await client.predict([[1]])

    asyncio.run(use())


@pytest.mark.parametrize(
    ("code", "error", "attempts"),
    [
        (grpc.StatusCode.UNAVAILABLE, UnavailableError, 7),
        (grpc.StatusCode.RESOURCE_EXHAUSTED, ResourceExhaustedError, 1),
    ],
)
def test_only_unavailable_is_retried_and_every_call_has_a_deadline(code, error, attempts):
    seconds_left = []

    def refuse(_, context):
        seconds_left.append(context.time_remaining())
        context.abort(code, "no")

    handler = grpc.method_handlers_generic_handler(SERVICE, {"Predict": grpc.unary_unary_rpc_method_handler(refuse)})
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    with Client(f"127.0.0.1:{port}") as client, pytest.raises(error):
        client.predict([[1]])
    server.stop(0)
    assert len(seconds_left) == attempts
    assert max(seconds_left) < 31


def test_an_absent_server_is_unavailable():
    with (
        Client(f"127.0.0.1:{free_port()}") as client,
        pytest.raises(UnavailableError, match=r"127\.0\.0\.1"),
    ):
        client.predict([[1]])


def test_an_async_client_works_in_a_second_event_loop(address):
    client = AsyncClient(address)
    assert_same(*(asyncio.run(client.predict(ABALONE_ROWS[:2])) for _ in range(2)))
    asyncio.run(client.close())


def test_a_version_is_named_as_in_process(address, abalone):
    with Client(address) as client:
        assert client.predict(ABALONE_ROWS[:1], version="v1").version == nearvote.load(abalone, version="v1").version
