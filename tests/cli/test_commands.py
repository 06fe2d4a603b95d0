"""The commands, run as a user runs them."""

import io
import json
import os
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import nearvote
from nearvote.cli.main import COMMANDS, main
from samples import ABALONE, ABALONE_ROWS, customers
from servers import NEARVOTE, free_port, serving


@pytest.fixture
def run(monkeypatch, capfd, tmp_path):
    """In this process, which spares the imports. Returns the standard output, or on failure the standard error."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["nearvote", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        out, err = capfd.readouterr()
        assert ending.value.code == code, err
        return err if code else out

    return run


def test_demo(tmp_path):
    output = subprocess.check_output([*NEARVOTE, "demo"], text=True, cwd=tmp_path)
    assert "4,177 rows" in output
    assert "Predictions over gRPC from 127.0.0.1" in output
    assert "Main reasons" in output
    assert "Similar cases" in output
    assert not list(tmp_path.iterdir())


def modules_imported_by(*arguments):
    profiled = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    ended = subprocess.run([*NEARVOTE, *arguments], env=profiled, capture_output=True, text=True, check=True)
    modules = {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}
    assert "nearvote" in modules  # Otherwise the profile was not read, and every module would seem absent.
    return modules


def test_asking_a_server_loads_no_kernel(abalone):
    with serving(abalone) as address:
        assert not modules_imported_by("predict", ABALONE, "--server", address) & {"numba", "faiss"}


def test_help_imports_nothing_heavy_and_puts_the_essentials_first(run):
    assert not modules_imported_by("--help") & {"numpy", "pydantic", "grpc"}
    assert all(f"Usage: nearvote {name}" in run(name, "--help") for name in COMMANDS)
    first = run("train", "--help").partition("Columns:")[0]
    assert re.findall(r"\n  (--\w+)", first) == ["--target", "--out", "--tune", "--compare"]
    assert first.startswith("Usage: nearvote train [OPTIONS] TABLE\n")


def test_a_confusion_matrix_too_wide_for_a_terminal_becomes_its_commonest_mistakes(run):
    chance = np.random.default_rng(0)
    codes = chance.integers(20, size=2000)
    labels = [f"a rather long name of class {code}" for code in codes]
    pl.DataFrame({"x": codes + chance.normal(size=2000) / 2, "y": labels}).write_csv("t.csv")
    mistakes = run("train", "t.csv", "--target", "y", "--out", "m").partition("commonest mistakes")[2].split("\n\n")[0]
    assert mistakes.count("a rather long name") == 20
    assert max(map(len, mistakes.splitlines())) < 100


def test_train_explains_itself(run):
    customers().with_columns(pl.col("churn").replace({"yes": "\x1b[2Jyes"})).write_csv("t.csv")
    output = run("train", "t.csv", "--target", "Churn", "--out", "my model", "--subgroup", "plan")
    for part in (
        "left out  customer (named like an identifier",
        "best",
        "majority baseline",
        "recall",
        "basic",
        "nearvote serve 'my model'",
    ):
        assert part in output
    assert "\x1b" not in output


def test_train_from_standard_input_prints_only_json(tmp_path):
    with ABALONE.open() as table:
        output = subprocess.check_output(
            [*NEARVOTE, "train", "-", "--target", "rings", "--out", tmp_path, "--json"], stdin=table
        )
    result = json.loads(output)
    assert (result["task"], result["rows"], result["version"]) == ("regress", 4177, nearvote.load(tmp_path).version)
    assert {"rmse", "mae", "r2"} < result["test"].keys()


def test_predict_is_the_same_locally_and_from_a_server(run, churn):
    table = customers(50, seed=1).with_columns(customer=pl.lit("=1+1"), extra=1)
    table.select(table.columns[::-1]).rename({"spend": " SPEND"}).write_csv("t.csv", separator=";", decimal_comma=True)
    local = run("predict", "t.csv", "--model", churn)
    with serving(churn) as address:
        assert run("predict", "t.csv", "--server", address) == local
        assert run("health", address) == "SERVING\n"
    answers = pl.read_csv(io.StringIO(local))
    assert answers["prediction"].to_list() == nearvote.load(churn).predict(table.drop("extra")).labels
    assert answers["customer"][0] == "'=1+1"


@pytest.mark.parametrize("columns", [pl.all(), pl.exclude("sex")])
def test_a_file_without_a_header_is_matched_by_its_width(run, abalone, columns):
    pl.read_csv(ABALONE).select(columns).head(30).write_csv("t.csv", include_header=False)
    run("predict", "t.csv", "--model", abalone, "--out", "out/p.csv")
    assert pl.read_csv("out/p.csv")["prediction"].to_list() == nearvote.load(abalone).predict(ABALONE_ROWS[:30]).labels


def test_a_refused_row_is_named_by_its_line_and_spoils_no_file(run, abalone, tmp_path):
    lines = ABALONE.read_text().splitlines()
    lines[3000] = "M,0.4,0.3,inf,0.5,0.2,0.1,0.1,9"
    (tmp_path / "t.csv").write_text("\n".join(lines))
    (tmp_path / "p.csv").write_text("earlier results")
    with serving(abalone) as address:
        for command in (
            ["predict", "--model", abalone, "--out", "p.csv"],
            ["predict", "--server", address],
            ["evaluate", "--model", abalone],
        ):
            assert 't.csv, line 3001, feature "height"' in run(*command, "t.csv", code=2)
    assert "would be lost" in run("predict", "t.csv", "--model", abalone, "--out", "./t.csv", code=2)
    assert (tmp_path / "p.csv").read_text() == "earlier results"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["p.csv", "t.csv"]


def test_a_spreadsheets_serial_number_is_not_taken_for_a_date(run, churn):
    customers(5).with_columns(joined=44435).write_csv("t.csv")
    assert 'line 2, column "joined": expected a date' in run("predict", "t.csv", "--model", churn, code=2)


def test_evaluate_exits_with_1_past_a_threshold(run, abalone):
    table = pl.read_csv(ABALONE)
    result = json.loads(
        run("evaluate", ABALONE, "--model", abalone, "--json", "--max-drift", 0.25, "--min-accuracy", 0.5)
    )
    assert result["rows_in_model"] == 4177 - 836
    assert result["accuracy"] < (table["sex"] == pl.Series(nearvote.load(abalone).predict(table).labels)).mean()
    assert result["training"]["rows"] == 836
    assert "at training" in run("evaluate", ABALONE, "--model", abalone)
    table.with_columns(pl.col("rings") + 3).write_parquet("t.parquet")
    assert 'drift of "rings"' in run("evaluate", "t.parquet", "--model", abalone, "--max-drift", 0.25, code=1)
    assert "--min-accuracy 0.9" in run("evaluate", ABALONE, "--model", abalone, "--min-accuracy", 0.9, code=1)


def test_the_life_of_a_directory(run):
    customers().write_csv("t.csv")
    train = ("train", "t.csv", "--target", "churn", "--out", "m", "--id", "customer", "--test-fraction", 0)
    run(*train, "--k", 3)
    assert "nearvote promote m v2-" in run(*train, "--k", 5, "--no-promote")
    assert json.loads(run("inspect", "m", "--json"))["k"] == 3
    run("promote", "m", "v2")
    assert "1 erased" in run("update", "m", "--remove", "C-0-0001,gone", "--missing-ok")
    about = run("inspect", "m")
    assert all(part in about for part in ("k = 5", "flat over 399 rows", "inherited from v2-"))
    assert run("versions", "m").count("v2-") == 3
    run("prune", "m")
    assert [each["version"][:2] for each in json.loads(run("versions", "m", "--json"))["versions"]] == ["v3"]


def test_inspect_says_how_many_classes_it_does_not_list(run):
    pl.DataFrame({"x": np.arange(330) / 7, "y": [f"c{row // 10}" for row in range(330)]}).write_csv("t.csv")
    run("train", "t.csv", "--target", "y", "--out", "m", "--k", 1)
    assert "and 3 more" in " ".join(run("inspect", "m").split())


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["train", "absent.csv", "--target", "y", "--out", "m"], "absent.csv"),
        (["train", ABALONE, "--out", "m"], "--target is required"),
        (["train", ABALONE, "--target", "sex", "--out", "m", "--k", "many"], "--k: input should be a valid integer"),
        (["train", ABALONE, "--target", "sex", "--out", "m", "--metric", "l2"], "'euclidean', 'manhattan' or 'cosine'"),
        (["train", ABALONE, "--target", "sex", "--out", ABALONE], "is a file"),
        (["predict", ABALONE], "either --model"),
        (["inspect", "absent"], "holds no model"),
        (["versions", "absent"], "holds no model"),
        (["prune", "absent"], "holds no model"),
        (["serve", "absent", "--token-file", "absent"], "--token-file"),
    ],
)
def test_a_mistake_is_one_sentence_and_exit_code_2(run, arguments, said):
    [line] = run(*arguments, code=2).splitlines()
    assert said in line


def test_serve_reads_the_environment_and_flags_win(run, monkeypatch):
    monkeypatch.setenv("NEARVOTE_WORKERS", "0")
    assert "--workers" in run("serve", "m", code=2)
    assert "--shadow" in run("serve", "m", "--workers", 1, "--shadow", "v1", code=2)


def test_health_fails_without_a_server(run):
    run("health", f"127.0.0.1:{free_port()}", code=1)
