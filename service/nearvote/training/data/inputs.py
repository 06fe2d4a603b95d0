"""Reads the training table, and sets its test rows aside."""

from dataclasses import dataclass, replace

from nearvote.model.arrays import Ints
from nearvote.model.features.encoder import LARGEST
from nearvote.options import FitOptions
from nearvote.tables import Source, Table, read_table
from nearvote.training.data.columns import ids_of
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.roles import Role, assign_roles, named_columns, schema_from
from nearvote.training.data.splits import Splitter, splitter_for
from nearvote.training.data.targets import LARGEST_VALUE, check_values, dataset_from, infer_task
from nearvote.training.data.training_set import TrainingSet
from nearvote.training.fit.decision import parse_costs
from nearvote_client.errors import InvalidInputError, quoted


@dataclass(frozen=True, eq=False)
class Inputs:
    table: Table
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
    notes = []
    table = read_table(source, options, expect=named_columns(options))
    roles, target = assign_roles(table, options), table.require(options.target)
    task, schema = options.task or infer_task(table, target), schema_from(table, roles, options)
    if not options.task:
        what, other = ("classes", "regress") if task == "classify" else ("a quantity", "classify")
        notes.append(f"{quoted(target)} looks like {what}, so the task is {task}; --task {other} overrides that.")

    def labelled(part: Table, weight: str | None) -> Dataset:
        data = dataset_from(part, schema, target, task, weight and table.require(weight))
        check_values(part, data, LARGEST if options.scale == "none" else LARGEST_VALUE)
        if len(data) < len(part):
            lacking = "no target or a weight of 0" if weight else "no target"
            notes.append(f"{len(part) - len(data):,} rows of {part.name} have {lacking}, and are left out.")
        return data

    data = labelled(table, options.sample_weight)
    splitter, split_notes = splitter_for(table, data, options)
    kept, held = splitter.hold_out(options.test_fraction if options.test is None else 0)
    kept_rows = (data.take(kept) if len(held) else data).with_classes()
    training = TrainingSet.of(kept_rows, splitter.take(kept), options)
    notes += [*split_notes, *training.notes]
    if options.test is None:
        test_table, test = table, data.take(held)
    else:
        test_table = read_table(options.test, options, expect=table.columns if table.has_header else ())
        test = labelled(test_table, options.sample_weight if options.refit else None)
    test = test.with_classes(kept_rows.classes)
    # What can be refused is refused before the long work.
    parse_costs(options.costs, kept_rows.classes)
    if options.subgroup and not len(test):
        raise InvalidInputError("--subgroup scores the test rows, and there are none")
    for name in options.subgroup:
        test_table.require(name)
    return Inputs(table, roles, data, splitter, training, test_table, test, notes)
