"""An erased row stays erased, and an update can be retried."""

import json
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import polars as pl
import pytest

import nearvote
from nearvote.commands.versions import describe_version
from nearvote_client import InvalidInputError, NotFoundError
from samples import blobs, customers, frame, is_stored

TABLE = customers(120)
IDS = TABLE["customer"].to_list()


def train(out, table=TABLE, **options):
    return nearvote.train(
        table, out=out, **{"target": "churn", "id": "customer", "test_fraction": 0, "promote": True} | options
    )


def ids_in(out):
    return nearvote.load(out).origins.ids()


def test_an_erasure_holds_across_rollback_and_retraining_until_the_row_is_added_again(tmp_path):
    fitted = nearvote.fit(TABLE, target="churn", id="customer", test_fraction=0)
    challenger = nearvote.fit(TABLE, target="churn", id="customer", test_fraction=0, model="naive-bayes")
    challenger.save(tmp_path)
    train(tmp_path, id=None)
    train(tmp_path)
    nearvote.update(tmp_path, remove=IDS[7])
    for version in "v1", "v2", "v3":
        with pytest.raises(InvalidInputError, match="has since been erased"):
            nearvote.promote(tmp_path, version)
    with pytest.raises(InvalidInputError, match="erased"):
        challenger.save(tmp_path)
    assert train(tmp_path, TABLE.reverse(), model="naive-bayes")["train_rows"] == 119
    fitted.save(tmp_path, promote=True)
    assert ids_in(tmp_path) == IDS[:7] + IDS[8:]
    nearvote.prune(tmp_path)
    assert not is_stored(IDS[7].encode(), tmp_path)

    nearvote.update(tmp_path, add=TABLE[7])
    assert train(tmp_path)["train_rows"] == 120


def test_without_ids_a_row_number_stays_erased_from_the_same_table(tmp_path):
    table = frame(*blobs())
    nearvote.train(table, target="y", out=tmp_path, test_fraction=0)
    nearvote.update(tmp_path, remove=[3, 17])
    nearvote.train(table, target="y", out=tmp_path, test_fraction=0)
    assert set(range(300)) - set(nearvote.load(tmp_path).origins.rows.tolist()) == {3, 17}


def test_a_held_out_id_is_remembered_although_no_version_is_made(tmp_path):
    train(tmp_path, test_fraction=0.2)
    held_out = min(set(IDS) - set(ids_in(tmp_path)))
    result = nearvote.update(tmp_path, remove=held_out, missing_ok=True)
    assert (result["changed"], len(nearvote.versions(tmp_path)["versions"])) == (False, 1)
    assert "Nothing changed" in result["notes"][-1]
    train(tmp_path)
    assert set(IDS) - set(ids_in(tmp_path)) == {held_out}


@pytest.mark.parametrize("seed", range(4))
def test_no_current_version_ever_holds_an_erased_id(tmp_path, seed):
    chance, erased = np.random.default_rng(seed), set()
    train(tmp_path, k=3)

    def step(action, number):
        with suppress(InvalidInputError, NotFoundError):
            if action == "train":
                train(tmp_path, k=3, seed=number, test_fraction=0.2)
            elif action == "remove":
                nearvote.update(tmp_path, remove=IDS[number], missing_ok=True)
                erased.add(IDS[number])
            elif action == "add":
                nearvote.update(tmp_path, add=customers(2, seed=number + 1))
            elif action == "promote":
                versions = nearvote.versions(tmp_path)["versions"]
                nearvote.promote(tmp_path, versions[number % len(versions)]["version"])
            else:
                nearvote.prune(tmp_path, keep=number % 4)

    with ThreadPoolExecutor(3) as pool:
        for _ in range(12):
            at_once = int(chance.integers(1, 4))
            actions = chance.choice(["train", "remove", "remove", "add", "promote", "promote", "prune"], at_once)
            list(pool.map(step, actions.tolist(), chance.integers(120, size=at_once).tolist()))
            assert not erased & set(ids_in(tmp_path))
    assert erased


def test_a_known_id_is_replaced_and_a_retry_changes_nothing(tmp_path):
    train(tmp_path, k=1)
    batch = pl.concat([TABLE[:2].with_columns(churn=pl.lit("gone")), TABLE[2], customers(1, seed=1)])
    result = nearvote.update(tmp_path, add=batch)
    assert (result["added"], result["replaced"], result["train_rows"]) == (3, 2, 121)
    assert nearvote.load(tmp_path).predict(TABLE[:2]).labels == ["gone", "gone"]
    assert nearvote.update(tmp_path, add=batch)["version"] == result["version"]


