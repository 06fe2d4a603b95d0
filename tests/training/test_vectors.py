"""A column of equal-length lists is one feature, however it arrives."""

import json
import sys
import tracemalloc

import grpc
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nearvote
import oracle
from nearvote.commands.predict import TablePrediction
from nearvote.options import PredictOptions
from nearvote_client import Client, InvalidInputError, InvalidRowError
from nearvote_client.connection import Stub
from nearvote_client.rows import as_rows
from nearvote_client.v1.prediction_pb2 import PredictRequest
from samples import assert_same, blobs
from servers import call_http, serving_both

WIDTH = 12


def embeddings(rows=300, seed=0):
    """The dimensions have very different spreads, which standardising each would undo."""
    x, y = blobs(rows, WIDTH, seed=seed, apart=0.7)
    return (x * np.geomspace(0.1, 10, WIDTH)).astype(np.float32), y


def table_of(x, y, **more):
    return pl.DataFrame({"embedding": x.astype(float).tolist(), **more, "y": y})


def forms_of(table, folder):
    in_pandas = table.to_pandas()
    table.write_parquet(folder / "rows.parquet")
    table.write_ndjson(folder / "rows.jsonl")
    table.write_json(folder / "rows.json")
    table.with_columns(pl.Series("embedding", map(json.dumps, table["embedding"].to_list()))).write_csv(
        folder / "rows.csv"
    )
    with np.printoptions(precision=17):
        in_pandas.to_csv(folder / "numpy.csv", index=False)
    arrays = table.with_columns(pl.col("embedding").cast(pl.Array(pl.Float32, WIDTH)))
    in_arrow = table.to_pandas(use_pyarrow_extension_array=True)
    return [table, arrays, in_pandas, in_arrow, pd.DataFrame(table.to_dicts())], sorted(folder.glob("*.*"))


def test_alone_it_is_searched_by_cosine_as_it_came(fit):
    (x, y), (queries, _) = embeddings(), embeddings(40, seed=1)
    model, summary = fit(table_of(x, y), k=7)
    assert [(each["role"], each["reason"]) for each in summary["columns"]] == [("vector", "12 numbers"), ("target", "")]
    rows, distances = oracle.neighbors(oracle.to_unit_length(x), oracle.to_unit_length(queries), 7, "cosine")
    found = model.predict(queries, neighbors=True).neighbors
    np.testing.assert_array_equal(found.rows, rows)
    np.testing.assert_allclose(found.distances, distances, atol=1e-6)


def test_beside_others_it_weighs_as_one_feature(fit):
    x, y = embeddings()
    points = fit(table_of(x, y, age=np.arange(300.0) % 50))[0].search.points.vectors
    assert [points[:, :WIDTH].var(axis=0).sum(), points[:, WIDTH].var()] == pytest.approx([1, 1], abs=1e-4)
    np.testing.assert_allclose(points[:, :WIDTH] / points[0, 0], x / x[0, 0], rtol=1e-5)


def test_every_form_trains_the_same_model_and_gets_the_same_answers(fit, train, tmp_path_factory):
    table = table_of(*embeddings(120), plan=["basic", "pro"] * 60)
    frames, files = forms_of(table, tmp_path_factory.mktemp("forms"))
    model, result = train(table, k=5)
    expected = model.predict(table)
    for form in (*frames, *files):
        np.testing.assert_array_equal(fit(form, k=5)[0].search.points.vectors, model.search.points.vectors)
    with serving_both(result["out"]) as (address, _), Client(address) as client:
        for form in (*frames, table.to_dicts(), table.drop("y").rows()):
            assert_same(model.predict(form), expected)
            assert_same(client.predict(form), expected)
        for file in files:
            for place in ({"model": result["out"]}, {"server": address}):
                written = pl.concat(TablePrediction(file, PredictOptions(**place)))
                assert written["novelty"].to_list() == expected.novelty.tolist()
                assert written["prediction"].to_list() == expected.labels


