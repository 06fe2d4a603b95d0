"""How good the models are: beside LightGBM and a scikit-learn k-NN on the same splits, and with `--tune full`."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from accuracy import beside_lightgbm, five_more
from learning_cost import cost
from measure import heading, row, run_parts, trained
from nearvote.options import FitOptions
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.inputs import prepare
from tables import PUBLIC, public

TUNED = {
    "abalone.csv": "sex",
    "letter-recognition.data": "c1",
    "magic04.csv.gz": "class",
    "spambase.data": "c58",
    "optdigits.tra": "c65",
    "pendigits.tra": "c17",
    "shuttle.trn.gz": "c10",
}
TARGETS = TUNED | {
    "Skin_NonSkin.txt.gz": "c4",
    "Telco-Customer-Churn.csv": "Churn",
    "adult.data.gz": "c15",
    "bank.csv": "y",
    "winequality-red.csv": "quality",
    "penguins.csv": "species",
    "titanic.csv": "Survived",
    "SMSSpamCollection": "c1",
    "occupancy-datatraining.txt": "Occupancy",
    "auto-mpg.data": "c1",
    "housing.csv.gz": "median_house_value",
    "diamonds.csv.gz": "price",
}
OPTIONS = {"SMSSpamCollection": {"text": "c2"}, "occupancy-datatraining.txt": {"time": "date"}}
PEER_KS = [1, 3, 5, 9, 15, 25, 40, 60]


def as_frame(data: Dataset) -> pd.DataFrame:
    texts, columns = np.array([*data.rows.texts, ""], object), {}
    for feature, values in zip(data.schema.features, data.rows.values.T, strict=True):
        worded = feature.kind in ("category", "text")
        columns[feature.name] = texts[np.nan_to_num(values, nan=-1).astype(int)] if worded else values
    return pd.DataFrame(columns)


def peer_score(path: Path, **options: Any) -> tuple[float, int]:
    """Imputer, scaler, one-hot or TF-IDF, and k-NN with k searched in our folds. Accuracy or RMSE, and k."""
    inputs = prepare(path, FitOptions(**options))
    train, test, features = inputs.training.data, inputs.test, inputs.data.schema.features
    steps: list[Any] = [
        (
            "numbers",
            make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
            [f.name for f in features if f.kind == "number"],
        ),
        ("levels", OneHotEncoder(handle_unknown="ignore"), [f.name for f in features if f.kind == "category"]),
        *((f.name, TfidfVectorizer(max_features=1000), f.name) for f in features if f.kind == "text"),
    ]
    knn = (KNeighborsClassifier if train.classes else KNeighborsRegressor)(metric=inputs.training.metric)
    pipeline = Pipeline([("columns", ColumnTransformer(steps, sparse_threshold=0.1)), ("knn", knn)])
    scoring = "accuracy" if train.classes else "neg_root_mean_squared_error"
    search = GridSearchCV(pipeline, {"knn__n_neighbors": PEER_KS}, scoring=scoring, cv=inputs.training.folds, n_jobs=-1)
    search.fit(as_frame(train), train.targets)
    return abs(search.score(as_frame(test), test.targets)), search.best_params_["knn__n_neighbors"]


def defaults() -> None:
    columns = ("Table", "score", "baseline", "nearvote", "k", "scikit-learn", "its k", "nearvote at its k")
    heading("Hold-out scores with default options", *columns)
    for name, target in TARGETS.items():
        options = {"target": target, "test_fraction": 0.2, **OPTIONS.get(name, {})}
        theirs, their_k = peer_score(PUBLIC / name, **options)
        ours, alike = (trained("quality", PUBLIC / name, k=k, **options)[1] for k in (None, their_k))
        score = ours["cv"]["name"]
        figures = (ours["test"]["baseline"][score], ours["test"][score], theirs, alike["test"][score])
        plain, own, peer, same = (f"{x:.2%}" if score == "accuracy" else x for x in figures)
        row(name, score, plain, own, ours["k"], peer, their_k, same)


def error(table: Any, target: str, tune: str) -> tuple[float, float]:
    """The hold-out error averaged over three seeds, and the standard error of one seed's."""
    tests = [trained("quality", table, target, test_fraction=0.2, tune=tune, seed=seed)[1]["test"] for seed in range(3)]
    mean = 1 - float(np.mean([test["accuracy"] for test in tests]))
    return mean, float(np.sqrt(mean * (1 - mean) / tests[0]["rows"]))


def tuning() -> None:
    heading("Hold-out error over three seeds", "Table", "k alone", "standard error", "`--tune full`", "change")
    magic, ratios = public("magic04.csv.gz"), []
    noise = np.random.default_rng(0).normal(size=(20, len(magic)))
    noisy = magic.with_columns(**{f"noise{n}": column for n, column in enumerate(noise)})
    for name, table, target in [
        *((name, PUBLIC / name, target) for name, target in TUNED.items()),
        ("magic with 20 noise columns", noisy, "class"),
    ]:
        (plain, spread), (tuned, _) = error(table, target, "k"), error(table, target, "full")
        if name in TUNED:
            ratios.append(tuned / plain)
        row(name, f"{plain:.2%}", f"{spread:.2%}", f"{tuned:.2%}", f"{tuned / plain - 1:+.0%}")
    row("geometric mean of the first seven", "", "", "", f"{np.exp(np.log(ratios).mean()) - 1:+.0%}")


if __name__ == "__main__":
    if not PUBLIC:
        sys.exit("Set NEARVOTE_DATA to a folder of the public tables; docs/performance.md lists them.")
    run_parts(beside_lightgbm, five_more, cost, defaults, tuning)
