"""Batch prediction beside the fastest exact peers, and IVF beside Faiss's at equal recall.

Peers get the standardised float32 points and only search. nearvote gets raw rows, and also scales and votes.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import faiss
import numpy as np
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree
from sklearn.neighbors import NearestNeighbors
from sklearnex.neighbors import NearestNeighbors as IntelNeighbors

import nearvote
from measure import WORK, fastest, heading, row, trained
from nearvote_client.rows import as_rows
from tables import OTHERS, TARGETED, Case

Run = Callable[[], Any]
PEERS = ("scikit-learn", "sklearnex", "Faiss flat", "cKDTree", "pykdtree")


def peers(points: np.ndarray, queries: np.ndarray, k: int) -> Iterator[tuple[str, str, Run]]:
    """Each peer in each setting worth trying. A run returns the neighbours' rows."""
    trees = points.shape[1] <= 110  # past that, k-d trees take minutes and never win
    algorithms = ("brute", "kd_tree") if points.shape[1] <= 64 else ("brute",)
    for name, kind in (("scikit-learn", NearestNeighbors), ("sklearnex", IntelNeighbors)):
        for algorithm in algorithms:
            fitted = kind(n_neighbors=k, algorithm=algorithm, n_jobs=-1).fit(points)
            yield name, algorithm, partial(fitted.kneighbors, queries, return_distance=False)
    index = faiss.IndexFlatL2(points.shape[1])
    index.add(points)
    yield "Faiss flat", "direct", lambda: with_blas_from(2**30, index, queries, k)
    yield "Faiss flat", "blas", lambda: with_blas_from(1, index, queries, k)
    for leaf in (16, 48) if trees else ():
        yield "cKDTree", f"leaf {leaf}", lambda tree=cKDTree(points, leaf): tree.query(queries, k, workers=-1)[1]  # noqa: B008
        yield "pykdtree", f"leaf {leaf}", lambda tree=KDTree(points, leaf): tree.query(queries, k)[1]  # noqa: B008


def with_blas_from(threshold: int, index: Any, queries: np.ndarray, k: int) -> np.ndarray:
    before, faiss.cvar.distance_compute_blas_threshold = faiss.cvar.distance_compute_blas_threshold, threshold
    try:
        return index.search(queries, k)[1]
    finally:
        faiss.cvar.distance_compute_blas_threshold = before


def recall(rows: np.ndarray, points: np.ndarray, queries: np.ndarray, kth: np.ndarray) -> float:
    """The share of rows that lie within the true k-th distance, give or take float32. Ties do not count against."""
    distances = np.linalg.norm(points[rows.astype(np.int64)].astype(np.float64) - queries[:, np.newaxis], axis=2)
    return float(np.mean((distances <= kth[:, np.newaxis] * (1 + 1e-4) + 1e-3) & (rows >= 0)))


