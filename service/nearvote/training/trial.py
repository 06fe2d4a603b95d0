"""Some held-out rows with a model's answers to them, kept so that another version can be scored on the same rows."""

from dataclasses import dataclass

import numpy as np

from nearvote.evaluation.measures import Array
from nearvote.model.arrays import Ints
from nearvote.model.estimate import Estimate
from nearvote.tables import Table
from nearvote.training.data.columns import column_for
from nearvote.training.data.inputs import Inputs
from nearvote.training.holdout import HoldOut

BATCHES = 20
_MOST_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Trial:
    table: Table
    """The raw cells of their features and identifiers."""
    classes: tuple[str, ...]
    targets: Array
    answers: Estimate
    batches: Ints
    """Each row's batch. Rows that belong together or lie close in time share one, so batches are independent."""

    @classmethod
    def of(cls, holdout: HoldOut, table: Table, inputs: Inputs) -> "Trial":
        scorer, schema = holdout.scoring.scorer, inputs.data.schema
        kept = np.arange(min(len(scorer.sample_places), _MOST_ROWS))
        (targets, answers), numbers = scorer.sample, holdout.test.numbers[scorer.sample_places[kept]]
        batches = kept * BATCHES // len(kept)
        if table is inputs.table:
            splitter = inputs.splitting.splitter.take(np.searchsorted(inputs.data.numbers, numbers))
            ranks = np.unique(splitter.units if splitter.times is None else splitter.times, return_inverse=True)[1]
            batches = ranks * BATCHES // (ranks.max() + 1)
        columns = {column_for(table, schema, name) for name in (*schema.names, *inputs.identifiers)}
        needed = [name for name in table.columns if name in columns] if table.has_header else None
        return cls(table.take(numbers, needed), holdout.model.classes, targets[kept], answers.take(kept), batches)
