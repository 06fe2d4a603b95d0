"""What a real server exports."""

import grpc
import numpy as np
import polars as pl
import pytest

import nearvote
from nearvote_client import Client, InvalidInputError
from nearvote_client.wire import SERVICE
from samples import ABALONE_ROWS, customers
from servers import ServerProcess, eventually


def test_counts_and_the_shadows_agreement(tmp_path):
    table, rows = customers(), customers(200, seed=1).with_columns(plan=pl.Series(["gold"] * 5 + ["pro"] * 195))
    table = table.with_columns(pl.col("churn").replace({"yes": 'y"es\n{}'}))
    for k, order in ((15, table.columns), (1, table.columns[::-1])):
        nearvote.train(table.select(order), target="churn", out=tmp_path, k=k, promote=k == 15)
    champion, challenger = (nearvote.load(tmp_path, version=version).predict(rows) for version in ("v1", "v2"))
    with ServerProcess(f"m={tmp_path}", "--metrics-port", 0, "--shadow", "v2", "--shadow-rate", 1) as server:
        with Client(server.address) as client:
            client.predict(rows.select(nearvote.load(tmp_path).features).rows())
            with pytest.raises(InvalidInputError):
                client.predict([[1]])
        eventually(lambda: server.metric("shadow_rows_total") == 200 and server.metric("calls_total") == 2)
        assert server.metric("shadow_agreeing_rows_total") == np.sum(champion.winners == challenger.winners) < 200
        assert server.metric("calls_total", method="Predict", code="INVALID_ARGUMENT") == 1
        assert server.metric("call_seconds_count") == 2
        assert [server.metric("request_rows_bucket", le=bound) for bound in ("64.0", "256.0")] == [0, 1]
        assert server.metric("predictions_total", model="m", **{"class": 'y"es\n{}'}) == champion.winners.sum()
        assert server.metric("review_rows_total") == champion.needs_review.sum()
        assert server.metric("missing_values_total", feature="age") == rows["age"].null_count()
        assert server.metric("unseen_levels_total", feature="plan") == 5


def test_only_the_shifted_feature_drifts(abalone):
    rows, features = np.random.default_rng(0).permutation(ABALONE_ROWS)[:2000], nearvote.load(abalone).features
    with ServerProcess(abalone, "--metrics-port", 0) as server, Client(server.address) as client:
        for total, shift, drifting in ((2000, 0, []), (4000, rows[:, 2].std(), ["height"])):
            client.predict(rows + shift * np.eye(8)[2])
            eventually(lambda: server.metric("rows_total") == total)  # noqa: B023
            drift = {feature: server.metric("feature_drift", feature=feature) for feature in features}
            assert [feature for feature in features if drift[feature] > 0.25] == drifting
            assert min(drift.values()) > 0


def test_a_message_that_grpc_itself_refuses_is_logged_and_counted(abalone):
    with (
        ServerProcess(abalone, "--max-request-bytes", 2**18, "--metrics-port", 0) as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        with pytest.raises(grpc.RpcError):
            channel.unary_unary(f"/{SERVICE}/Predict")(bytes(2**21))
        with pytest.raises(grpc.RpcError):
            list(channel.stream_stream(f"/{SERVICE}/PredictStream")(iter([bytes(2**21)])))
        eventually(lambda: server.metric("calls_total", code="RESOURCE_EXHAUSTED") == 2)
        eventually(lambda: [each["code"] for each in server.events("call")] == ["RESOURCE_EXHAUSTED"] * 2)
