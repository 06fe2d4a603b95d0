"""The main job: read, split, choose, fit, test, publish."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from nearvote.commands.saving import library_versions, publish
from nearvote.evaluation.scorer import prior_of
from nearvote.model.features.drift import PROFILE_ROWS, Profile
from nearvote.model.model import Model, Origins
from nearvote.model.predictors.vote import Vote
from nearvote.options import TrainOptions
from nearvote.store.directory import now, read_pointer
from nearvote.store.manifest import Provenance
from nearvote.tables import Source
from nearvote.training import summary
from nearvote.training.data.dataset import (
    Dataset,
)
from nearvote.training.data.inputs import Inputs, prepare
from nearvote.training.data.splits import Splitter, sample_of
from nearvote.training.fit.decision import check_new_classes
from nearvote.training.fit.ivf import approximate
from nearvote.training.plot_data import plot_data
from nearvote.training.runner import Progress, Runner, runner_for, silently
from nearvote.training.selection.cross_validation import CrossValidation
from nearvote.training.selection.models import challengers_of, knn_contender, simplest_of_the_best
from nearvote.training.selection.tuning import choose


def train(source: Source, options: TrainOptions, progress: Progress = silently) -> dict[str, Any]:
    """Returns the figures that `nearvote train --json` prints."""
    notes: list[str] = []
    read_pointer(options.out)  # a directory that cannot take the model is refused before the work, not after
    with runner_for(options.scheduler) as runner:
        progress("Reading", 0, 1)
        inputs = prepare(source, options, notes)
        model, data, figures = _fit_and_test(inputs, runner, progress, notes)

    progress("Saving", 0, 1)
    figures = _describe(inputs, model, data) | figures | {"notes": notes}
    provenance = _provenance(inputs, data, figures)
    if column := provenance.id_column:
        model = replace(model, origins=Origins.of(model.origins.rows, inputs.ids(column, model.origins.rows)))
    schema, sample = model.encoder.schema, data.rows.take(sample_of(np.arange(len(data)), PROFILE_ROWS))
    profile = Profile.of(schema, schema.read(sample).values)
    return publish(options.out, model, profile, provenance, figures, options.promote)


def _fit_and_test(
    inputs: Inputs, runner: Runner, progress: Progress, notes: list[str]
) -> tuple[Model, Dataset, dict[str, Any]]:
    """The model to save, the rows that it learnt from, and its figures."""
    training, test, options = inputs.training, inputs.test, inputs.training.options
    validation = CrossValidation(training, runner, runner.share(training), progress)
    rivals = challengers_of(validation, notes)
    choice = choose(validation, notes)
    contenders = [knn_contender(validation, choice), *rivals]
    if options.model == "best":
        winner = simplest_of_the_best(contenders, training.score)
    else:
        winner = next(each for each in contenders if each.algorithm == options.model)
    figures = summary.validation_figures(training, choice, winner)

    def fit(data: Dataset, splitter: Splitter) -> Model:
        progress("Fitting", 0, 1)
        model, figures["ivf"] = winner.fit(data, splitter), None
        if options.index == "ivf" and isinstance(model.predictor, Vote):
            search, figures["ivf"] = approximate(model.search.points, model.predictor, splitter, options.recall, notes)
            return replace(model, search=search or model.search)
        return model

    model, data = fit(training.data, training.splitter), training.data
    progress("Testing", 0, 1)
    trial = summary.HoldOut.of(model, training, test) if len(test) else None
    figures["test"] = summary.held_out_figures(trial, training, inputs.test_table, notes) if trial else {"rows": 0}
    figures["plots"], figures["comparison"] = plot_data(model, training, choice, trial), []
    if options.compare or options.model == "best":
        fitted = [
            (each, model if each is winner else each.fit(training.data, training.splitter)) for each in contenders
        ]
        figures["comparison"] = summary.comparison(training, fitted, test)
    if options.refit and trial:
        data, splitter = inputs.with_test_rows()
        check_new_classes(model.decision, model.classes, data.classes)
        model = fit(data, splitter)
        notes.append("The test rows were added after testing, so the scores describe the model without them.")
    return model, data, figures


def _describe(inputs: Inputs, model: Model, data: Dataset) -> dict[str, Any]:
    weights = dict(zip(model.features, model.encoder.weight.tolist(), strict=True))
    return {
        "task": "classify" if model.classes else "regress",
        "target": inputs.table.require(inputs.training.options.target),
        "rows": len(inputs.data),
        "rows_left_out": len(inputs.table) - len(inputs.data),
        "train_rows": len(data),
        "features": model.features,
        "classes": list(model.classes),
        "k": model.k,
        "search": model.search.name,
        "columns": [asdict(role) | {"weight": weights.get(role.column)} for role in inputs.roles],
        **summary.cost_figures(model, data),
    }


def _provenance(inputs: Inputs, data: Dataset, figures: dict[str, Any]) -> Provenance:
    table, training, options = inputs.table, inputs.training, inputs.training.options
    return Provenance(
        created=now(),
        target=figures["target"],
        id_column=options.id and table.require(options.id),
        source=table.name,
        source_sha256=table.sha256,
        next_row=max(len(table), int(data.numbers.max()) + 1),
        options=options.model_dump(mode="json", exclude={"out", "test", "scheduler"}, exclude_defaults=True),
        scores={
            "cv": figures["cv"],
            "test": figures["test"],
            "prior": prior_of(training.data),
            "positive": training.positive,
        },
        libraries=library_versions(),
    )
