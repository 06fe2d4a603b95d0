"""Two real replicas behind the real HAProxy, with the shipped configuration."""

import grpc
import yaml

from nearvote_client import Client
from nearvote_client.connection import Stub
from nearvote_client.v1.prediction_pb2 import GetModelRequest
from samples import ABALONE_ROWS
from servers import ServerProcess, eventually, free_port, steady_load


def test_replicas_share_one_client_and_stopping_one_fails_no_call(abalone, root, start):
    replica = yaml.safe_load((root / "docker-compose.yml").read_text())["services"]["replica-1"]
    drain = replica["environment"]["NEARVOTE_DRAIN_SECONDS"]
    address = f"127.0.0.1:{free_port()}"
    with (
        ServerProcess(abalone, "--metrics-port", 0, "--drain-seconds", drain) as one,
        ServerProcess(abalone, "--metrics-port", 0) as two,
        Client(address) as client,
        grpc.insecure_channel(address, [("grpc.enable_retries", 0)]) as channel,
    ):
        config = root / "deploy/haproxy.cfg"
        start("haproxy", "-f", config, LISTEN=address, REPLICA_1=one.address, REPLICA_2=two.address)
        grpc.channel_ready_future(channel).result(30)

        for row in range(100):
            client.predict(ABALONE_ROWS[row : row + 1])
        eventually(lambda: one.metric("rows_total") + two.metric("rows_total") == 100)
        assert one.metric("rows_total") == two.metric("rows_total") == 50

        # The client's retries would hide a lost call, so a bare channel calls too.
        bare = Stub(channel)
        with (
            steady_load(lambda: client.predict(ABALONE_ROWS[:10])) as (answers, errors),
            steady_load(lambda: bare.get_model(GetModelRequest(), timeout=30)) as (_, bare_errors),
        ):
            eventually(lambda: len(answers) > 50)
            one.process.terminate()
            assert one.process.wait(60) == 0
            before = len(answers)
            eventually(lambda: len(answers) > before + 50)
        assert errors == bare_errors == []
