"""Choosing k from 1 to 60 in five folds, beside `GridSearchCV` on the same folds."""

import time
from functools import partial
from typing import Any

import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from measure import fastest, heading, row, trained
from nearvote.options import FitOptions
from nearvote.training.data.inputs import prepare
from nearvote.training.data.training_set import TrainingSet
from nearvote.training.runner import LocalRunner, Runner, silently
from nearvote.training.selection.cross_validation import CrossValidation
from nearvote.training.selection.tuning import TunedKnn, tune_knn
from tables import abalone, letter


def training_set_of(table: Any, **options: Any) -> TrainingSet:
    return prepare(table, FitOptions(**{"target": "y", "test_fraction": 0} | options)).training


def choose_k(training: TrainingSet, runner: Runner | None = None) -> TunedKnn:
    runner = runner or LocalRunner()
    return tune_knn(CrossValidation(training, runner, runner.share(training), silently))


def grid_search(training: TrainingSet, algorithm: str) -> tuple[float, Any]:
    pipeline = make_pipeline(StandardScaler(), KNeighborsClassifier(algorithm=algorithm))
    search = GridSearchCV(
        pipeline, {"kneighborsclassifier__n_neighbors": range(1, 61)}, cv=training.folds, n_jobs=-1, refit=False
    )
    started = time.perf_counter()
    search.fit(training.data.rows.values, training.data.targets)
    return time.perf_counter() - started, search.cv_results_["mean_test_score"]


def main() -> None:
    heading("Choosing k, seconds", "Table", "GridSearchCV", "nearvote", "ratio", "all of `train`", "with `--tune full`")
    grid_search(training_set_of(abalone().train.head(200)), "brute")  # starts its worker processes
    for name, case in (("abalone", abalone()), ("letter", letter())):
        training = training_set_of(case.train, k_max=60)
        theirs, scores = min(
            (grid_search(training, algorithm) for _ in range(3) for algorithm in ("brute", "kd_tree")),
            key=lambda run: run[0],
        )
        assert np.allclose(choose_k(training).curve.scores.mean(axis=0), scores, atol=0.02)  # tied votes differ
        whole = {tune: partial(trained, name, case.train, tune=tune) for tune in ("k", "full")}
        ours = fastest({"search": partial(choose_k, training), **whole})
        row(name, theirs, ours["search"], f"{theirs / ours['search']:.0f}×", ours["k"], ours["full"])


if __name__ == "__main__":
    main()
