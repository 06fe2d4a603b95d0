"""Permutation importance: how much a model's error grows when one feature is shuffled among held-out rows."""

import numpy as np

from nearvote.evaluation.measures import block_rows
from nearvote.model.arrays import Floats
from nearvote.model.model import Model
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.splits import sample_of
from nearvote_client.rows import Rows

MOST_FEATURES = 40
_ROWS, _ROWS_IF_LARGE = 600, 250
_LARGE = 2_000_000
"""The numbers in a model's points, beyond which a search is dear."""


def importances(model: Model, test: Dataset, unexplained: Floats) -> dict[str, float]:
    """As a share of the error of always giving the average answer. Errors are squared, for probabilities too.

    Of very many features, only those that say the most by themselves are measured.
    """
    places = np.sort(np.argsort(unexplained, kind="stable")[:MOST_FEATURES]).tolist()
    usable = np.flatnonzero(test.targets < len(model.classes)) if model.classes else np.arange(len(test))
    stored = model.search.points
    most = _ROWS_IF_LARGE if stored.vectors.size + (len(stored.terms.keys) if stored.terms else 0) > _LARGE else _ROWS
    data = test.take(sample_of(usable, min(most, block_rows(len(model.classes)))))
    if len(data) < 2 or not np.ptp(data.targets):
        return {}
    truth = (
        data.targets[:, np.newaxis] == np.arange(len(model.classes)) if model.classes else data.targets[:, np.newaxis]
    )

    def error(rows: Rows) -> float:
        answer = model.predict_rows(rows, flag_missing=True, clip=True)
        return float(np.square((answer.probabilities if model.classes else answer.values[:, np.newaxis]) - truth).sum())

    plain, baseline = error(data.rows), float(truth.var(axis=0).sum() * len(data))
    order = np.random.default_rng(0).permutation(len(data))
    return {
        model.features[place]: (error(_shuffled(data.rows, place, order)) - plain) / (baseline or 1) for place in places
    }


def _shuffled(rows: Rows, place: int, order: np.ndarray) -> Rows:
    values, is_text = rows.values.copy(), None if rows.is_text is None else rows.is_text.copy()
    for matrix in (values, is_text):
        if matrix is not None:
            matrix[:, place] = matrix[order, place]
    return rows._replace(values=values, is_text=is_text)
