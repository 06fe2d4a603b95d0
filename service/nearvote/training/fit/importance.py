"""How much each feature says about the target, by which `--tune full` weighs it in the distance."""

import numpy as np

from nearvote.model.arrays import Floats
from nearvote.model.threads import cores
from nearvote.options import FitOptions
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.splits import sample_of
from nearvote.training.fit.encoder import fit_encoder, row_weights

_IMPORTANCE_ROWS = 20_000
_LEAST_IMPORTANCE = 1e-3


def feature_importances(data: Dataset, options: FitOptions, threads: int | None) -> Floats:
    """How much extremely randomised trees rely on each feature, where the most useful one has 1."""
    from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

    data = data.take(sample_of(np.arange(len(data)), _IMPORTANCE_ROWS))
    encoder = fit_encoder(data, options, "euclidean")
    forest = (ExtraTreesClassifier if data.classes else ExtraTreesRegressor)(
        n_estimators=48, max_features="sqrt", min_samples_leaf=3, n_jobs=threads or cores(), random_state=options.seed
    )
    weights = row_weights(data, options)
    forest.fit(encoder.points_of(data.rows).dense, data.targets, sample_weight=weights if len(weights) else None)
    importances = np.array([part.sum() for part in np.split(forest.feature_importances_, encoder.starts[1:-1])])
    return np.maximum(importances / (importances.max() or 1), _LEAST_IMPORTANCE)
