"""A retrain becomes current only if callers keep working and it is not clearly worse."""

import json
import subprocess

import numpy as np
import polars as pl
import pytest

import nearvote
from nearvote_client import Client, InvalidInputError
from samples import blobs, customers, frame
from servers import NEARVOTE, serving

TABLE = customers(2000)
BROKEN = {
    "shuffled labels": (TABLE.with_columns(pl.col("churn").shuffle(0)), "lead over guessing"),
    "cut short": (TABLE.head(40), "32 rows instead of 1,600"),
    "relabelled": (TABLE.with_columns(churn=(pl.col("churn") == "yes").cast(int)), 'never answers "no" and "yes"'),
    "a new feature": (TABLE.with_columns(score=pl.col("spend") % 3), 'needs "score"'),
    "another order": (TABLE.select(reversed(TABLE.columns)), "another order"),
    "another unit": (TABLE.with_columns(joined=pl.col("joined").dt.year()), 'reads "joined" as a number'),
    "a feature gone blank": (TABLE.with_columns(plan=pl.col("plan").shuffle(0)), "lead over guessing"),
}


@pytest.fixture
def out(tmp_path):
    nearvote.train(TABLE, target="churn", id="customer", out=tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_retrain_is_saved_but_not_promoted(out, fault):
    (table, said), before = BROKEN[fault], nearvote.load(out).version
    with serving(out) as address, Client(address) as client:
        with pytest.warns(UserWarning, match=said):
            result = nearvote.train(table, out=out, same_options=True)
        assert (result["promoted"], client.predict(TABLE[:1]).version) == (False, before)
    assert [each["version"] for each in nearvote.versions(out)["versions"]] == [before, result["version"]]
    assert nearvote.train(table, out=out, same_options=True, promote=True)["promoted"]


@pytest.mark.parametrize(
    "options", [{"refit": True}, {"model": "linear-svm"}, {"test_fraction": 0, "costs": "yes:no=3"}]
)
def test_noise_does_not_block_although_the_current_version_has_seen_the_test_rows(tmp_path, options):
    for seed in range(5):
        table = TABLE.sample(fraction=1, with_replacement=True, seed=seed)
        assert nearvote.train(table, target="churn", out=tmp_path, seed=seed, **options)["promoted"]


def test_a_version_that_memorised_the_table_has_no_advantage(tmp_path):
    table = frame(*blobs(1500, apart=0.5))
    nearvote.train(table, target="y", out=tmp_path, k=1, refit=True)
    retraining = nearvote.train(table, target="y", out=tmp_path, k=1)["retraining"]
    assert retraining["current"]["score"] == pytest.approx(retraining["new"]["score"], abs=0.02)


def test_a_clearly_worse_model_of_the_same_table_is_not_promoted(tmp_path):
    x = np.random.default_rng(0).normal(size=(2000, 2))
    table = frame(x, x[:, 0] + 0.4 * np.sin(5 * x[:, 1]))
    nearvote.train(table, target="y", out=tmp_path)
    with pytest.warns(UserWarning, match="clearly worse on 400 rows that neither has seen: RMSE"):
        nearvote.fit(table, target="y", model="linear-svm").save(tmp_path)


def test_a_retrain_that_follows_a_changed_world_is_promoted(out):
    flipped = TABLE.with_columns(pl.col("plan").replace({"basic": "pro", "pro": "basic"}))
    assert nearvote.train(flipped, out=out, same_options=True)["promoted"]


def test_another_target_is_a_deliberate_replacement(out):
    result = nearvote.train(TABLE, target="spend", out=out)
    assert (result["promoted"], result["retraining"]) == (True, None)


def test_callers_may_still_leave_out_what_they_could(out):
    assert nearvote.train(TABLE.fill_null(40), out=out, same_options=True)["promoted"]
    assert len(nearvote.load(out).predict(TABLE)) == 2000


def test_changed_options_are_printed_and_can_be_repeated_or_kept_in_a_file(tmp_path):
    (tmp_path / "job.toml").write_text(
        f'target = "churn"\nout = "{tmp_path}/m"\nscore = "roc-auc"\nk-max = 40\ncalibrate = true\n'
    )
    first = nearvote.train(TABLE, config=tmp_path / "job.toml", k_max=30)
    assert first["provenance"]["options"] == {"target": "churn", "score": "roc-auc", "k_max": 30, "calibrate": True}
    second = nearvote.train(TABLE, out=tmp_path / "m", same_options=True, k=25)
    assert second["provenance"]["options"] == {"target": "churn", "score": "roc-auc", "k": 25, "calibrate": True}
    third = nearvote.train(TABLE, target="churn", out=tmp_path / "m", k=25)
    assert "calibrate was True and is unset, score was roc-auc and is unset; --same-options" in third["notes"][-1]
    (tmp_path / "job.toml").write_text("target = churn")
    with pytest.raises(InvalidInputError, match=r"job\.toml is not TOML"):
        nearvote.train(TABLE, config=tmp_path / "job.toml")


def test_the_command_shows_both_versions_and_exits_with_1(out, tmp_path):
    BROKEN["shuffled labels"][0].write_csv(tmp_path / "t.csv")
    command = [*NEARVOTE, "train", tmp_path / "t.csv", "--out", out, "--same-options"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 1
    assert "(current)" in run.stdout
    assert "--promote forces it" in run.stderr
    assert json.loads(subprocess.check_output([*command, "--promote", "--json"]))["promoted"]


def test_twenty_resamples_of_telco_are_all_promoted_and_broken_ones_are_not(public_tables, tmp_path):
    table = pl.read_csv(public_tables / "Telco-Customer-Churn.csv", infer_schema=False)
    for seed in range(21):
        resample = table.sample(fraction=1, with_replacement=True, seed=seed)
        assert nearvote.train(resample, target="Churn", out=tmp_path)["promoted"]
    churn = pl.col("Churn")
    for broken in table.with_columns(churn.shuffle(0)), table.head(40), table.with_columns((churn == "Yes").cast(int)):
        with pytest.warns(UserWarning, match="not promoted"):
            nearvote.train(broken, target="Churn", out=tmp_path)