class Bench:
    def __init__(self, name: str, case: Case) -> None:
        self.name, self.case = name, case
        out, _ = trained(name, case.train, k=case.k, folds=2)
        self.models = {search: nearvote.load(out, search=search) for search in ("auto", "flat")}
        model = self.models["auto"]
        self.raw = (
            np.ascontiguousarray(case.queries.to_numpy(), float) if model.encoder.schema.is_numeric else case.queries
        )
        self.points = np.array(model.search.points.vectors)
        self.queries = model.encoder.encode(as_rows(self.raw)).points.dense

        flat, auto = (self.models[search].predict(self.raw, neighbors=True).neighbors for search in ("flat", "auto"))
        assert np.array_equal(flat.rows, auto.rows)
        assert np.array_equal(flat.distances, auto.distances)
        for query, distances in zip(self.queries[:20].astype(np.float64), flat.distances, strict=False):
            assert np.allclose(np.sort(np.linalg.norm(self.points - query, axis=1))[: case.k], distances)
        self.kth = flat.distances[:, -1]

    def recall(self, rows: np.ndarray) -> float:
        return recall(rows, self.points, self.queries, self.kth)

    def microseconds(self, runs: dict[Any, Run]) -> dict[Any, float]:
        return {name: seconds / len(self.queries) * 1e6 for name, seconds in fastest(runs).items()}

    def exact(self) -> list[str]:
        """Prints a row, and returns remarks on the peers that turned out not to be exact."""
        runs = {(peer, setting): run for peer, setting, run in peers(self.points, self.queries, self.case.k)}
        recalls = {key: self.recall(run()) for key, run in runs.items()}
        times = self.microseconds(runs | {"ours": partial(self.models["auto"].predict, self.raw)})
        best = [
            min((times[key] for key in runs if key[0] == peer and recalls[key] > 0.9995), default="") for peer in PEERS
        ]
        model, index = self.models["auto"], self.models["flat"].search.points.index
        one = fastest(
            {
                "ours": partial(model.predict, self.raw[:1]),
                "Faiss": partial(index.search, self.queries[:1], self.case.k),
            }
        )
        self.ratio = min(time for time in best if time) / times["ours"]
        shape = f"{self.name} {len(self.points):,} × {self.points.shape[1]}, {self.case.k}"
        row(shape, *best, times["ours"], model.search.name, f"{self.ratio:.1f}×", f"{one['Faiss'] / one['ours']:.1f}×")
        return [
            f"{self.name}: {' '.join(key)} is not exact: {times[key]:.3g} µs at recall {recalls[key]:.3f}"
            for key in runs
            if recalls[key] <= 0.9995
        ]

    def approximate(self) -> list[tuple[float, float]]:
        """Prints a row, and returns the recall and the time for a range of nprobe."""
        out, result = trained(f"{self.name}-ivf", self.case.train, k=self.case.k, folds=2, index="ivf")
        model, width = nearvote.load(out), self.points.shape[1]
        ours = self.recall(model.predict(self.raw, neighbors=True).neighbors.rows)
        runs: dict[Any, Run] = {
            "ours": partial(model.predict, self.raw),
            "exact": partial(self.models["auto"].predict, self.raw),
        }
        for lists in (result["ivf"]["nlist"] // 2, result["ivf"]["nlist"]):
            index = faiss.IndexIVFFlat(faiss.IndexFlatL2(width), width, lists)
            index.cp.min_points_per_centroid = 1
            index.train(self.points)
            index.add(self.points)
            while self.recall(index.search(self.queries, self.case.k)[1]) < ours:
                index.nprobe += 1
            runs[lists] = partial(index.search, self.queries, self.case.k)
        times = self.microseconds(runs)
        theirs = min(time for key, time in times.items() if isinstance(key, int))
        row(
            self.name,
            f"{result['ivf']['nprobe']} of {result['ivf']['nlist']}",
            f"{ours:.3f}",
            times["ours"],
            theirs,
            f"{theirs / times['ours']:.1f}×",
            times["exact"],
        )
        curve = []
        for nprobe in (1, 2, 4, 8, 16, 32):
            model.search.index.nprobe = nprobe
            found = self.recall(model.predict(self.raw, neighbors=True).neighbors.rows)
            curve.append((found, self.microseconds({"ivf": runs["ours"]})["ivf"]))
        return [*curve, (1.0, times["exact"])]


def plot(curves: dict[str, list[tuple[float, float]]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, (*curve, exact) in curves.items():
        [line] = axes.plot(*zip(*curve, strict=True), marker="o", label=name)
        axes.plot(*exact, marker="*", markersize=14, color=line.get_color())
    axes.set(xlabel="recall", ylabel="µs per row", yscale="log", title="IVF with 1 to 32 lists probed; ★ exact search")
    axes.legend()
    figure.savefig(WORK / "ivf.png", dpi=100, metadata={"Software": None})


def main(only: list[str]) -> None:
    heading(
        "Exact batch prediction, µs per row",
        "Table, k",
        *PEERS,
        "nearvote",
        "its search",
        "against the best peer",
        "one row against Faiss",
    )
    remarks, targeted, ratios = [], [], []
    for name, load in (TARGETED | OTHERS).items():
        if name in only or not only:
            bench = Bench(name, load())
            remarks += bench.exact()
            ratios.append(bench.ratio)
            if name in TARGETED and not only:
                targeted.append(bench)
    print("", f"The geometric mean is {np.exp(np.mean(np.log(ratios))):.1f}×.", *remarks, sep="\n")
    if targeted:
        heading(
            "IVF at equal recall, µs per row",
            "Table",
            "lists probed",
            "recall",
            "nearvote",
            "Faiss IVF",
            "ratio",
            "exact",
        )
        plot({bench.name: bench.approximate() for bench in targeted})


if __name__ == "__main__":
    main(sys.argv[1:])