def test_where_ids_repeat_a_new_visit_does_not_replace_the_others(tmp_path):
    train(tmp_path, pl.concat([TABLE, TABLE.with_columns(pl.col("spend") + 1)]))
    visit = TABLE[0].with_columns(pl.col("spend") + 2)
    assert [nearvote.update(tmp_path, add=visit)["train_rows"] for _ in range(2)] == [241, 241]
    assert nearvote.update(tmp_path, remove=IDS[0])["removed"] == 3


def test_without_ids_the_same_table_is_added_once(tmp_path):
    nearvote.train(frame(*blobs()), target="y", out=tmp_path, test_fraction=0)
    assert [nearvote.update(tmp_path, add=frame(*blobs(5, seed=1)))["train_rows"] for _ in range(2)] == [305, 305]


@pytest.mark.parametrize(
    "content",
    ['"C-0-0001"\r\n"C-0-0002"\r\n', "customer\nC-0-0001\n\nC-0-0002", "why;Customer\nasked;C-0-0001\nleft;C-0-0002\n"],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_ids_in_a_file_go_through_the_table_reader(tmp_path, content, encoding):
    train(tmp_path / "m")
    (tmp_path / "ids.csv").write_text(content, encoding)
    assert nearvote.update(tmp_path / "m", remove=tmp_path / "ids.csv")["removed"] == 2
    with pytest.raises(InvalidInputError, match="no such file"):
        nearvote.update(tmp_path / "m", remove="mistyped.txt", missing_ok=True)


def test_a_rare_level_and_a_class_leave_with_their_only_row(tmp_path):
    def at(row, value, column):
        return pl.when(pl.row_index() == row).then(pl.lit(value)).otherwise(column).alias(column)

    table = TABLE.with_columns(at(5, "own-class", "churn"), at(5, "own-plan", "plan")).with_columns(
        at(6, "kept", "plan")
    )
    train(tmp_path, table, calibrate=True)
    assert nearvote.load(tmp_path).predict(table[5:7]).unseen == {}
    nearvote.update(tmp_path, remove=IDS[5])
    nearvote.prune(tmp_path)
    model = nearvote.load(tmp_path)
    assert (model.predict(table[5:7]).unseen, model.classes) == ({0: ["plan"]}, ("no", "yes"))
    assert not is_stored(b"own-class", tmp_path)
    assert nearvote.evaluate(TABLE, model=tmp_path)["rows"] == 120


def test_after_two_updates_every_command_names_one_origin_of_the_scores(tmp_path):
    first = train(tmp_path)["version"]
    results = [nearvote.update(tmp_path, remove=name) for name in IDS[:2]]
    found = results[1], describe_version(tmp_path), nearvote.evaluate(TABLE, model=tmp_path)
    assert [each["scores_inherited_from"] for each in found] == [first] * 3


@pytest.mark.parametrize(("table_mode", "hidden"), [(0o600, 0o077), (0o640, 0o007)])
def test_a_new_directory_is_no_more_readable_than_its_table(tmp_path, table_mode, hidden):
    TABLE.write_csv(tmp_path / "t.csv")
    (tmp_path / "t.csv").chmod(table_mode)
    train(tmp_path / "m", tmp_path / "t.csv")
    assert stat.S_IMODE((tmp_path / "m").stat().st_mode) & hidden == 0


def test_the_pointer_keeps_an_unknown_key_and_refuses_a_newer_format(tmp_path):
    train(tmp_path)
    pointer = tmp_path / "nearvote.json"
    pointer.write_text(json.dumps(json.loads(pointer.read_text()) | {"owner": "risk"}))
    nearvote.promote(tmp_path, "v1")
    assert json.loads(pointer.read_text())["owner"] == "risk"
    pointer.write_text('{"format": 2}')
    with pytest.raises(nearvote.NearvoteError, match=r"format 2.*upgrade nearvote"):
        nearvote.load(tmp_path)


def test_changed_line_ends_and_a_versions_own_folder_are_named(tmp_path):
    folder = tmp_path / "versions" / train(tmp_path)["version"]
    with pytest.raises(InvalidInputError, match="is one version, not a model directory"):
        nearvote.load(folder)
    for path in folder.glob("manifest.*"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    with pytest.raises(nearvote.NearvoteError, match="autocrlf"):
        nearvote.load(tmp_path)
