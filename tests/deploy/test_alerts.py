"""The real Prometheus, with the shipped rules, scrapes a real server."""

import json
import re
import shutil
import urllib.parse
import urllib.request
from contextlib import closing

import numpy as np
import polars as pl
import pytest
import yaml

from nearvote.serving.settings import ServeOptions
from nearvote.serving.telemetry.metrics import Metrics
from nearvote_client import Client
from samples import ABALONE_ROWS, customers
from servers import ServerProcess, eventually, free_port

HEIGHT = 2
DASHBOARD = "deploy/grafana/dashboards/nearvote.json"


class Prometheus:
    def __init__(self, address):
        self.address = address

    def get(self, path, **parameters):
        try:
            url = f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
            with urllib.request.urlopen(url) as page:
                return json.load(page)["data"]
        except OSError:  # still starting
            return {}

    def query(self, expression):
        return [each["metric"] for each in self.get("query", query=expression).get("result", [])]

    def rules(self):
        return [rule for group in self.get("rules")["groups"] for rule in group["rules"]]

    def alerts(self, name):
        """The labels of those that are pending or firing."""
        return self.query(f'ALERTS{{alertname=~"{name}"}}')


@pytest.fixture
def server(abalone, churn):
    with ServerProcess(abalone, churn, "--metrics-port", 0) as server:
        yield server


@pytest.fixture
def prometheus(root, start, server, tmp_path):
    """As shipped, but for the target's address and the pace."""
    config = yaml.safe_load((root / "deploy/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "200ms"}
    [job] = config["scrape_configs"]
    job["static_configs"] = [{"targets": [f"127.0.0.1:{server.metrics_port}"]}]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    shutil.copy(root / "deploy/alerts.yml", tmp_path)
    address = f"127.0.0.1:{free_port()}"
    start(
        "prometheus",
        f"--config.file={tmp_path}/prometheus.yml",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address={address}",
    )
    return Prometheus(address)


def test_a_shifted_feature_and_a_stopped_server_raise_their_alerts(prometheus, server):
    rows = np.random.default_rng(0).permutation(ABALONE_ROWS)[:2000]
    with Client(server.address) as client:
        client.predict(rows)
        eventually(lambda: prometheus.query("nearvote_feature_drift"))
        before = prometheus.rules()
        eventually(lambda: all(a != b for a, b in zip(before, prometheus.rules(), strict=True)))  # evaluated since
        assert {rule["health"] for rule in prometheus.rules()} == {"ok"}
        assert prometheus.alerts("NearvoteFeatureDrift") == []

        rows[:, HEIGHT] += ABALONE_ROWS[:, HEIGHT].std()
        client.predict(rows)
        drifted = eventually(lambda: prometheus.alerts("NearvoteFeatureDrift"))
        assert [labels["feature"] for labels in drifted] == ["height"]

    assert prometheus.alerts("NearvoteDown") == []
    server.process.terminate()
    eventually(lambda: prometheus.alerts("NearvoteDown"))


def test_the_dashboards_queries_give_data(prometheus, server, root, churn):
    dashboard = json.loads((root / DASHBOARD).read_text())
    waiting = {target["expr"] for panel in dashboard["panels"] for target in panel["targets"]}
    rows = customers(400, seed=1).with_columns(plan=pl.lit("gold"))
    with Client(server.address, model=churn.name) as client:

        def all_have_data():
            client.predict(rows)
            waiting.difference_update(
                [each for each in waiting if prometheus.query(each.replace("$__rate_interval", "1m"))]
            )
            return all("reloads_total" in each for each in waiting)  # No reload has failed.

        eventually(all_have_data)
    assert all(prometheus.get("query", query=each) for each in waiting)


@pytest.mark.parametrize("file", ["deploy/alerts.yml", DASHBOARD])
def test_only_metrics_that_exist_are_named(root, file):
    with closing(Metrics(ServeOptions())) as metrics:
        exported = {family.name for family in metrics.collect()}
    used = re.findall(r"nearvote_\w+", (root / file).read_text())
    assert used
    assert {re.sub("_(total|bucket)$", "", name) for name in used} <= exported
