"""The main job, all in memory: read, split, choose, fit, test, and sum up."""

from dataclasses import dataclass, replace
from importlib.metadata import version as installed
from pathlib import Path

import numpy as np

from nearvote.evaluation.measures import standard_error
from nearvote.model.features.drift import PROFILE_ROWS, Profile
from nearvote.model.model import Model
from nearvote.model.seen import Belonging, Seen, copies_belong_together, digests_of
from nearvote.model.threads import in_background, one_blas_thread
from nearvote.options import FitOptions
from nearvote.results import ColumnSummary, SavedScores, Scorecard, Summary, Validation
from nearvote.store.directory import now
from nearvote.store.erasures import Erasures
from nearvote.store.manifest import Provenance
from nearvote.tables import Source
from nearvote.training.comparison import compare, latency_us, rows_to_time, size_bytes
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.inputs import Inputs, prepare
from nearvote.training.data.splits import Splitter, sample_of
from nearvote.training.data.training_set import TrainingSet
from nearvote.training.diagnosis import score_notes, table_notes, unexplained_shares
from nearvote.training.fit.conformal import conformal_notes
from nearvote.training.fit.decision import check_new_classes
from nearvote.training.holdout import HoldOut
from nearvote.training.plot_data import Plots, plot_data
from nearvote.training.reliance import importances
from nearvote.training.runner import Progress, runner_for, silently
from nearvote.training.selection.candidate import Candidate, Fit
from nearvote.training.selection.cross_validation import CrossValidation, Curve
from nearvote.training.selection.knn import KnnCandidate
from nearvote.training.selection.models import validate_challengers, winner_of
from nearvote.training.selection.tuning import TunedKnn, best_k, tune_knn
from nearvote.training.trial import Trial

_NOT_RECORDED = {"out", "test", "scheduler", "promote", "config", "same_options"}
_STAND_IN_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Trained:
    """All that a version is made of."""

    model: Model
    profile: Profile
    summary: Summary
    plots: Plots
    provenance: Provenance
    trial: Trial | None = None
    """Only a model that has just been fitted has one."""
    erasures: Erasures | None = None
    """Those that fitting took into account."""
    table_path: Path | None = None


def fit_table(
    source: Source, options: FitOptions, progress: Progress = silently, erasures: Erasures | None = None
) -> Trained:
    with one_blas_thread():
        return _fit_table(source, options, progress, erasures)


def _fit_table(source: Source, options: FitOptions, progress: Progress, erasures: Erasures | None) -> Trained:
    with runner_for(options.scheduler) as runner:
        progress("Reading", 0, 1)
        inputs = prepare(source, options, erasures)
        training, test = inputs.training, inputs.test
        validation = CrossValidation(training, runner, runner.share(training), progress)
        candidates, notes = validate_challengers(validation)
        tuned = _tuned(validation) if options.compare or options.model in ("knn", "best") else None
        if tuned:
            candidates, notes = [KnnCandidate.of(validation, tuned), *candidates], [*notes, *tuned.notes]
    winner, curve = winner_of(candidates, training), tuned.curve if tuned else None
    unexplained = unexplained_shares(training)
    notes = [*inputs.notes, *table_notes(training, unexplained), *notes]
    notes += conformal_notes(options.coverage, len(training.held_out_targets))

    progress("Fitting", 0, 1)
    # Any other model uses all cores by itself, and changes process-wide settings while it is fitted.
    is_plain = winner.algorithm == "knn" and options.tune == "k"
    stand_in = in_background(_on_last_fold, winner, training) if is_plain and not len(test) else None
    data, fit = training.data, _fit(winner, training.data, training.splitter, inputs)

    progress("Testing", 0, 1)
    keys = None if inputs.test_table is inputs.table else inputs.keys[len(inputs.table) + test.numbers]
    if len(test):
        holdout = HoldOut.of(fit.model, training, test, keys)
    else:
        holdout = stand_in.result() if stand_in else _on_last_fold(winner, training)
    tested_on = inputs.test_table if len(test) else inputs.table
    card = holdout.scorecard(tested_on)
    notes += [*holdout.notes(tested_on), *score_notes(training, card)]
    importance = importances(holdout.model, holdout.test, unexplained)
    plots, comparison = plot_data(fit.model, training, curve, holdout if len(test) else None), []
    if options.compare or options.model == "best":
        models = [(fit if each is winner else _fit(each, data, training.splitter, inputs)).model for each in candidates]
        comparison = compare(inputs, zip(candidates, models, strict=True), keys)

    if options.refit and len(test):
        progress("Fitting", 0, 1)
        data, splitter = inputs.with_test_rows()
        check_new_classes(fit.model.decision, fit.model.classes, data.classes)
        fit = _fit(winner, data, splitter, inputs)
        notes.append("The test rows were added after testing, so the scores describe the model without them.")

    summary: Summary = {
        "task": "classify" if data.classes else "regress",
        "target": inputs.table.require(options.target),
        "rows": len(inputs.data),
        "rows_left_out": len(inputs.table) - len(inputs.data),
        "train_rows": len(data),
        "held_out_rows": max(0, len(inputs.data) - len(data)),
        "features": fit.model.features,
        "classes": list(data.classes),
        "k": fit.model.k or 0,
        "search": fit.model.search.name,
        "columns": _columns(inputs, fit.model, importance),
        "latency_us": latency_us(fit.model, rows_to_time(inputs)),
        "size_bytes": size_bytes(fit.model),
        "algorithm": winner.algorithm,
        "settings": winner.settings,
        "cv": _validation(inputs, curve, winner),
        "tuning": tuned.variants if tuned else [],
        "ivf": fit.ivf,
        "test": card if len(test) else {"rows": 0},
        "comparison": comparison,
        "notes": [*notes, *fit.notes],
    }
    path = Path(source).expanduser() if isinstance(source, str | Path) else None
    provenance, trial = _provenance(inputs, data, summary, card), Trial.of(holdout, tested_on, inputs)
    return Trained(fit.model, _profile(fit.model, data), summary, plots, provenance, trial, erasures, path)


