"""What neighbours, explanations and `--within` cost, and how well effects tell causes from noise."""

import json
import time
from functools import partial
from http.client import HTTPConnection
from typing import Any

import numpy as np
import polars as pl

import nearvote
from load import PREDICT, free_port, nearvote_command, predict_request, running
from measure import fastest, heading, row, run_parts, trained
from nearvote_client import Client
from tables import PUBLIC, abalone, public

DETAILS: dict[str, dict[str, Any]] = {"plain": {}, "five neighbours": {"neighbors": 5}, "explained": {"explain": True}}


def post(connection: HTTPConnection, parse: bool, rows: Any, **details: Any) -> Any:
    connection.request(
        "POST", "/v1/predict", json.dumps({"rows": rows, **details}), {"Content-Type": "application/json"}
    )
    response = connection.getresponse()
    body = response.read()
    assert response.status == 200
    return json.loads(body) if parse else body


def details() -> None:
    case = abalone()
    models = {"abalone": (trained("abalone", case.train, k=case.k)[0], case.queries.to_numpy())}
    if PUBLIC:
        telco = public("Telco-Customer-Churn.csv")
        out, _ = trained("telco", telco, "Churn", id="customerID", show=["Contract", "tenure"], test_fraction=0.2)
        models["Telco, with ids and two shown columns"] = (out, telco.drop("Churn", "customerID").to_dicts())
    heading("A whole call, with the caller's work", "Model", "rows", "through", "plain µs", *list(DETAILS)[1:])
    for name, (out, rows) in models.items():
        port = free_port()
        command = nearvote_command(out, "--allow-neighbors", "--http-port", port)
        with (
            running(command, PREDICT, predict_request(rows[:1])) as server,
            Client(f"127.0.0.1:{server.port}") as client,
        ):
            connection = HTTPConnection("127.0.0.1", port)
            calls = {
                "Python": nearvote.load(out).predict,
                "gRPC": client.predict,
                "HTTP": partial(post, connection, True),
                "HTTP, unparsed": partial(post, connection, False),
            }
            for count in (1, 256):
                for way, call in calls.items():
                    asked = rows[:count].tolist() if "HTTP" in way and isinstance(rows, np.ndarray) else rows[:count]
                    runs = {key: partial(call, asked, **each) for key, each in DETAILS.items()}
                    plain, *others = fastest(runs, rounds=3).values()
                    row(name, count, way, plain * 1e6, *(f"{seconds / plain:.2f}×" for seconds in others))


def groups() -> None:
    heading("`--within`, 8 numbers, k = 10", "Groups", "rows each", "training s", "one row µs", "batch µs/row")
    chance = np.random.default_rng(0)
    for count, size in ((10, 100), (10_000, 100), (10, 10_000), (100, 10_000)):
        x = chance.normal(size=(count * size, 8))
        table = pl.DataFrame(x).with_columns(tenant=chance.permutation(len(x)) % count, y=x[:, 0] > 0)
        started = time.perf_counter()
        out, _ = trained("tenants", table, within="tenant", k=10)
        seconds = time.perf_counter() - started
        model, queries = nearvote.load(out), table.drop("y")[:1000].to_numpy() + 0.0
        times = fastest({"one": partial(model.predict, queries[:1]), "batch": partial(model.predict, queries)})
        row(f"{count:,}", f"{size:,}", seconds, times["one"] * 1e6, times["batch"] * 1e3)


def causes() -> None:
    """Of five numbers, two are causes. The figure is the largest mean effect of the others, over the first cause's."""
    heading("The effect of noise, as a share of a cause's", "Model", "classes", "a quantity")
    chance = np.random.default_rng(0)
    x = chance.normal(size=(5000, 5))
    cause = 3 * x[:, 0] - 2 * x[:, 1] + chance.normal(size=len(x)) / 4
    for options in ({}, {"tune": "full"}, {"tune": "learned"}, {"model": "boosted-trees"}):
        shares = []
        for y in (cause > 0, cause):
            fitted = nearvote.fit(pl.DataFrame(x[:4000]).with_columns(y=y[:4000]), target="y", **options)
            sizes = np.abs(fitted.predict(x[4000:], explain=True).effects).mean(axis=0)
            shares.append(f"{sizes[2:].max() / sizes[0]:.0%}")
        row(options, *shares)


if __name__ == "__main__":
    run_parts(details, groups, causes)
