"""Intervals and label sets hold the truth as often as was asked, and come through every interface."""

import json

import grpc
import numpy as np
import polars as pl
import pytest

import nearvote
from nearvote.commands.predict import TablePrediction
from nearvote.options import PredictOptions
from nearvote_client import Client
from nearvote_client.connection import Stub
from nearvote_client.v1.prediction_pb2 import PredictRequest
from samples import assert_same, blobs, frame
from servers import call_http, serving_both


def noisier_to_the_right(rows, seed):
    chance = np.random.default_rng(seed)
    x = chance.uniform(0, 1, (rows, 2))
    return x, 3 * x[:, 1] + (0.1 + 2 * x[:, 0] ** 2) * chance.normal(size=rows)


@pytest.mark.parametrize("options", [{}, {"coverage": 0.6}, {"k": 1}, {"model": "linear"}, {"model": "boosted-trees"}])
def test_intervals_cover_what_was_asked(fit, options):
    model, _ = fit(frame(*noisier_to_the_right(6000, seed=0)), **options)
    x, y = noisier_to_the_right(20_000, seed=1)
    answer = model.predict(x)
    assert np.mean((answer.lower <= y) & (y <= answer.upper)) == pytest.approx(options.get("coverage", 0.9), abs=0.02)


def test_intervals_are_narrower_where_the_neighbours_agree_and_on_average(fit):
    model, _ = fit(frame(*noisier_to_the_right(4000, seed=0)))
    x, y = noisier_to_the_right(10_000, seed=1)
    answer = model.predict(x)
    widths = answer.upper - answer.lower
    assert widths[x[:, 0] < 0.2].mean() < widths[x[:, 0] > 0.8].mean() / 3
    assert widths.mean() < 0.9 * 2 * np.quantile(np.abs(y - answer.values), 0.9)


@pytest.mark.parametrize(
    "options",
    [{}, {"k": 1, "coverage": 0.5}, {"k": 2}, {"calibrate": True}, {"class_weight": "balanced"}, {"model": "linear"}],
)
@pytest.mark.parametrize("apart", [0.7, 3])
def test_label_sets_cover_what_was_asked_even_from_few_neighbours(fit, options, apart):
    model, _ = fit(frame(*blobs(6000, apart=apart)), **options)
    x, y = blobs(20_000, seed=1, apart=apart)
    covered = [label in labels for label, labels in zip(y, model.predict(x).label_sets, strict=True)]
    assert np.mean(covered) == pytest.approx(options.get("coverage", 0.9), abs=0.02)


def test_too_few_rows_for_the_coverage_are_named(fit):
    _, summary = fit(frame(*noisier_to_the_right(30, seed=0)), coverage=0.99)
    assert "30 validated rows can promise a coverage of only 96.8%, not 99.0%." in summary["notes"]


def test_every_interface_gives_the_intervals(train):
    model, result = train(frame(*noisier_to_the_right(300, seed=0)))
    x, y = noisier_to_the_right(50, seed=1)
    expected = model.predict(x)
    bounds = [expected.lower.tolist(), expected.upper.tolist()]
    with (
        serving_both(result["out"]) as (address, http),
        Client(address) as client,
        grpc.insecure_channel(address) as channel,
    ):
        assert_same(client.predict(x), expected)
        assert client.get_model().coverage == 0.9
        listed = Stub(channel).predict(PredictRequest(rows=[{"values": row} for row in x.tolist()])).predictions
        assert [[each.lower for each in listed], [each.upper for each in listed]] == bounds
        answers = call_http(http, "/v1/predict", {"rows": x.tolist()})[1]["predictions"]
        assert [[each[key] for each in answers] for key in ("lower", "upper")] == bounds
        tensor = {"name": "input", "datatype": "FP64", "shape": [50, 2], "data": x.tolist()}
        outputs = call_http(http, f"/v2/models/{result['out'].name}/infer", {"inputs": [tensor]})[1]["outputs"]
        assert [each["data"] for each in outputs if each["name"] in ("lower", "upper")] == bounds
    written = pl.concat(TablePrediction(frame(x, y), PredictOptions(model=result["out"])))
    assert written.columns == ["prediction", "spread", "novelty", "needs_review", "lower", "upper"]
    assert [written[key].to_list() for key in ("lower", "upper")] == bounds
    assert [expected.to_dict()[key] for key in ("lower", "upper")] == bounds

    card = nearvote.evaluate(frame(x, y), model=result["out"])
    assert card["coverage"] == np.mean((expected.lower <= y) & (y <= expected.upper))
    assert card["interval_width"] == pytest.approx(np.mean(expected.upper - expected.lower))


@pytest.mark.parametrize("classes", [3, 12])
def test_every_interface_gives_the_label_sets(train, classes):
    def table(rows, seed):
        x, y = blobs(rows, classes=classes, seed=seed, apart=0.8)
        return frame(x, [int(label[6:]) for label in y])

    model, result = train(table(400, seed=0))
    fresh = table(50, seed=1)
    x, expected = fresh.drop("y").to_numpy(), model.predict(fresh)
    sets = expected.label_sets
    assert len(set(map(len, sets))) > 1
    assert expected.prediction_sets == [list(map(int, labels)) for labels in sets]
    with (
        serving_both(result["out"]) as (address, http),
        Client(address) as client,
        grpc.insecure_channel(address) as channel,
    ):
        assert client.predict(x).label_sets == sets
        listed = Stub(channel).predict(PredictRequest(rows=[{"values": row} for row in x.tolist()])).predictions
        assert [list(each.label_set) for each in listed] == sets
        assert [
            each["label_set"] for each in call_http(http, "/v1/predict", {"rows": x.tolist()})[1]["predictions"]
        ] == sets
        request = {"inputs": [{"name": "input", "datatype": "FP64", "shape": [50, 4], "data": x.tolist()}]}
        *_, output = call_http(http, f"/v2/models/{result['out'].name}/infer", request)[1]["outputs"]
        assert (output["name"], output["data"]) == ("label_set", expected.in_set.ravel().tolist())
    written = pl.concat(TablePrediction(fresh, PredictOptions(model=result["out"])))
    assert list(map(json.loads, written["label_set"])) == expected.to_dict()["label_set"] == sets

    card = nearvote.evaluate(fresh, model=result["out"])
    assert card["coverage"] == np.mean([y in own for y, own in zip(fresh["y"], expected.prediction_sets, strict=True)])
    assert card["set_size"] == np.mean(list(map(len, sets)))