@pytest.mark.parametrize("alone", [True, False])
def test_requests_and_tensors_carry_it(train, alone):
    (x, y), ages = embeddings(), np.arange(300.0) % 50
    model, result = train(table_of(x, y) if alone else table_of(x, y, age=ages))
    rows = [[vector] if alone else [vector, age] for vector, age in zip(x[:20].tolist(), ages.tolist(), strict=False)]
    expected, path = model.predict(rows).probabilities.tolist(), f"/v2/models/{result['out'].name}"
    with serving_both(result["out"]) as (address, http), grpc.insecure_channel(address) as channel:
        request = PredictRequest()
        for vector, *others in rows:
            cells = request.rows.add().cells
            cells.add().list_value.extend(vector)
            for age in others:
                cells.add(number_value=age)
        assert [list(each.probabilities) for each in Stub(channel).predict(request).predictions] == expected
        answers = call_http(http, "/v1/predict", {"rows": rows})[1]["predictions"]
        assert [list(each["probabilities"].values()) for each in answers] == expected

        described = call_http(http, path)[1]["inputs"]
        assert described[0] == {"name": "embedding", "datatype": "FP32", "shape": [-1, WIDTH]}
        inputs = [
            each | {"shape": list(data.shape), "data": data.tolist()}
            for each, data in zip(described, (x[:20], ages[:20]), strict=False)
        ]
        outputs = call_http(http, f"{path}/infer", {"inputs": inputs})[1]["outputs"]
        assert outputs[1]["data"] == np.ravel(expected).tolist()


def listed_requests(x):
    as_values, as_cells = PredictRequest(rows=[{"values": vector} for vector in x.tolist()]), PredictRequest()
    for vector in x.tolist():
        as_cells.rows.add().cells.add().list_value.extend(vector)
    return as_values, as_cells


def test_wide_vectors_in_listed_rows_get_the_same_answers(train):
    x, y = blobs(100, 80)
    model, result = train(table_of(x, y))
    as_values, as_cells = listed_requests(x[:20])
    as_cells.rows[3].cells[0].list_value.values[5].MergeFromString(b"\x78\x01")  # a field of a later protobuf
    with serving_both(result["out"]) as (address, _), grpc.insecure_channel(address) as channel:
        for request in (as_values, as_cells):
            answers = Stub(channel).predict(request).predictions
            assert [each.novelty for each in answers] == model.predict(x[:20]).novelty.tolist()

        def refusal(request):
            with pytest.raises(grpc.RpcError) as caught:
                Stub(channel).predict(request)
            return caught.value.details()

        del as_values.rows[2].values[70:]
        assert refusal(as_values) == "row 2: expected 80 values like row 0, got 70"
        for other in ("7 bytes", "", True, None):  # The first takes as many bytes as a number.
            as_cells.rows[4].cells[0].list_value[9] = other
            assert refusal(as_cells).startswith("row 4: a cell must be a number, a string")


def json_requests(vectors, name):
    """Each way to write a lone vector feature's rows, with its path."""
    rows = [vectors, [[each] for each in vectors], [{"embedding": each} for each in vectors]]
    tensor = {"name": "embedding", "datatype": "FP32", "shape": [len(vectors), len(vectors[0])]}
    flat = [number for each in vectors for number in each]
    return [("/v1/predict", {"rows": each}) for each in rows] + [
        (f"/v2/models/{name}/infer", {"inputs": [tensor | {"data": data}]}) for data in (vectors, flat)
    ]


@pytest.mark.parametrize("layout", [{}, {"indent": 2}, {"separators": (",", ":")}])
def test_every_json_form_gets_the_same_answers(train, layout):
    model, result = train(table_of(*embeddings()))
    chance = np.random.default_rng(0)
    vectors = (chance.normal(size=(20, WIDTH)) * 10.0 ** chance.integers(-9, 9, size=(20, 1))).tolist()
    vectors[0] = list(range(-3, WIDTH - 3))
    with serving_both(result["out"]) as (_, http):
        for path, request in json_requests(vectors, result["out"].name):
            answer = call_http(http, path, json.dumps(request, **layout).encode())[1]
            if "outputs" in answer:
                [novelty] = [each["data"] for each in answer["outputs"] if each["name"] == "novelty"]
            else:
                novelty = [each["novelty"] for each in answer["predictions"]]
            assert novelty == model.predict(np.array(vectors)).novelty.tolist()


