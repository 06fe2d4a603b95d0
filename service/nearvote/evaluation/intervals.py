"""95% intervals of scores."""

import numpy as np

from nearvote.evaluation.measures import Array
from nearvote.evaluation.scores import Score
from nearvote.model.estimate import Estimate

_RESAMPLES, _RESAMPLE_ROWS = 100, 2000
_Z = 1.96


def wilson_interval(share: float, rows: int) -> list[float]:
    middle, half = share + _Z**2 / (2 * rows), _Z * np.sqrt(share * (1 - share) / rows + (_Z / (2 * rows)) ** 2)
    return [float(np.clip(edge / (1 + _Z**2 / rows), 0, 1)) for edge in (middle - half, middle + half)]


def interval_of(score: Score, value: float, rows: int, sample: tuple[Array, Estimate], positive: int) -> list[float]:
    """Around a `value` that was measured on that many rows, of which `sample` holds some targets and their answers.

    It is a bootstrap's, scaled from resamples of bounded size. For accuracy, and where all resamples agree, it is
    Wilson's.
    """
    if score.key == "accuracy":
        return wilson_interval(value, rows)
    targets, estimate = sample
    size = min(len(targets), _RESAMPLE_ROWS)
    resamples = np.random.default_rng(0).integers(len(targets), size=(_RESAMPLES, size))
    scores = [score.of(targets[each], estimate.take(each), positive) for each in resamples]
    half = _Z * float(np.nanstd(scores)) * (size / rows) ** 0.5
    if score.lower_is_better:
        return [max(value - half, score.lowest), value + half]
    if half <= 1e-9 and value >= 0:
        return wilson_interval(value, rows)
    return [max(value - half, score.lowest), min(value + half, 1)]
