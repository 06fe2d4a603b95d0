"""Naive Bayes with a likelihood to suit each kind of column. Their logarithms add up to one layer."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB

from nearvote.model.arrays import Ints
from nearvote.model.features.encoder import Encoder
from nearvote.model.predictors.layers import DenseLayers
from nearvote.training.challengers.examples import Examples, dense
from nearvote.training.data.dataset import Dataset

Part = tuple[Any, Ints]
"""An estimator and the encoded columns that it models."""


def plan_bayes(encoder: Encoder, data: Dataset) -> tuple[Encoder, list[Part]]:
    """An encoder that leaves counts as counts and yes-or-no numbers as 0 and 1, and an estimator for each part.

    A category is multinomial over its levels, which for two levels is Bernoulli.
    """
    mean, std, parts = encoder.mean.copy(), encoder.std.copy(), []
    numbers: dict[str, list[int]] = {"binary": [], "count": [], "real": []}
    for place in np.flatnonzero(encoder.weight).tolist():
        kind, start, stop = encoder.schema.features[place].kind, *encoder.starts[place : place + 2]
        if kind in ("category", "text"):
            columns = np.arange(start, stop - (kind == "text"))
            parts += [(MultinomialNB(alpha=1), columns)] * (len(columns) > 0)
            continue
        column = np.nan_to_num(data.rows.values[:, place], nan=encoder.fill[place])
        distinct = np.unique(column)
        if len(distinct) == 2:
            mean[place], std[place] = distinct[0], distinct[1] - distinct[0]
            numbers["binary"].append(place)
        else:
            is_count = distinct[0] == 0 and (distinct == distinct.round()).all() and np.median(column) == 0
            numbers["count" if is_count else "real"].append(place)
    # A multinomial compares counts with each other, which makes sense only where they are most of the numbers.
    if len(numbers["count"]) <= max(1, len(numbers["real"])):
        numbers["real"] += numbers.pop("count")
    mean[numbers.get("count", [])], std[numbers.get("count", [])] = 0, 1
    estimators = {"binary": BernoulliNB(alpha=1, binarize=None), "count": MultinomialNB(alpha=1), "real": GaussianNB()}
    parts += [(estimators[kind], encoder.starts[places]) for kind, places in numbers.items() if places]
    return replace(encoder, mean=mean, std=std, idf=np.empty(0)), parts


def fit_bayes(examples: Examples, parts: list[Part]) -> DenseLayers:
    totals = np.bincount(examples.y, examples.weights)[np.unique(examples.y)]
    bias = np.log(totals / totals.sum())
    linear, square = np.zeros((2, examples.x.shape[1], len(bias)))
    for estimator, columns in parts:
        x = examples.x[:, columns]
        estimator.fit(dense(x) if isinstance(estimator, GaussianNB) else x, examples.y, sample_weight=examples.weights)
        if isinstance(estimator, GaussianNB):
            means, variances = estimator.theta_.T, estimator.var_.T
            linear[columns], square[columns] = means / variances, -0.5 / variances
            bias -= 0.5 * (means**2 / variances + np.log(variances)).sum(axis=0)
        else:
            present = estimator.feature_log_prob_.T
            absent = np.log1p(-np.exp(present)) if isinstance(estimator, BernoulliNB) else np.zeros_like(present)
            linear[columns] = present - absent
            bias += absent.sum(axis=0)
    if square.any():
        return examples.network([(np.concatenate([linear, square]), bias)], expansion="squares")
    return examples.network([(linear, bias)])