def test_a_bad_vector_in_json_is_refused_with_its_place(train):
    (x, y), good = embeddings(), [0.5] * WIDTH
    _, result = train(table_of(x, y))
    cases = [
        ([good, good[:5]], 'row 1, feature "embedding": expected a list of 12 numbers, got one of 5'),
        ([[good], [[]]], 'row 1, feature "embedding": expected a list of 12 numbers, got one of 0'),
        ([good, [*good[1:], None]], "got nan at index 11"),
        ([good, [*good[1:], 1e300]], "got inf at index 11"),
        ([good, [None]], "training had no missing value here"),
        ([[good], [[0.5, "0.5"]]], "got `str` - at `$.rows[1][0][1]`"),
        ([[good], [[0.5, True]]], "got `bool` - at `$.rows[1][0][1]`"),
        ([[good], [[good]]], "got `array` - at `$.rows[1][0][0]`"),
        ([good, []], 'row 1, feature "embedding": expected a list of 12 numbers, got one of 0'),
        ([[*good[1:], "0.5"], good], 'row 0, feature "embedding": expected one cell, or a row of nothing but numbers'),
        ([good, 3], "got `int` - at `$.rows[1]`"),
    ]
    with serving_both(result["out"]) as (_, http):
        for rows, message in cases:
            status, answer = call_http(http, "/v1/predict", {"rows": rows})
            assert (status, message in answer["error"]) == (400, True), answer
        status, answer = call_http(http, "/v1/predict", '{"rows": [{"größe": 1}]}'.encode("latin-1"))
        assert (status, "is not JSON" in answer["error"]) == (400, True), answer


@pytest.mark.parametrize("is_a_vector", [True, False])
def test_the_rows_of_a_json_tensor_must_be_those_of_its_shape(train, is_a_vector):
    (x, y), good = embeddings(), [0.5] * WIDTH
    _, result = train(table_of(x, y) if is_a_vector else pl.DataFrame(x).with_columns(y=y))
    cases = [
        ([good[1:], [*good, 0.5]], 'input "x", row 0: expected 12 values, as its shape says, got 11'),
        ([good[:2]] * WIDTH, 'input "x", row 0: expected 12 values, as its shape says, got 2'),
        ([good, *good], 'input "x", row 1: expected 12 values, as its shape says, got 1'),
        ([good, []], 'input "x", row 1: expected 12 values, as its shape says, got 0'),
        ([good], "the shape [2, 12] does not fit its 12 values"),
        ([[good[:6], good[6:]]] * 2, "got `array` - at `$.inputs[0].data[0][0]`"),
        ([good, [*good[1:], {}]], "got `object` - at `$.inputs[0].data[1][11]`"),
        (None, "got `null` - at `$.inputs[0].data`"),
    ]
    with serving_both(result["out"]) as (_, http):
        for data, message in cases:
            tensor = {"name": "x", "datatype": "FP32", "shape": [2, WIDTH], "data": data}
            body = json.dumps({"inputs": [tensor]}).replace("[]", "[ ]").encode()
            status, answer = call_http(http, f"/v2/models/{result['out'].name}/infer", body)
            assert (status, message in answer["error"]) == (400, True), answer


def test_the_brackets_of_vectors_do_not_count_as_rows(train):
    x, y = blobs(60, 2)
    _, result = train(pl.DataFrame({"a": x, "b": -x, "c": 2 * x, "y": y}), k=3)
    with serving_both(result["out"], max_rows=300) as (_, http):
        assert call_http(http, "/v1/predict", {"rows": [[[1, 2]] * 3] * 300})[0] == 200
        assert call_http(http, "/v1/predict", {"rows": [[[1, 2]] * 3] * 301})[0] == 413


def test_json_numbers_take_less_memory_than_python_objects_would(train):
    _, result = train(table_of(*blobs(30, 2000)), k=3)
    x = np.random.default_rng(0).integers(10, size=(200, 2000)) / 2
    float_and_pointer = sys.getsizeof(0.5) + 8
    with serving_both(result["out"]) as (_, http):
        for path, request in json_requests(x.tolist(), result["out"].name)[:3]:
            body = json.dumps(request).encode()
            tracemalloc.start()
            status, _ = call_http(http, path, body)
            _, peak = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            assert status == 200
            assert peak < x.size * float_and_pointer