def _tuned(validation: CrossValidation) -> TunedKnn:
    if validation.training.options.tune != "learned":
        return tune_knn(validation)
    from nearvote.training.selection.learned import tune_learned  # kernels that a plain model does without

    return tune_learned(validation)


def _fit(candidate: Candidate, data: Dataset, splitter: Splitter, inputs: Inputs) -> Fit:
    """With its identifiers, and with what it remembers of its rows."""
    fit = candidate.fit(data, splitter)
    model = fit.model
    points = model.search.points.whole if model.can_pass_over_rows else model.encoder.points_of(data.rows)
    copies = copies_belong_together(model.encoder, points)
    belonging = Belonging(copies=copies, identifiers=inputs.identifiers, binding=inputs.splitting.binding)
    digests = digests_of(model.encoder, data.rows, data.numbers)
    seen = Seen.of(belonging, points, inputs.keys[data.numbers], data.numbers, digests, model.projection.is_learned)
    origins = inputs.origins(model.origins.rows, with_shown=model.k is not None)
    return fit._replace(model=replace(model, origins=origins, seen=seen))


def _on_last_fold(candidate: Candidate, training: TrainingSet) -> HoldOut:
    """Without test rows, one fold stands in for them where the model's answers must be looked at."""
    train, test = training.folds[-1]
    model = candidate.fit(training.data.take(train), training.splitter.take(train)).model
    return HoldOut.of(model, training, training.data.take(sample_of(test, _STAND_IN_ROWS)))


def library_versions() -> dict[str, str]:
    return {name: installed(name) for name in ("nearvote", "faiss-cpu", "numpy", "numba", "polars", "scikit-learn")}


def _columns(inputs: Inputs, model: Model, importance: dict[str, float]) -> list[ColumnSummary]:
    weights = dict(zip(model.features, model.encoder.weight.tolist(), strict=True))
    return [
        ColumnSummary(
            column=role.column,
            role=role.role,
            reason=role.reason,
            option=role.option,
            weight=weights.get(role.column),
            importance=importance.get(role.column),
        )
        for role in inputs.roles
    ]


def _validation(inputs: Inputs, curve: Curve | None, winner: Candidate) -> Validation:
    training = inputs.training
    return {
        "name": training.score.name,
        "lower_is_better": training.score.lower_is_better,
        "folds": len(training.folds),
        "forward_in": inputs.splitting.time,
        "k": list(curve.ks) if curve else [],
        "score": curve.scores.mean(axis=0).tolist() if curve else [],
        "standard_error": standard_error(curve.scores).tolist() if curve else [],
        "best_k": best_k(curve, training.score) if curve else 0,
        "best": float(winner.fold_scores.mean()),
    }


def _profile(model: Model, data: Dataset) -> Profile:
    encoder, sample = model.encoder, data.rows.take(sample_of(np.arange(len(data)), PROFILE_ROWS))
    encoder = replace(encoder, lexicon=encoder.lexicon and encoder.lexicon.recurring())
    return Profile.of(encoder.schema, encoder.drift_values_of(sample))


def _provenance(inputs: Inputs, data: Dataset, summary: Summary, card: Scorecard) -> Provenance:
    table, training, options = inputs.table, inputs.training, inputs.training.options
    scores = SavedScores(
        cv=summary["cv"], test=summary["test"], prior=training.data.prior(), positive=training.positive
    )
    if not summary["test"]["rows"]:
        scores["fold_test"] = card
    return Provenance(
        created=now(),
        target=summary["target"],
        target_feature=inputs.target.feature,  # type: ignore[arg-type]
        id_column=options.id and table.require(options.id),
        source=table.name,
        source_sha256=table.sha256,
        next_row=max(len(table), int(data.numbers.max()) + 1),
        options=options.model_dump(mode="json", exclude=_NOT_RECORDED, exclude_defaults=True),
        scores=scores,
        libraries=library_versions(),
    )
