"""HTTP and JSON give the answers and the refusals of the other interfaces."""

import json
import re
import shutil
import subprocess

import pytest
from openapi_schema_validator import OAS31Validator
from openapi_spec_validator import validate

import nearvote
from nearvote_client import Client, InvalidInputError, ResourceExhaustedError
from samples import ABALONE, ABALONE_ROWS, assert_same, blobs, customers, frame
from servers import ServerProcess, call_http, eventually, serving_both

ROW = ABALONE_ROWS[0].tolist()
TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


@pytest.fixture(scope="module")
def rings(tmp_path_factory):
    out = tmp_path_factory.mktemp("models") / "rings"
    nearvote.train(ABALONE, target="rings", out=out)
    return out


@pytest.fixture(scope="module")
def addresses(abalone, churn, rings):
    with serving_both(abalone, churn, rings, allow_neighbors=True, allowed_hosts="models.test") as addresses:
        yield addresses


@pytest.fixture
def http(addresses):
    return lambda *arguments, **options: call_http(addresses[1], *arguments, **options)


@pytest.mark.parametrize("count", [1, 3000])
def test_http_grpc_and_in_process_answers_are_equal(addresses, http, churn, count):
    rows = json.loads(customers(count, seed=1).write_json())
    rows[0] |= {"plan": "gold", "spend": None}
    expected = nearvote.load(churn).predict(rows, neighbors=True, missing="flag")
    with Client(addresses[0], model="churn") as client:
        assert_same(client.predict(rows, neighbors=True, missing="flag"), expected)
    status, body = http("/v1/models/churn/predict", {"rows": rows, "neighbors": True, "missing": "flag"})
    assert (status, body["version"], len(body["predictions"])) == (200, expected.version, count)
    for row, answer in enumerate(body["predictions"]):
        near = expected.neighbors
        assert answer.pop("neighbors") == [
            {"row": number, "distance": distance, "id": name, "target": target, "weight": weight}
            for number, distance, name, target, weight in zip(
                near.rows[row], near.distances[row], near.ids[row], near.targets[row], near.weights[row], strict=True
            )
        ]
        assert answer == {
            "prediction": expected.labels[row],
            "label_set": expected.label_sets[row],
            "probabilities": dict(zip(expected.classes, expected.probabilities[row], strict=True)),
            "novelty": expected.novelty[row],
            "needs_review": expected.needs_review[row],
        } | ({"unseen": ["plan"], "missing": ["spend"]} if row == 0 else {})


def test_a_quantity_from_named_lists(http, rings):
    names, rows = ["sex", *ABALONE.read_text().split("\n")[0].split(",")[1:-1]], [["M", *ROW[:-1]]]
    expected = nearvote.load(rings).predict(rows)
    request = {"rows": [row[::-1] for row in rows], "names": names[::-1], "version": "v1"}
    [answer] = http("/v1/models/rings/predict", request)[1]["predictions"]
    assert (answer["prediction"], answer["spread"]) == (expected.values[0], expected.spread[0])


def test_a_prediction_has_the_targets_own_type(train):
    points, labels = blobs()
    model, result = train(frame(points, (labels == "class 0").astype(int)))
    with serving_both(result["out"]) as (_, address):
        answers = call_http(address, "/v1/predict", {"rows": points.tolist()})[1]["predictions"]
    assert json.dumps([each["prediction"] for each in answers]) == json.dumps(
        model.predict(points).predictions.tolist()
    )


def test_the_open_inference_form(http, abalone):
    expected = nearvote.load(abalone).predict(ABALONE_ROWS[:5])
    for data in (ABALONE_ROWS[:5].tolist(), ABALONE_ROWS[:5].ravel().tolist()):
        request = {"id": "7", "inputs": [{"name": "input", "datatype": "FP64", "shape": [5, 8], "data": data}]}
        status, body = http("/v2/models/abalone/infer", request)
        assert (status, body["id"], body["model_version"]) == (200, "7", expected.version)
        assert {output["name"]: output["data"] for output in body["outputs"]} == {
            "prediction": expected.labels,
            "probabilities": expected.probabilities.ravel().tolist(),
            "novelty": expected.novelty.tolist(),
            "needs_review": expected.needs_review.tolist(),
            "label_set": expected.in_set.ravel().tolist(),
        }
    assert http("/v2/models/abalone")[1]["inputs"][0]["shape"] == [-1, 8]
    assert [http(f"/v2/models/abalone/versions/{version}/ready")[0] for version in ("v1", "v9")] == [200, 404]