def test_one_file_may_write_its_vectors_in_several_ways(fit, tmp_path):
    x, y = embeddings(60)
    spellings = ["[{}]", " [ {} ] ", "[{},]", "[\xa0{}]"]
    separators = [", ", ",", " ", " ,\t", ",\n "]
    cells = [spellings[row % 4].format(separators[row % 5].join(map(repr, x[row].tolist()))) for row in range(60)]
    cells[10], cells[11] = "NA", None
    pl.DataFrame({"embedding": cells, "y": y}).write_csv(tmp_path / "rows.csv")
    lists = [None if row in (10, 11) else vector for row, vector in enumerate(x.tolist())]
    expected = fit(pl.DataFrame({"embedding": lists, "y": y}))[0].search.points.vectors
    np.testing.assert_array_equal(fit(tmp_path / "rows.csv")[0].search.points.vectors, expected)
    for bad in (cells[0][:-1], cells[0].replace(",", "x,", 1), "[]"):
        pl.DataFrame({"embedding": [bad, *cells[1:]], "y": y}).write_csv(tmp_path / "rows.csv")
        with pytest.raises(InvalidInputError, match='line 2, column "embedding": expected a list of 12 numbers'):
            fit(tmp_path / "rows.csv")


def test_no_number_becomes_a_python_object():
    x, y = embeddings()
    rows = as_rows(table_of(x, y).drop("y"))
    assert (rows.values.shape, len(rows.texts)) == ((300, 1), 300)
    assert max(map(len, rows.texts)) <= 6 * WIDTH


def test_other_kinds_of_arrow_list_are_taken_too(fit):
    x, y = embeddings(60)
    columns = {
        "embedding": pa.array(x.tolist(), pa.list_view(pa.float64())),
        "tags": pa.array([["new"]] * 60, pa.list_(pa.string_view())),
    }
    frame = pa.table({**columns, "y": y}).to_pandas(types_mapper=pd.ArrowDtype)
    assert_same(fit(frame, ignore=["tags"])[0].predict(frame), fit(table_of(x, y))[0].predict(x))


def test_a_wrong_length_names_the_row_and_both_lengths(fit):
    x, y = embeddings()
    lists = x.tolist()
    lists[7] = lists[7][:5]
    with pytest.raises(
        InvalidInputError, match='row 8, column "embedding": expected a list of 12 numbers, got one of 5'
    ):
        fit(pl.DataFrame({"embedding": lists, "y": y}))
    model, _ = fit(table_of(x, y))
    for rows, row in (([[each] for each in lists], 7), (pl.DataFrame({"embedding": lists}), 7), (x[:, :5], 0)):
        with pytest.raises(InvalidRowError, match=f'row {row}, feature "embedding": .* 12 numbers, got one of 5'):
            model.predict(rows)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([[0.0] * 11 + [np.nan], "basic"], "got nan at index 11"),
        ([[1e300] * 12, "basic"], "got inf at index 0"),
        (["float32:not base64", "basic"], "expected a list of 12 numbers"),
        ([3.5, "basic"], 'expected a list of 12 numbers, got "3.5"'),
        ([None, "basic"], "training had no missing value here"),
        ([[0.0] * 12, [1, 2]], 'feature "plan": expected a category, got a list of numbers'),
    ],
)
def test_a_bad_cell_is_refused(fit, cells, message):
    model, _ = fit(table_of(*embeddings(60), plan=["basic", "pro"] * 30))
    with pytest.raises(InvalidRowError, match=message):
        model.predict([cells])


def test_lists_of_many_lengths_are_no_vectors(fit):
    genres, y = [list(range(1 + row % 4)) for row in range(60)], ["a", "b"] * 30
    assert fit(pl.DataFrame({"genres": list(map(str, genres)), "y": y}))[1]["columns"][0]["role"] == "category"
    for table in (pl.DataFrame({"genres": genres, "y": y}), pd.DataFrame({"genres": genres, "y": y})):
        with pytest.raises(InvalidInputError, match="only lists of one length can be a feature"):
            fit(table)


