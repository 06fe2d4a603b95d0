"""Reads the training table, and sets its test rows aside."""

from dataclasses import dataclass, replace

import numpy as np

from nearvote.model.arrays import Ints
from nearvote.model.features.encoder import LARGEST
from nearvote.model.features.feature import Encoding
from nearvote.model.features.number import is_constant
from nearvote.model.features.schema import Schema
from nearvote.options import FitOptions
from nearvote.tables import Source, Table, read_table
from nearvote.training.data.columns import ids_of
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.roles import Role, assign_roles, named_columns
from nearvote.training.data.splits import Splitter, splitter_for
from nearvote.training.data.targets import LARGEST_VALUE, Target, check_values, dataset_from, target_of
from nearvote.training.data.training_set import TrainingSet
from nearvote.training.fit.decision import parse_costs
from nearvote_client.errors import InvalidInputError, quoted


@dataclass(frozen=True, eq=False)
class Inputs:
    table: Table
    target: Target
    roles: list[Role]
    data: Dataset
    """Every usable row of the table."""
    splitter: Splitter
    training: TrainingSet
    test_table: Table
    """The training table again, unless --test names another."""
    test: Dataset
    notes: list[str]

    def with_test_rows(self) -> tuple[Dataset, Splitter]:
        """For --refit. Rows of a separate test table are numbered on from the training table's."""
        if self.test_table is self.table:
            return self.data.with_classes(self.training.data.classes), self.splitter
        data = self.training.data.joined(replace(self.test, numbers=self.test.numbers + len(self.table)))
        plainly = self.training.options.model_copy(update={"time": None, "group": None})
        return data, splitter_for(self.table, data, plainly)[0]

    def ids(self, column: str, rows: Ints) -> list[str]:
        ids = ids_of(self.table, self.data.schema, column)
        if rows.max() >= len(ids):
            ids += ids_of(self.test_table, self.data.schema, column)
        return [ids[row] for row in rows.tolist()]


def prepare(source: Source, options: FitOptions) -> Inputs:
    table = read_table(source, options, expect=named_columns(options))
    target = target_of(table, options)
    roles = assign_roles(table, target, options)
    schema = Schema(tuple(role.feature for role in roles if role.feature), tuple(table.columns), table.decimal)
    notes = list(table.notes)
    if not options.task:
        what, other = ("classes", "regress") if target.task == "classify" else ("a quantity", "classify")
        notes.append(
            f"{quoted(target.feature.name)} looks like {what}, so the task is {target.task}; "
            f"--task {other} overrides that."
        )

    def labelled(part: Table, weight: str | None, classes: tuple[str, ...] = ()) -> Dataset:
        data = dataset_from(part, schema, replace(target, classes=classes), weight and table.require(weight))
        check_values(part, data, LARGEST if options.scale == "none" else LARGEST_VALUE)
        if len(data) < len(part):
            lacking = "no target or a weight of 0" if weight else "no target"
            notes.append(f"{len(part) - len(data):,} rows of {part.name} have {lacking}, and are left out.")
        return data

    data = labelled(table, options.sample_weight)
    if options.scale == "none":
        _refuse_collapsing(table, data)
    splitter, split_notes = splitter_for(table, data, options)
    kept, held = splitter.hold_out(options.test_fraction if options.test is None else 0)
    kept_rows = (data.take(kept) if len(held) else data).with_classes()
    training = TrainingSet.of(kept_rows, splitter.take(kept), options)
    notes += [*split_notes, *training.notes]
    if options.test is None:
        test_table, test = table, data.take(held)
    else:
        expect = table.columns if table.has_header else ()
        test_table = read_table(options.test, options, expect=expect, decimal=table.decimal)
        notes += test_table.notes
        test = labelled(test_table, options.sample_weight if options.refit else None, data.classes)
    test = test.with_classes(kept_rows.classes)
    # What can be refused is refused before the long work.
    parse_costs(options.costs, kept_rows.classes)
    if options.subgroup and not len(test):
        raise InvalidInputError("--subgroup scores the test rows, and there are none")
    for name in options.subgroup:
        test_table.require(name)
    return Inputs(table, target, roles, data, splitter, training, test_table, test, notes)


def _refuse_collapsing(table: Table, data: Dataset) -> None:
    """Points are float32. Without scaling, values that are large beside their differences would become one."""
    for feature, values in zip(data.schema.features, data.rows.values.T, strict=True):
        present = values[~np.isnan(values)]
        if feature.encoding != Encoding.SCALED or not len(present) or is_constant(present):
            continue
        step = np.spacing(np.float32(np.abs(present).max()))
        if step >= 1 or step > 1e-4 * present.std():
            before, after = len(np.unique(present)), len(np.unique(present.astype(np.float32)))
            if after < 0.99 * before:
                raise InvalidInputError(
                    f"{table.name}, column {quoted(feature.name)}: unscaled, its {before:,} distinct values would "
                    f"become {after:,} in float32; leave out --scale none, subtract an offset, or --ignore the column"
                )
