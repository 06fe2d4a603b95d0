"""The main job, all in memory: read, split, choose, fit, test, and sum up."""

from dataclasses import dataclass, replace
from importlib.metadata import version as installed

import numpy as np

from nearvote.evaluation.measures import standard_error
from nearvote.model.features.drift import PROFILE_ROWS, Profile
from nearvote.model.model import Model
from nearvote.model.origins import Origins
from nearvote.options import FitOptions
from nearvote.results import ColumnSummary, SavedScores, Scorecard, Summary, Validation
from nearvote.store.directory import now
from nearvote.store.manifest import Provenance
from nearvote.tables import Source
from nearvote.training.comparison import compare, latency_us, size_bytes
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.inputs import Inputs, prepare
from nearvote.training.data.splits import sample_of
from nearvote.training.data.training_set import TrainingSet
from nearvote.training.fit.decision import check_new_classes
from nearvote.training.holdout import HoldOut
from nearvote.training.plot_data import Plots, plot_data
from nearvote.training.runner import Progress, runner_for, silently
from nearvote.training.selection.candidate import Candidate
from nearvote.training.selection.cross_validation import CrossValidation, Curve
from nearvote.training.selection.knn import KnnCandidate
from nearvote.training.selection.models import validate_challengers, winner_of
from nearvote.training.selection.tuning import best_k, tune_knn


@dataclass(frozen=True, eq=False)
class Trained:
    """All that a version is made of."""

    model: Model
    profile: Profile
    summary: Summary
    plots: Plots
    provenance: Provenance


def fit_table(source: Source, options: FitOptions, progress: Progress = silently) -> Trained:
    with runner_for(options.scheduler) as runner:
        progress("Reading", 0, 1)
        inputs = prepare(source, options)
        training, test = inputs.training, inputs.test
        validation = CrossValidation(training, runner, runner.share(training), progress)
        challengers, challenger_notes = validate_challengers(validation)
        tuned = tune_knn(validation)
        candidates: list[Candidate] = [KnnCandidate.of(validation, tuned), *challengers]
    winner = winner_of(candidates, training)
    notes = [*inputs.notes, *challenger_notes, *tuned.notes]

    progress("Fitting", 0, 1)
    data, fit = training.data, winner.fit(training.data, training.splitter)

    progress("Testing", 0, 1)
    holdout = HoldOut.of(fit.model, training, test) if len(test) else None
    scorecard: Scorecard = holdout.scorecard(inputs.test_table) if holdout else {"rows": 0}
    notes += holdout.notes(inputs.test_table) if holdout else []
    plots, comparison = plot_data(fit.model, training, tuned.curve, holdout), []
    if options.compare or options.model == "best":
        models = [fit.model if each is winner else each.fit(data, training.splitter).model for each in candidates]
        comparison = compare(training, zip(candidates, models, strict=True), test)

    if options.refit and holdout:
        progress("Fitting", 0, 1)
        data, splitter = inputs.with_test_rows()
        check_new_classes(fit.model.decision, fit.model.classes, data.classes)
        fit = winner.fit(data, splitter)
        notes.append("The test rows were added after testing, so the scores describe the model without them.")

    summary: Summary = {
        "task": "classify" if data.classes else "regress",
        "target": inputs.table.require(options.target),
        "rows": len(inputs.data),
        "rows_left_out": len(inputs.table) - len(inputs.data),
        "train_rows": len(data),
        "features": fit.model.features,
        "classes": list(data.classes),
        "k": fit.model.k or 0,
        "search": fit.model.search.name,
        "columns": _columns(inputs, fit.model),
        "latency_us": latency_us(fit.model, data),
        "size_bytes": size_bytes(fit.model),
        "algorithm": winner.algorithm,
        "settings": winner.settings,
        "cv": _validation(training, tuned.curve, winner),
        "tuning": tuned.variants,
        "ivf": fit.ivf,
        "test": scorecard,
        "comparison": comparison,
        "notes": [*notes, *fit.notes],
    }
    model = _with_ids(fit.model, inputs)
    return Trained(model, _profile(model, data), summary, plots, _provenance(inputs, data, summary))


def library_versions() -> dict[str, str]:
    return {name: installed(name) for name in ("nearvote", "faiss-cpu", "numpy", "numba", "polars", "scikit-learn")}


def _columns(inputs: Inputs, model: Model) -> list[ColumnSummary]:
    weights = dict(zip(model.features, model.encoder.weight.tolist(), strict=True))
    return [
        ColumnSummary(
            column=role.column, role=role.role, reason=role.reason, option=role.option, weight=weights.get(role.column)
        )
        for role in inputs.roles
    ]


def _validation(training: TrainingSet, curve: Curve, winner: Candidate) -> Validation:
    return {
        "name": training.score.name,
        "lower_is_better": training.score.lower_is_better,
        "folds": len(training.folds),
        "k": list(curve.ks),
        "score": curve.scores.mean(axis=0).tolist(),
        "standard_error": standard_error(curve.scores).tolist(),
        "best_k": best_k(curve, training.score),
        "best": float(winner.fold_scores.mean()),
    }


def _with_ids(model: Model, inputs: Inputs) -> Model:
    column, rows = inputs.training.options.id, model.origins.rows
    return replace(model, origins=Origins.of(rows, inputs.ids(inputs.table.require(column), rows))) if column else model


def _profile(model: Model, data: Dataset) -> Profile:
    schema, sample = model.encoder.schema, data.rows.take(sample_of(np.arange(len(data)), PROFILE_ROWS))
    return Profile.of(schema, schema.read(sample).values)


def _provenance(inputs: Inputs, data: Dataset, summary: Summary) -> Provenance:
    table, training, options = inputs.table, inputs.training, inputs.training.options
    scores = SavedScores(
        cv=summary["cv"], test=summary["test"], prior=training.data.prior(), positive=training.positive
    )
    return Provenance(
        created=now(),
        target=summary["target"],
        target_feature=inputs.target.feature,  # type: ignore[arg-type]
        id_column=options.id and table.require(options.id),
        source=table.name,
        source_sha256=table.sha256,
        next_row=max(len(table), int(data.numbers.max()) + 1),
        options=options.model_dump(mode="json", exclude={"out", "test", "scheduler"}, exclude_defaults=True),
        scores=scores,
        libraries=library_versions(),
    )
