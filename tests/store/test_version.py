"""A version opens as it was written, or is refused by name."""

import json
import shutil
from contextlib import suppress

import faiss
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nearvote
from nearvote.store.directory import find_version, promote
from nearvote.store.manifest import DamagedModelError, sha256_of
from nearvote_client import NearvoteError
from samples import customers

DAMAGE = {
    "zeroed": lambda data: data[:-4096] + bytes(min(4096, len(data))),
    "cut short": lambda data: data[: len(data) // 2],
    "one bit": lambda data: data[:40] + bytes([data[40] ^ 1]) + data[41:],
}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=4,
)


@pytest.fixture
def copy(abalone, tmp_path):
    return shutil.copytree(abalone, tmp_path / "copy")


def test_a_version_is_a_faiss_index_and_plain_arrays(abalone):
    folder = find_version(abalone)
    index = faiss.read_index(str(folder / "index.faiss"))
    assert (type(index), index.ntotal, index.d) == (faiss.IndexFlatL2, 3341, 8)
    assert {path.suffix for path in folder.iterdir()} == {".faiss", ".npy", ".json", ".sha256", ".html"}
    assert all(np.load(path, allow_pickle=False).dtype.kind in "biuf" for path in folder.glob("*.npy"))


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["index.faiss", "scaler.mean.npy", "labels.targets.npy", "manifest.json"])
def test_a_damaged_file_is_refused_by_name(copy, name, damage):
    path = find_version(copy) / name
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    for use in (nearvote.load, lambda directory: promote(directory, "v1")):
        with pytest.raises(DamagedModelError, match=f"{name} is damaged"):
            use(copy)


def test_every_missing_file_is_named(copy):
    for path in sorted(find_version(copy).iterdir()):
        aside = path.rename(copy / "aside")
        with pytest.raises(DamagedModelError, match=f"{path.name} is missing"):
            nearvote.load(copy)
        aside.rename(path)


def test_a_newer_format_is_refused(copy):
    (find_version(copy) / "manifest.json").write_text('{"format": 3}')
    with pytest.raises(DamagedModelError, match=r"format 3.*upgrade nearvote"):
        nearvote.load(copy)


def places(value, path=()):
    yield path
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        if key != "scores":
            yield from places(child, (*path, key))


def test_no_manifest_crashes_the_reader(churn, tmp_path):
    """The checksum is made to fit, so that the changed value is really read."""
    directory = shutil.copytree(churn, tmp_path / "copy")
    path, rows = find_version(directory) / "manifest.json", customers(3)
    original = path.read_text()

    @settings(max_examples=400)
    @given(st.sampled_from(list(places(json.loads(original)))[1:]), JSON)
    def check(place, value):
        manifest = parent = json.loads(original)
        for key in place[:-1]:
            parent = parent[key]
        parent[place[-1]] = value
        path.write_text(json.dumps(manifest))
        path.with_suffix(".sha256").write_text(f"{sha256_of(path)}  manifest.json\n")
        with suppress(NearvoteError):
            assert len(nearvote.load(directory).predict(rows)) == 3

    check()
