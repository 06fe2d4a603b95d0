"""Reads the training table, and sets its test rows aside."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearvote.model.arrays import Bools, Digests, Ints
from nearvote.model.features.feature import Encoding
from nearvote.model.features.number import is_constant
from nearvote.model.features.scaling import LARGEST
from nearvote.model.features.schema import Schema
from nearvote.model.origins import Origins
from nearvote.options import FitOptions
from nearvote.store.erasures import Erasures
from nearvote.tables import Source, Table, read_table
from nearvote.training.data.columns import column_for, keys_of, require_column
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.origins import origins_of
from nearvote.training.data.roles import Role, assign_roles, named_columns
from nearvote.training.data.splits import Split, Splitter
from nearvote.training.data.targets import LARGEST_VALUE, Target, check_values, dataset_from, target_of
from nearvote.training.data.training_set import TrainingSet
from nearvote.training.data.units import Splitting, plain_splitter, splitting_of
from nearvote.training.fit.decision import parse_costs
from nearvote.training.fit.feature_weights import parse_feature_weights
from nearvote_client.errors import InvalidInputError, quoted


@dataclass(frozen=True, eq=False)
class Inputs:
    table: Table
    target: Target
    roles: list[Role]
    data: Dataset
    """Every usable row of the table."""
    splitting: Splitting
    identifiers: tuple[str, ...]
    training: TrainingSet
    test_table: Table
    """The training table again, unless --test names another."""
    test: Dataset
    notes: list[str]

    def with_test_rows(self) -> tuple[Dataset, Splitter]:
        """For --refit. Rows of a separate test table are numbered on from the training table's."""
        if self.test_table is self.table:
            return self.data.with_classes(self.training.data.classes), self.splitting.splitter
        data = self.training.data.joined(replace(self.test, numbers=self.test.numbers + len(self.table)))
        return data, plain_splitter(data, self.training.options.seed)

    def origins(self, rows: Ints, with_shown: bool) -> Origins:
        """`rows` ascend. Those of a separate test table are numbered on from the training table's."""
        options, count = self.training.options, len(self.table)
        id_column = options.id and self.table.require(options.id)
        shown = list(map(self.table.require, options.show if with_shown else ()))
        origins = origins_of(self.table, self.data.schema, id_column, shown, rows[rows < count])
        if rows.max() < count:
            return origins
        later = origins_of(self.test_table, self.data.schema, id_column, shown, rows[rows >= count] - count)
        return origins.followed_by(replace(later, rows=later.rows + count))

    @cached_property
    def keys(self) -> Digests:
        """The digests of the identifiers of every row: the training table's, and then any test table's."""
        tables = [self.table] if self.test_table is self.table else [self.table, self.test_table]
        return np.concatenate([keys_of(table, self.data.schema, self.identifiers) for table in tables])


def prepare(source: Source, options: FitOptions, erasures: Erasures | None = None) -> Inputs:
    """The rows that `erasures` covers are left out."""
    table = read_table(source, options, expect=named_columns(options))
    target = target_of(table, options)
    roles = assign_roles(table, target, options)
    schema = Schema(tuple(role.feature for role in roles if role.feature), tuple(table.columns), table.decimal)
    notes = list(table.notes)
    if not options.task and table.kind(target.feature.name) != "category":
        what, other = ("classes", "regress") if target.task == "classify" else ("a quantity", "classify")
        name = quoted(target.feature.name)
        notes.append(f"{name} looks like {what}, so the task is {target.task}; --task {other} overrides that.")

    def labelled(part: Table, weight: str | None, classes: tuple[str, ...] = ()) -> Dataset:
        data = dataset_from(part, schema, replace(target, classes=classes), weight and table.require(weight))
        if len(data) < len(part):
            lacking = "no target or a weight of 0" if weight else "no target"
            notes.append(f"{len(part) - len(data):,} rows of {part.name} have {lacking}, and are left out.")
        if erasures and (erased := _erased(part, data, erasures)).any():
            notes.append(f"{erased.sum():,} rows of {part.name} were erased from this model, and are left out.")
            data = data.take(np.flatnonzero(~erased))
        check_values(part, data, LARGEST if options.scale == "none" else LARGEST_VALUE)
        return data

    data = labelled(table, options.sample_weight)
    if options.scale == "none":
        _refuse_collapsing(table, data)
    identifiers = _identifiers(table, roles, options)
    splitting = splitting_of(table, data, identifiers, options)
    if splitting.time in schema.names and len(schema.names) > 1:
        features = (each.as_time_axis() if each.name == splitting.time else each for each in schema.features)
        data = replace(data, schema=(schema := replace(schema, features=tuple(features))))
    kept, held = splitting.splitter.hold_out(options.test_fraction if options.test is None else 0)
    if (groups := schema.groups_of(data.rows)) is not None:
        set_aside = len(held)
        kept, held = splitting.splitter.training_on_every(groups, Split(kept, held))
        if taken_back := set_aside - len(held):
            notes.append(f"{taken_back:,} rows are not held out, since their groups would have no training row.")
    kept_rows = (data.take(kept) if len(kept) < len(data) else data).with_classes()
    training = TrainingSet.of(kept_rows, splitting.splitter.take(kept), options)
    notes += [*splitting.notes, *training.notes]
    if options.test is None:
        test_table, test = table, data.take(held)
    else:
        expect = table.columns if table.has_header else ()
        test_table = read_table(options.test, options, expect=expect, decimal=table.decimal)
        notes += test_table.notes
        test = labelled(test_table, options.sample_weight if options.refit else None, data.classes)
        if groups is not None:
            _refuse_new_groups(test_table, test, groups)
    test = test.with_classes(kept_rows.classes)
    # What can be refused is refused before the long work.
    origins_of(table, schema, None, options.show, np.arange(0))
    parse_costs(options.costs, kept_rows.classes)
    parse_feature_weights(options.feature_weight, schema)
    if options.subgroup and not len(test):
        raise InvalidInputError("--subgroup scores the test rows, and there are none")
    for name in options.subgroup:
        test_table.require(name)
    remembered = (*identifiers, *filter(None, map(table.find, sorted(erasures.columns if erasures else ()))))
    return Inputs(
        table, target, roles, data, splitting, tuple(dict.fromkeys(remembered)), training, test_table, test, notes
    )


def _refuse_new_groups(table: Table, test: Dataset, known: Digests) -> None:
    schema, groups = test.schema, test.schema.groups_of(test.rows)
    assert groups is not None and schema.within is not None
    if len(rows := test.numbers[~np.isin(groups, known)]):
        row, column = int(rows[0]), require_column(table, schema, schema.names[schema.within])
        raise table.bad_cell(row, column, f"the training table has no rows of {quoted(table.texts(column)[row])}")


def _identifiers(table: Table, roles: list[Role], options: FitOptions) -> list[str]:
    """The --id column comes first."""
    named = [table.require(name) for name in (options.id, options.group) if name]
    return list(dict.fromkeys([*named, *(role.column for role in roles if role.identifies)]))


def _erased(table: Table, data: Dataset, erasures: Erasures) -> Bools:
    columns = [name for name in erasures.columns if column_for(table, data.schema, name)]
    keys = keys_of(table, data.schema, columns)[data.numbers]
    return erasures.covers(dict(zip(columns, keys.T, strict=True)), table.sha256, data.numbers)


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