@pytest.mark.parametrize(
    ("write", "reason"),
    [
        (lambda row, vector: vector[: 8 + (row % 5 == 0)].tolist(), "some lists have 8 numbers and some 9"),
        (lambda row, vector: str(vector[: 8 + (row % 5 == 0)].tolist()), "some lists have 8 numbers and some 9"),
        (lambda row, vector: str(np.tile(vector, 100)), 'saved with "..." in place of numbers'),
        (lambda row, vector: str(tuple(vector.tolist())), "written as in [0.1, 0.2]"),
        (lambda row, vector: f"[draft] order{row}", "most values differ, like names"),
    ],
)
def test_lists_that_are_left_out_say_why_they_are_no_vectors(fit, write, reason):
    x, y = embeddings(60)
    table = pl.DataFrame({"embedding": [write(row, vector) for row, vector in enumerate(x)], "n": x[:, 0], "y": y})
    column = fit(table)[1]["columns"][0]
    assert (column["role"], reason in column["reason"]) == ("left out", True), column


def test_a_written_list_of_numpy_numbers_is_a_vector(fit):
    x, y = embeddings(60)
    cells = [str(list(vector)) for vector in x.astype(np.float32)]
    assert cells[0].startswith("[np.float32(")
    model, _ = fit(pl.DataFrame({"embedding": cells, "y": y}))
    assert_same(model.predict([[cell] for cell in cells]), fit(table_of(x, y))[0].predict(x))


def test_a_matrix_may_come_with_the_name_of_its_vector(train):
    x, y = embeddings()
    model, result = train(table_of(x, y))
    assert_same(model.predict(x, names=["embedding"]), model.predict(x))
    with pytest.raises(InvalidInputError, match="embedding"):
        model.predict(x, names=["other"])
    with serving_both(result["out"]) as (address, http), Client(address) as client:
        assert_same(client.predict(x, names=["embedding"]), model.predict(x))
        _, answer = call_http(http, "/v1/predict", {"rows": x.tolist(), "names": ["embedding"]})
        assert [each["novelty"] for each in answer["predictions"]] == model.predict(x).novelty.tolist()


@pytest.mark.parametrize("in_pandas", [False, True])
def test_a_gap_is_the_mean_vector(fit, in_pandas):
    x, y = embeddings(60)
    table = pl.DataFrame({"embedding": [None, *x[1:].tolist()], "y": y})
    table = table.to_pandas(use_pyarrow_extension_array=True) if in_pandas else table
    model, _ = fit(table, scale="none", metric="euclidean", k=1)
    assert model.predict(table, neighbors=True).neighbors.distances.max() == 0
    np.testing.assert_allclose(model.search.points.vectors[0], x[1:].mean(axis=0), atol=1e-5)


def test_one_drift_figure_sees_a_new_mix_and_a_new_region(train):
    out, (x, y) = train(table_of(*blobs(1000, WIDTH)))[1]["out"], blobs(1500, WIDTH, seed=1)

    def drift(x, y):
        [figure] = nearvote.evaluate(table_of(x, y), model=out)["drift"].values()
        return figure

    assert drift(x, y) < 0.1
    assert drift(x[y == y[0]], y[y == y[0]]) > 0.25
    assert drift(x + 30 * (np.arange(WIDTH) == 0), y) > 0.25


@pytest.mark.parametrize("options", [{"tune": "learned", "folds": 2}, {"tune": "full"}, {"model": "best"}])
def test_every_kind_of_model_takes_it(fit, options):
    x, y = blobs(200, WIDTH)
    assert fit(table_of(x, y), test_fraction=0.2, **options)[1]["test"]["accuracy"] > 0.9


def test_update_adds_a_class(train):
    (x, y), elsewhere = embeddings(), 50 * np.eye(WIDTH)[0] + embeddings(20, seed=1)[0] / 10
    out = train(table_of(x, y), k=5)[1]["out"]
    nearvote.update(out, add=table_of(elsewhere[:10], ["new"] * 10))
    assert set(nearvote.load(out).predict(elsewhere[10:]).labels) == {"new"}
