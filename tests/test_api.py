"""The Python calls, as a notebook uses them."""

import inspect
import json
import pickle
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import pandas as pd
import polars as pl
import pytest

import nearvote
from nearvote.options import EvaluateOptions, FitOptions, TrainOptions, UpdateOptions
from nearvote_client import Client, InvalidInputError
from samples import assert_same, blobs, customers, frame
from servers import NEARVOTE, serving


def test_fitting_writes_nothing_and_saving_keeps_the_answers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = customers()
    fitted = nearvote.fit(table, target="churn", id="customer")
    assert list(tmp_path.iterdir()) == []

    saved = fitted.save("model")
    assert {key: saved[key] for key in fitted.summary} == fitted.summary
    answer = replace(fitted.predict(table, neighbors=True), version=saved["version"])
    assert_same(nearvote.load("model").predict(table, neighbors=True), answer)
    assert_same(pickle.loads(pickle.dumps(fitted)).predict(table), fitted.predict(table))


def test_a_directorys_life_from_python_matches_the_command_line(tmp_path):
    def printed(*arguments):
        return json.loads(subprocess.check_output([*NEARVOTE, *map(str, arguments), "--json"]))

    out, later = tmp_path / "model", tmp_path / "later.parquet"
    customers(seed=1).write_parquet(later)
    first = nearvote.train(table=customers(), target="churn", id="customer", out=out, test_fraction=0)["version"]
    second = nearvote.update(out, add=customers(9, seed=2))
    assert (second["added"], second["removed"], second["train_rows"]) == (9, 0, 409)
    assert nearvote.evaluate(later, model=out) == printed("evaluate", later, "--model", out)
    assert nearvote.promote(out, "v1") == printed("promote", out, "v1") == {"version": first, "notes": []}
    assert nearvote.versions(out) == printed("versions", out)
    assert nearvote.prune(out) == {"deleted": [second["version"]]}
    assert printed("prune", out) == {"deleted": []}


@pytest.mark.parametrize("labels", [[0, 1], [False, True], ["no", "yes"], ["0", "1"], [0.5, 1.5], [-3, 2**40]])
def test_predictions_have_the_targets_own_type(tmp_path, labels):
    x, y = blobs(classes=2, apart=50)
    table = frame(x, [labels[name == "class 1"] for name in y.tolist()]).to_pandas()
    nearvote.train(table, target="y", out=tmp_path)
    with serving(tmp_path) as address, Client(address) as client:
        for model in (nearvote.load(tmp_path), client):
            answer = model.predict(table)
            assert (table.y == answer.predictions).all()
            assert {type(each) for each in answer.predictions.tolist()} == {type(labels[0])}
            assert {type(each) for each in answer.labels} == {str}


@pytest.mark.parametrize("target", ["churn", "spend"])
def test_to_dict_fits_both_frames_and_json(target):
    table = customers()
    answer = nearvote.fit(table, target=target, id="customer").predict(table[:7], neighbors=True)
    columns = answer.to_dict()
    assert json.loads(json.dumps(columns)) == pl.DataFrame(columns).to_dict(as_series=False) == columns
    assert pd.DataFrame(columns).prediction.tolist() == answer.predictions.tolist()
    assert np.array_equal(columns["neighbor_rows"], answer.neighbors.rows)


@pytest.mark.parametrize(
    ("name", "options"),
    [("fit", FitOptions), ("train", TrainOptions), ("evaluate", EvaluateOptions), ("update", UpdateOptions)],
)
def test_every_option_is_in_the_signature_and_the_docstring(name, options):
    call = getattr(nearvote, name)
    assert set(list(inspect.signature(call).parameters)[1:]) == set(options.model_fields)
    assert all(f"\n    {option}: " in call.__doc__ for option in options.model_fields)


def test_a_misspelt_option_is_named():
    with pytest.raises(InvalidInputError, match="kmax is not an option"):
        nearvote.fit(customers(), target="churn", kmax=3)


def test_the_version_is_the_installed_one_and_needs_no_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "nearvote", "--version"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert run.stdout == f"nearvote {version('nearvote')}\n"
    assert "numpy" not in run.stderr
