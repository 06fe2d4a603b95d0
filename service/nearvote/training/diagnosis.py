"""Names what is likely wrong with a table or a model, and what to try."""

from collections.abc import Iterator

import numpy as np

from nearvote.model.arrays import Floats
from nearvote.model.features.cells import spell_number
from nearvote.model.features.feature import Encoding
from nearvote.results import Scorecard
from nearvote.tables.kinds import missing_option
from nearvote.training.data.splits import sample_of
from nearvote.training.data.training_set import TrainingSet
from nearvote_client.errors import quoted

_ROWS = 5000
_FEWEST_ROWS = 30
_MOST_NAMED = 3


def unexplained_shares(training: TrainingSet) -> Floats:
    """For each feature alone, how much the target differs between rows that are next to each other in it.

    It is about 1 for a feature that says nothing, and 0 for one that restates the target.
    """
    one_per_unit = np.unique(training.splitter.units, return_index=True)[1]
    data = training.data.take(np.random.default_rng(0).permutation(sample_of(np.sort(one_per_unit), _ROWS)))
    if len(data) < _FEWEST_ROWS or not np.ptp(data.targets):
        return np.ones(len(data.schema.features))
    ordered = data.targets[np.argsort(data.identities(), axis=0, kind="stable")]
    if not data.classes:
        return np.square(np.diff(ordered, axis=0)).mean(axis=0) / (2 * data.targets.var())
    shares = data.class_counts() / len(data)
    changes = np.count_nonzero(np.diff(ordered, axis=0), axis=0) - (np.count_nonzero(shares) - 1)
    by_chance = len(data) * (1 - np.square(shares).sum())
    return changes / by_chance if by_chance >= _FEWEST_ROWS / 3 else np.ones(len(changes))


def table_notes(training: TrainingSet, unexplained: Floats) -> list[str]:
    features, runs_forward = training.data.schema.features, training.splitter.times is not None
    telling = [features[place] for place in np.argsort(unexplained) if unexplained[place] <= 0.02 and len(features) > 1]
    # A target that changes slowly is the same at adjacent dates, but validation forward in time gains nothing by that.
    leaks = [feature.name for feature in telling if not (feature.is_moment and runs_forward)]
    notes = [
        f"{quoted(name)} alone gives the target almost exactly. If it is not known when a prediction is needed, the "
        "scores will not hold; --ignore leaves it out."
        for name in leaks[:_MOST_NAMED]
    ]
    if training.options.scale == "robust" or training.options.tune == "learned":
        return notes
    return notes + list(_flattened_columns(training))[:_MOST_NAMED]


def _flattened_columns(training: TrainingSet) -> Iterator[str]:
    """One far value, such as -999 for a gap, takes up all of a column's scale."""
    data = training.data
    sample = data.rows.values[sample_of(np.arange(len(data)), 4 * _ROWS)]
    for feature, column in zip(data.schema.features, sample.T, strict=True):
        values = column[~np.isnan(column)]
        if feature.encoding != Encoding.SCALED or len(values) < _FEWEST_ROWS:
            continue
        for extreme in (values.min(), values.max()):
            rest = values[values != extreme]
            if 2 * len(rest) > len(values) and values.std() > 4 * rest.std() and len(np.unique(rest)) >= 5:
                marker = spell_number(float(extreme))
                yield (
                    f"In {quoted(feature.name)}, {marker} lies so far from the other values that they all look alike; "
                    f"if it marks a gap, pass {missing_option(feature.name, marker)}, or else --scale robust."
                )


def score_notes(training: TrainingSet, card: Scorecard) -> list[str]:
    """Accuracy can look fine while the class that matters is hardly ever found."""
    options = training.options
    if (
        "recall" not in card
        or options.costs
        or options.class_weight
        or card["accuracy"] > card["baseline"]["accuracy"] + 0.03
    ):
        return []
    known = [label for label in training.data.classes if card["class_rows"].get(label, 0) >= 10]
    missed = min(known, key=card["recall"].__getitem__, default=None)
    if missed is None or card["recall"][missed] >= 0.3:
        return []
    return [
        f"The model is hardly more accurate than always answering with the commonest class, and it finds only "
        f"{card['recall'][missed]:.0%} of {quoted(missed)}; try --class-weight balanced or --costs."
    ]
