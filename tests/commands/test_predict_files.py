"""Gaps and bad cells in a file that is to be scored."""

import io
import subprocess

import polars as pl
import pytest

import nearvote
from nearvote.commands.predict import TablePrediction
from nearvote.options import PredictOptions
from nearvote.tables import decoding
from nearvote_client import InvalidInputError
from samples import customers
from servers import NEARVOTE, serving


def saved(tmp_path, spend):
    """Customers whose `spend`, which training had complete, is replaced in some rows."""
    table = customers(300, seed=1).with_columns(pl.col("spend").cast(pl.String))
    table.with_columns(table["spend"].scatter(list(spend), list(spend.values()))).write_csv(tmp_path / "rows.csv")
    return tmp_path / "rows.csv"


@pytest.fixture(params=["in process", "on a server"])
def predict(request, churn, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 4000)
    with serving(churn) as address:
        place = {"model": churn} if request.param == "in process" else {"server": address}
        yield lambda path, **options: TablePrediction(path, PredictOptions(**place, **options))


def test_a_gap_is_imputed_counted_and_flagged(predict, tmp_path):
    clean = pl.concat(predict(saved(tmp_path, {})))
    run = predict(saved(tmp_path, {4: "", 250: "n/a", 251: "-1"}), missing="-1")
    answers = pl.concat(run)
    assert answers["needs_review"][[4, 250, 251]].all()
    assert answers[5:250].equals(clean[5:250])
    assert '3 in "spend"' in run.notes[0]


def test_a_wholly_empty_column_is_refused_before_any_answer(predict, churn, tmp_path):
    path = saved(tmp_path, dict.fromkeys(range(300), ""))
    for command in (
        lambda: next(iter(predict(path))),
        lambda: nearvote.evaluate(path, model=churn),
        lambda: nearvote.fit(customers(), target="churn", test=path),
    ):
        with pytest.raises(InvalidInputError, match='column "spend": every cell is missing'):
            command()
    assert len(pl.concat(predict(saved(tmp_path, dict.fromkeys(range(299), ""))))) == 300


def test_evaluate_and_a_test_table_count_their_gaps(churn, tmp_path):
    path = saved(tmp_path, {4: ""})
    for result in nearvote.evaluate(path, model=churn), nearvote.fit(customers(), target="churn", test=path).summary:
        assert '1 in "spend"' in " ".join(result["notes"])


def test_keep_going_answers_the_other_rows_and_says_why(predict, tmp_path):
    clean, bad = pl.concat(predict(saved(tmp_path, {}))), {0: "oops", 7: "inf", 8: "1e300", 299: "12 kg"}
    with pytest.raises(InvalidInputError, match=r'line 2, column "spend".*--keep-going'):
        list(predict(saved(tmp_path, bad)))
    answers = pl.concat(predict(saved(tmp_path, bad), keep_going=True))
    failed = answers["error"].is_not_null()
    assert answers.filter(~failed).drop("error").equals(clean.filter(~failed))
    assert answers["prediction"].is_null().arg_true().to_list() == failed.arg_true().to_list() == list(bad)
    assert answers["customer"].equals(clean["customer"])
    assert all(f"line {row + 2}, " in answers["error"][row] and '"spend"' in answers["error"][row] for row in bad)


def test_the_command_reports_the_rows_without_an_answer(churn, tmp_path):
    command = [*NEARVOTE, "predict", saved(tmp_path, {3: "=oops"}), "--model", churn, "--keep-going"]
    run = subprocess.run(command, capture_output=True, check=True)
    assert pl.read_csv(io.BytesIO(run.stdout))["error"].count() == 1
    assert b"1 of 300 rows have no answer" in run.stderr
