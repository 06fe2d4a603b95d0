"""Every exact search gives the oracle's neighbours, bit for bit."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba.core.codegen import get_host_cpu_features

import oracle
from nearvote.model.points import Points
from nearvote.model.search.choice import exact_search
from nearvote.model.search.codes import rounded
from nearvote.model.search.distance import METRICS, StoredPoints
from nearvote.model.search.flat import FlatSearch, PerCallSearch
from nearvote.model.search.ivf import IvfSearch
from nearvote.model.search.pruned import PrunedSearch
from nearvote.model.search.quantized import QuantizedSearch
from nearvote.training.selection.cross_validation import search_all


def with_categories(chance, size, numbers=None):
    """Some numbers, then skewed categories of 1 to 40 levels with two weights. A few cells have an unseen level."""
    (rows, width), blocks = size, []
    count = width * chance.integers(3) // 5 if numbers is None else numbers
    numbers = chance.normal(size=(rows, count)).round(chance.choice([0, 6]))
    while sum(block.shape[1] for block in blocks) < width:
        levels = chance.integers(1, 41 if len(blocks) == 2 else 7)
        codes = np.minimum(chance.geometric(0.4, rows) - 1, levels)
        blocks.append(np.eye(levels + 1)[codes, :levels] * chance.choice([1, 1, 0.37]))
    return np.hstack([numbers, *blocks])[:, :width]


SHAPES = {
    "categories": with_categories,
    "faint categories": lambda chance, size: with_categories(chance, size) * 1e-22,
    "normal": lambda chance, size: chance.normal(size=size),
    "ties": lambda chance, size: chance.integers(3, size=size),
    "copies": lambda chance, size: chance.normal(size=(5, size[1]))[chance.integers(5, size=size[0])],
    "few copies": lambda chance, size: chance.normal(size=size)[chance.integers(1 + size[0] // 3, size=size[0])],
    "offset": lambda chance, size: 1000 + chance.normal(size=size) / 100,
    "tails": lambda chance, size: chance.standard_cauchy(size) ** 2,
    "tiny": lambda chance, size: chance.normal(size=size) * 1e-25,
    "thin": lambda chance, size: chance.normal(size=(size[0], 2)) @ np.random.default_rng(0).normal(size=(2, size[1])),
    "outliers": lambda chance, size: chance.normal(size=size) * np.where(chance.random(size) < 0.01, 1e6, 1),
    "one wide column": lambda chance, size: (
        chance.normal(size=size) + 1e3 * np.eye(1, size[1]) * chance.integers(3, size=size)
    ),
    "huge": lambda chance, size: chance.choice([-1e15, 1e15, 1e14], size),
    "sparse": lambda chance, size: chance.random(size) < 0.05,
}


def table(shape, rows, width, metric, seed=0, queries=12):
    chance = np.random.default_rng(seed)
    points = SHAPES[shape](chance, (rows + queries, width)).astype(np.float32)
    far = np.clip(points[:2].astype(np.float64) * 1e9 + 1e6, -1e15, 1e15).astype(np.float32)
    points, asked = points[:rows], np.concatenate([points[rows:], points[:3], far])
    return [oracle.to_unit_length(each) if metric == "cosine" else each for each in (points, asked)]


def stored(points, metric):
    return StoredPoints.of(Points(points), metric)


def searches_for(metric):
    return [FlatSearch, PerCallSearch, PrunedSearch, *([] if metric == "manhattan" else [QuantizedSearch])]


def assert_oracle(found, points, queries, k, metric):
    rows, distances = oracle.neighbors(points, queries, k, metric)
    np.testing.assert_array_equal(found.rows, rows)
    np.testing.assert_array_equal(found.distances, distances)


@settings(max_examples=400)
@given(
    st.sampled_from(list(SHAPES)),
    st.sampled_from([1, 2, 63, 64, 65, 300, 2049, 5000]),
    st.sampled_from([1, 2, 3, 7, 8, 9, 16, 17, 40, 127]),
    st.sampled_from(METRICS),
    st.sampled_from([1, 2, 5, 39, 300, 2049]),
    st.integers(0, 999),
)
def test_every_exact_search_equals_the_oracle(shape, rows, width, metric, k, seed):
    points, queries = table(shape, rows, width, metric, seed)
    for search in searches_for(metric):
        found = search(stored(points, metric)).nearest(Points(queries), min(k, rows))
        assert_oracle(found, points, queries, min(k, rows), metric)
    # The two far queries have values that no level has, which sends their whole batch past the levels' bits.
    found = PrunedSearch(stored(points, metric)).nearest(Points(queries[:-2]), min(k, rows))
    assert_oracle(found, points, queries[:-2], min(k, rows), metric)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("seed", range(8))
def test_levels_as_bits_give_the_oracles_neighbours(metric, seed):
    points = with_categories(np.random.default_rng(seed), (20_000, 60), numbers=seed).astype(np.float32)
    search, rows = PrunedSearch(stored(points, metric)), np.arange(0, 20_000, 400)
    assert_oracle(search.nearest(Points(points[rows]), 20), points, points[rows], 20, metric)
    assert search._for_any_values is None
    assert search.bits.leaves.size


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_a_category_costs_about_the_work_of_a_number(metric):
    chance, rows = np.random.default_rng(0), np.arange(0, 20_000, 400)
    numbers = chance.normal(size=(20_000, 6)).astype(np.float32)
    levels = [np.eye(count, dtype=np.float32)[chance.integers(count, size=20_000)] for count in (3, 8, 30)]
    mixed, plain = (PrunedSearch(stored(each, metric)) for each in (np.hstack([numbers[:, :3], *levels]), numbers))
    assert mixed.work_for(rows, 10) < 2 * plain.work_for(rows, 10)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("width", [150, 400])
def test_wide_tables(shape, width, metric):
    """Past 128 columns NumPy adds in another order, so only the searches agree to the last bit."""
    points, queries = table(shape, 900, width, metric)
    flat, *others = (search(stored(points, metric)).nearest(Points(queries), 7) for search in searches_for(metric))
    for other in others:
        np.testing.assert_array_equal(flat, other)
    np.testing.assert_allclose(flat.distances, oracle.neighbors(points, queries, 7, metric)[1], rtol=1e-13)


@pytest.mark.parametrize("count", [1, 63, 64, 65, 256, 257, 331])
def test_the_scan_takes_a_batch_that_fills_no_whole_tile_group_or_part(count):
    points, queries = table("normal", 500, 12, "euclidean", queries=count)
    found = QuantizedSearch(stored(points, "euclidean")).nearest(Points(queries[:count]), 5)
    assert_oracle(found, points, queries[:count], 5, "euclidean")


@pytest.mark.parametrize("width", [1, 5, 8, 11, 100])
@pytest.mark.parametrize("shape", ["normal", "ties", "outliers", "tiny", "huge"])
def test_no_row_can_overflow_a_querys_short_sums(shape, width):
    queries, _ = table(shape, 2000, width, "euclidean")
    words, _ = rounded(queries, np.arange(2000), np.zeros(width), for_short_sums=True)
    steps = words[:, 1:].copy().view(np.int8).astype(int)
    by_sum = np.pad(steps, ((0, 0), (0, -steps.shape[1] % 8))).reshape(2000, -1, 2, 2, 2)
    for sign in (1, -1):
        assert 255 * np.maximum(sign * by_sum, 0).sum(axis=(2, 4)).max() < 2**15


@pytest.mark.parametrize("search", searches_for("euclidean"))
def test_a_batch_large_enough_to_change_faiss_formula(search):
    points, _ = table("normal", 4200, 32, "euclidean")
    searcher = search(stored(points, "euclidean"))
    together = searcher.nearest(Points(points), 5)
    assert (together.rows[:, 0] == np.arange(4200)).all()
    assert (together.distances[:, 0] == 0).all()
    for threads in (1, 2, 5):
        np.testing.assert_array_equal(search_all(searcher, Points(points), 5, threads), together)
    for row in range(0, 4200, 300):
        np.testing.assert_array_equal(
            searcher.nearest(Points(points[row : row + 1]), 5), [part[row : row + 1] for part in together]
        )


@pytest.mark.parametrize("search", searches_for("euclidean"))
@pytest.mark.parametrize("count", [1, 200])
def test_many_unscaled_values_near_1000(search, count):
    points, queries = table("offset", 12_000, 16, "euclidean", queries=count)
    assert_oracle(
        search(stored(points, "euclidean")).nearest(Points(queries[:count]), 5),
        points,
        queries[:count],
        5,
        "euclidean",
    )


def test_thousands_of_copies_cost_about_the_work_of_distinct_points():
    distinct, _ = table("normal", 20_000, 4, "euclidean")
    copies = distinct.copy()
    copies[::2] = copies[0]
    search, rows = PrunedSearch(stored(copies, "euclidean")), np.arange(50)
    assert_oracle(search.nearest(Points(copies[:50]), 10), copies, copies[:50], 10, "euclidean")
    assert search.work_for(rows, 10) <= 1.25 * PrunedSearch(stored(distinct, "euclidean")).work_for(rows, 10)
    assert len(stored(copies, "euclidean").leaders()) == 10_001
    assert_oracle(
        FlatSearch(stored(copies, "euclidean")).nearest(Points(copies[:50]), 10), copies, copies[:50], 10, "euclidean"
    )


@pytest.mark.parametrize(
    ("rows", "width", "name"), [(3000, 8, "flat"), (20_000, 8, "pruned"), (20_000, 100, "quantized")]
)
def test_auto_prunes_only_where_it_pays(rows, width, name):
    points = np.random.default_rng(0).random((rows, width), np.float32)
    assert exact_search(stored(points, "euclidean"), "auto", 5).name == name


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("shape", ["normal", "sparse"])
def test_ivf_completes_short_results_and_is_the_same_alone(shape, metric):
    points, queries = table(shape, 400, 12, metric)
    search = IvfSearch.build(stored(points, metric), seed=0)
    assert_oracle(search.nearest(Points(queries), 390), points, queries, 390, metric)
    together = search.nearest(Points(queries), 15)
    assert all(len(set(rows)) == 15 and min(rows) >= 0 for rows in together.rows)
    np.testing.assert_array_equal(
        [search.nearest(Points(query[np.newaxis]), 15).rows[0] for query in queries], together.rows
    )


def test_a_small_table_gives_one_row_to_faiss_and_a_batch_to_the_fastest_search():
    points, queries = table("normal", 3000, 4, "euclidean")
    search = exact_search(stored(points, "euclidean"), "auto", 5)
    search.nearest(Points(queries[:1]), 5)
    assert search._fastest is None
    assert_oracle(search.nearest(Points(queries), 5), points, queries, 5, "euclidean")
    assert search._fastest.name == "pruned"


@pytest.mark.parametrize(("name", "features"), [("generic", ""), ("haswell", "+avx2,+fma")])
def test_the_searches_are_exact_on_other_processors(tmp_path, name, features):
    if features and "+avx2" not in get_host_cpu_features():
        pytest.skip(f"this {platform.machine()} processor has no AVX2")
    processor = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [
        sys.executable,
        "-m",
        "pytest",
        __file__,
        "-qk",
        "every_exact_search or wide_tables or whole_tile",
        "-p",
        "no:cacheprovider",
    ]
    subprocess.run(command, env=os.environ | processor, check=True)
