"""What comes of acting on the rows that are likeliest to be of the positive class, for several cuts."""

import numpy as np

from nearvote.model.arrays import Bools, Floats
from nearvote.results import Cut

_THRESHOLDS = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)
_TOP_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)


def at_thresholds(is_positive: Bools, scores: Floats, costs: Floats) -> list[Cut]:
    """`costs` is actual x predicted, with the negative class first."""
    cuts = []
    for threshold in _THRESHOLDS:
        flagged = scores >= threshold - 1e-12
        cuts.append(_cut(threshold, int(flagged.sum()), float(is_positive[flagged].sum()), is_positive, costs))
    return cuts


def at_top_shares(is_positive: Bools, scores: Floats, costs: Floats) -> list[Cut]:
    counts = sorted({round(share * len(scores)) for share in _TOP_SHARES} - {0})
    return [
        _cut(float(np.sort(scores)[-rows]), rows, found_in_top(is_positive, scores, rows), is_positive, costs)
        for rows in counts
    ]


def found_in_top(is_positive: Bools, scores: Floats, rows: float) -> float:
    """Rows tied at the cut count in proportion, since vote shares tie often."""
    cut = np.sort(scores)[-int(np.ceil(rows))]
    above, tied = scores > cut, scores == cut
    return float(is_positive[above].sum() + (rows - above.sum()) * is_positive[tied].mean())


def _cut(threshold: float, rows: int, found: float, is_positive: Bools, costs: Floats) -> Cut:
    total, positives = len(is_positive), int(is_positive.sum())
    outcomes = np.array([[total - positives - (rows - found), rows - found], [positives - found, found]])
    return {
        "threshold": threshold,
        "share": rows / total,
        "rows": rows,
        "precision": found / rows if rows else None,
        "recall": found / positives,
        "cost": float((outcomes * costs).sum() / total),
    }