@pytest.mark.parametrize("rows", [[ROW[:3]], [ROW, ["wide", *ROW[1:]]], [{"colour": 1}], []])
def test_a_refusal_has_the_text_that_grpc_gives(addresses, http, rows):
    with Client(addresses[0]) as client, pytest.raises(InvalidInputError) as refusal:
        client.predict(rows)
    status, body = http("/v1/predict", {"rows": rows})
    assert (status, body["error"], body.get("row")) == (400, str(refusal.value), getattr(refusal.value, "row", None))


def test_each_kind_of_refusal_has_its_status(http):
    assert http("/v1/models/other/predict", {"rows": [ROW]})[0] == http("/v1/other")[0] == 404
    assert http("/v1/predict")[0] == http("/health", {})[0] == 405
    assert http("/v1/predict", {"rows": [ROW], "version": "v9"})[0] == 409
    assert http("/v1/predict", {"rows": [ROW], "neighbours": True})[0] == 400


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8080"}, 200),
        ({"Host": "[::1]:8080"}, 200),
        ({"Host": "models.test"}, 200),
        ({"Content-Type": "application/json; charset=utf-8"}, 200),
        ({"Host": "rebound.test:8080", "Origin": "http://rebound.test:8080"}, 403),
        ({"Origin": "http://page.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
    ],
)
def test_a_web_page_cannot_call(http, headers, status):
    assert http("/v1/predict", {"rows": [ROW]}, headers)[0] == status


def test_the_openapi_document_is_valid_and_describes_the_responses(http):
    document = http("/openapi.json")[1]
    validate(document)
    for path, body in (("/v1/predict", {"rows": [ROW], "neighbors": True}), ("/v1/model", None), ("/v1/models", None)):
        [operation] = document["paths"][path].values()
        schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
        OAS31Validator(schema | {"components": document["components"]}).validate(http(path, body)[1])


def test_both_transports_reach_the_metrics_the_log_and_the_audit_log(churn, tmp_path):
    audit, rows = tmp_path / "audit", json.loads(customers(2).write_json())
    ports = ("--http-port", 0, "--metrics-port", 0)
    arguments = (*ports, "--log-calls", "--audit-log", audit, "--max-request-bytes", 2**18)
    with ServerProcess(churn, *arguments) as server, Client(server.address) as client:
        assert call_http(server.http_address, "/v1/predict", {"rows": rows}, {"traceparent": TRACE})[0] == 200
        client.predict(rows)
        assert call_http(server.http_address, "/v1/predict", {"rows": rows * 2000})[0] == 413
        with pytest.raises(ResourceExhaustedError, match="262,144 bytes"):
            client.predict([rows[0] | {"plan": "x" * 300_000}])
        eventually(lambda: server.metric("calls_total", code="RESOURCE_EXHAUSTED") == 2)
        eventually(lambda: server.metric("rows_total") == 4)
    records = [json.loads(line) for line in audit.read_text().splitlines()]
    assert [record["ids"] for record in records] == [["C-0-0000", "C-0-0001"]] * 2
    assert records[0]["traceparent"] == server.events("call")[0]["traceparent"] == TRACE
    assert [each["code"] for each in server.events("call")].count("RESOURCE_EXHAUSTED") == 2


def example(path, language, holding):
    [text] = [each for each in re.findall(rf"```{language}\n(.*?)```", path.read_text(), re.DOTALL) if holding in each]
    return text


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on PATH")
def test_the_readmes_curl_line(addresses, abalone, pytestconfig):
    line = example(pytestconfig.rootpath / "README.md", "sh", "/v1/predict").replace("localhost:8080", addresses[1])
    [answer] = json.loads(subprocess.check_output(["sh", "-c", line]))["predictions"]
    assert [answer["prediction"]] == nearvote.load(abalone).predict([ROW]).labels


@pytest.mark.skipif(not shutil.which("node"), reason="node is not on PATH")
def test_the_node_example(addresses, pytestconfig):
    script = example(pytestconfig.rootpath / "docs/api.md", "js", "fetch").replace("127.0.0.1:8081", addresses[1])
    output = subprocess.check_output(["node", "--input-type=module"], input=script, text=True)
    assert re.fullmatch(r"[\d.]+ rings, review: false\n[\d.]+ rings, review: true\n", output)
