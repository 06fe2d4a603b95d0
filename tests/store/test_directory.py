"""The current version stays whole, whatever happens to a writer."""

import gc
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import nearvote
from nearvote.commands.versions import describe_versions
from nearvote.store.directory import list_versions, promote, prune, read_pointer
from nearvote_client import NearvoteError, NotFoundError
from samples import ABALONE, assert_same, blobs, frame
from servers import NEARVOTE, with_file_limit

X, Y = blobs()

KILLED_AT_STEP = """
import os, signal, sys
import nearvote.training.trainer

def count(event, arguments):
    global steps
    if event in ("open", "os.rename", "os.mkdir") and sys.argv[2] in str(arguments[0]):
        steps -= 1
        if steps == 0:
            os.kill(os.getpid(), signal.SIGKILL)

for steps in range(1, 1000, 9):
    if not os.fork():
        sys.addaudithook(count)
        nearvote.train(sys.argv[1], target="y", out=sys.argv[2], k=3)
        os._exit(0)
    status = os.wait()[1]
    print(status, flush=True)
    input()
    if not os.WIFSIGNALED(status):
        break
"""


def train(out, **options):
    return nearvote.train(frame(X, Y), target="y", out=out, **options)["version"]


def test_training_again_adds_a_version_and_promote_rolls_back(tmp_path):
    first, second, third = train(tmp_path, k=1), train(tmp_path, k=5), train(tmp_path, k=9, promote=False)
    assert list_versions(tmp_path) == [first, second, third]
    assert nearvote.load(tmp_path).k == 5
    assert nearvote.load(tmp_path, version="v3").k == 9
    assert promote(tmp_path, "v1") == first
    assert nearvote.load(tmp_path).k == 1
    promotions = describe_versions(tmp_path)["promotions"]
    assert [each["version"] for each in promotions] == [first, second, first]
    assert all(each["user"] and each["time"] for each in promotions)


def test_prune_spares_the_current_version_and_other_peoples_files(tmp_path):
    theirs = [tmp_path / "notes.txt", tmp_path / "versions" / "v1" / "data.csv", tmp_path / "manifest.json"]
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    versions = [train(tmp_path, k=k) for k in (1, 2, 3, 4)]
    promote(tmp_path, "v1")
    assert prune(tmp_path, keep=1) == versions[1:3]
    assert prune(tmp_path) == versions[3:]
    assert nearvote.load(tmp_path).version == versions[0]
    assert [path.read_text() for path in theirs] == ["mine"] * 3
    assert train(tmp_path, k=1).startswith("v5-")


def test_a_file_under_the_pointers_name_is_not_overwritten(tmp_path):
    (tmp_path / "nearvote.json").write_text('{"mine": true}')
    with pytest.raises(NearvoteError, match=r"nearvote\.json is damaged or not nearvote's"):
        train(tmp_path)
    assert (tmp_path / "nearvote.json").read_text() == '{"mine": true}'


def test_what_is_not_there_is_named(tmp_path):
    with pytest.raises(NotFoundError, match="holds no model"):
        nearvote.load(tmp_path)
    train(tmp_path, promote=False)
    with pytest.raises(NotFoundError, match="no current version; run `nearvote promote"):
        nearvote.load(tmp_path)
    with pytest.raises(NotFoundError, match=r"no version \.\./v1"):
        promote(tmp_path, "../v1")


def test_trainers_at_once_each_add_a_whole_version(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        versions = list(pool.map(lambda k: train(tmp_path, k=k), (1, 2, 3, 4)))
    assert sorted(name[:2] for name in versions) == ["v1", "v2", "v3", "v4"]
    assert [nearvote.load(tmp_path, version=name).k for name in versions] == [1, 2, 3, 4]
    assert len(read_pointer(tmp_path).promotions) == 4


def test_a_trainer_killed_at_any_step_leaves_the_current_version_whole(tmp_path):
    out, table = tmp_path / "model", tmp_path / "table.csv"
    frame(X, Y).write_csv(table)
    train(out, k=3)
    expected, statuses = nearvote.load(out).predict(X).labels, []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", KILLED_AT_STEP, table, out], **pipes) as trainers:
        for line in trainers.stdout:
            statuses.append(int(line))
            assert all(nearvote.load(out, version=name).predict(X).labels == expected for name in list_versions(out))
            assert nearvote.load(out).predict(X).labels == expected
            print(file=trainers.stdin, flush=True)
    assert statuses.count(signal.SIGKILL) >= 8
    assert statuses[-1] == 0
    assert not list(out.glob(".nearvote-unfinished*"))


def test_a_disk_that_fills_up_leaves_the_current_version_whole(tmp_path):
    version = train(tmp_path)
    command = [*NEARVOTE, "train", ABALONE, "--target", "sex", "--out", tmp_path, "--test-fraction", "0"]
    just_short_of_the_index = with_file_limit(133_000)
    full = subprocess.run([*just_short_of_the_index, *command], capture_output=True, text=True)
    assert (full.returncode, full.stderr.splitlines()[-1]) == (2, "nearvote: File too large")
    assert list_versions(tmp_path) == [version] == [nearvote.load(tmp_path).version]
    assert not list(tmp_path.glob(".nearvote-unfinished*"))


def test_an_open_model_outlives_its_files(tmp_path):
    train(tmp_path, k=3)
    model = nearvote.load(tmp_path)
    before = model.predict(X)
    train(tmp_path, k=9)
    prune(tmp_path)
    assert_same(model.predict(X), before)


def test_the_vectors_outlive_their_model(tmp_path):
    train(tmp_path, test_fraction=0, scale="none")
    vectors = nearvote.load(tmp_path).search.points.vectors
    gc.collect()
    assert (vectors == X.astype("float32")).all()
