"""The main job: read, split, choose, fit, test, publish."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from nearvote.model.drift import PROFILE_ROWS, Profile
from nearvote.model.encoder import LARGEST
from nearvote.model.features import quoted
from nearvote.model.model import Model, Origins
from nearvote.model.vote import Vote
from nearvote.options import TrainOptions
from nearvote.store.directory import now, read_pointer
from nearvote.store.manifest import Provenance
from nearvote.training import evidence
from nearvote.training.approximate import approximate
from nearvote.training.assessment import prior_of
from nearvote.training.contenders import challengers, knn_contender, simplest_of_the_best
from nearvote.training.dataset import (
    LARGEST_VALUE,
    Dataset,
    check_values,
    dataset_from,
    ids_of,
    infer_task,
    schema_from,
)
from nearvote.training.decisions import check_new_classes, parse_costs
from nearvote.training.knn import CrossValidation
from nearvote.training.publishing import library_versions, publish
from nearvote.training.roles import Role, assign_roles, named_columns
from nearvote.training.runner import Progress, Runner, runner_for, silently
from nearvote.training.splits import Splitter, splitter_for
from nearvote.training.study import Study
from nearvote.training.tables import Source, Table, read_table
from nearvote.training.tuning import choose
from nearvote_client.errors import InvalidInputError


@dataclass(frozen=True, eq=False)
class Inputs:
    table: Table
    roles: list[Role]
    data: Dataset
    splitter: Splitter
    study: Study
    test_table: Table
    """The training table again, unless --test names another."""
    test: Dataset


def train(source: Source, options: TrainOptions, progress: Progress = silently) -> dict[str, Any]:
    notes: list[str] = []
    read_pointer(options.out)  # a directory that cannot take the model is refused before the work, not after
    with runner_for(options.scheduler) as runner:
        progress("Reading", 0, 1)
        inputs = prepare(source, options, notes)
        model, data, figures = _fit_and_test(inputs, runner, progress, notes)

    progress("Saving", 0, 1)
    table, study, schema = inputs.table, inputs.study, model.encoder.schema
    id_column = options.id and table.require(options.id)
    if id_column:
        ids = ids_of(table, schema, id_column)
        if options.refit and inputs.test_table is not table:
            ids += ids_of(inputs.test_table, schema, id_column)
        model = replace(model, origins=Origins.of(model.origins.rows, (ids[row] for row in model.origins.rows)))
    weights = dict(zip(schema.names, model.encoder.weight.tolist(), strict=True))
    figures = {
        "task": "classify" if model.classes else "regress",
        "target": table.require(options.target),
        "rows": len(inputs.data),
        "rows_left_out": len(table) - len(inputs.data),
        "train_rows": len(data),
        "features": model.features,
        "classes": list(model.classes),
        "k": model.k,
        "search": model.search.name,
        "columns": [asdict(role) | {"weight": weights.get(role.column)} for role in inputs.roles],
        **figures,
        **evidence.cost_figures(model, data),
        "notes": notes,
    }
    provenance = Provenance(
        created=now(),
        target=figures["target"],
        id_column=id_column,
        source=table.name,
        source_sha256=table.sha256,
        next_row=max(len(table), int(data.numbers.max()) + 1),
        options=options.model_dump(mode="json", exclude={"out", "test", "scheduler"}, exclude_defaults=True),
        scores={
            "cv": figures["cv"],
            "test": figures["test"],
            "prior": prior_of(study.data),
            "positive": study.positive,
        },
        libraries=library_versions(),
    )
    sample = data.rows.take(np.random.default_rng(0).permutation(len(data))[:PROFILE_ROWS])
    return publish(
        options.out, model, Profile.of(schema, schema.read(sample).values), provenance, figures, options.promote
    )


def prepare(source: Source, options: TrainOptions, notes: list[str]) -> Inputs:
    """Read the table, and set its test rows aside."""
    table = read_table(source, options, expect=named_columns(options))
    if not len(table):
        raise InvalidInputError(f"{table.name} has no rows")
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
    splitter = splitter_for(table, data, options, notes)
    kept, held = splitter.hold_out(options.test_fraction if options.test is None else 0)
    training = (data.take(kept) if len(held) else data).with_classes()
    study = Study.of(training, splitter.take(kept), options, notes)
    if options.test is None:
        test_table, test = table, data.take(held)
    else:
        test_table = read_table(options.test, options, expect=table.columns if table.has_header else ())
        test = labelled(test_table, options.sample_weight if options.refit else None)
    test = test.with_classes(training.classes)
    # What can be refused is refused before the long work.
    parse_costs(options.costs, training.classes)
    if options.subgroup and not len(test):
        raise InvalidInputError("--subgroup scores the test rows, and there are none")
    for name in options.subgroup:
        test_table.require(name)
    return Inputs(table, roles, data, splitter, study, test_table, test)


def _fit_and_test(
    inputs: Inputs, runner: Runner, progress: Progress, notes: list[str]
) -> tuple[Model, Dataset, dict[str, Any]]:
    """The model to save, the rows that it learnt from, and its figures."""
    study, test, options = inputs.study, inputs.test, inputs.study.options
    validation = CrossValidation(study, runner, runner.share(study), progress)
    rivals = challengers(validation, notes)
    choice = choose(validation, notes)
    contenders = [knn_contender(validation, choice), *rivals]
    if options.model == "best":
        winner = simplest_of_the_best(contenders, study.score)
    else:
        winner = next(each for each in contenders if each.algorithm == options.model)
    figures = {
        "algorithm": winner.algorithm,
        "settings": winner.settings,
        **evidence.validation_figures(study, choice, winner),
    }

    def fit(data: Dataset, splitter: Splitter) -> Model:
        progress("Fitting", 0, 1)
        model, figures["ivf"] = winner.fit(data, splitter), None
        if options.index == "ivf" and isinstance(model.predictor, Vote):
            search, figures["ivf"] = approximate(model.search.points, model.predictor, splitter, options.recall, notes)
            return replace(model, search=search or model.search)
        return model

    model, data = fit(study.data, study.splitter), study.data
    progress("Testing", 0, 1)
    trial = evidence.Trial.of(model, study, test) if len(test) else None
    figures["test"] = evidence.held_out_figures(trial, study, inputs.test_table, notes) if trial else {"rows": 0}
    figures["plots"], figures["comparison"] = evidence.plot_data(model, study, choice, trial), []
    if options.compare or options.model == "best":
        fitted = [(each, model if each is winner else each.fit(study.data, study.splitter)) for each in contenders]
        figures["comparison"] = evidence.comparison(study, fitted, test)
    if options.refit and trial:
        data, splitter = _all_rows(inputs)
        check_new_classes(model.decision, model.classes, data.classes)
        model = fit(data, splitter)
        notes.append("The test rows were added after testing, so the scores describe the model without them.")
    return model, data, figures


def _all_rows(inputs: Inputs) -> tuple[Dataset, Splitter]:
    """Rows of a separate test table are numbered on from the training table's."""
    if inputs.test_table is inputs.table:
        return inputs.data.with_classes(inputs.study.data.classes), inputs.splitter
    data = inputs.study.data.joined(replace(inputs.test, numbers=inputs.test.numbers + len(inputs.table)))
    return data, splitter_for(
        inputs.table, data, inputs.study.options.model_copy(update={"time": None, "group": None}), []
    )
