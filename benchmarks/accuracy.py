"""`--tune learned` beside LightGBM on the same splits, and the coverage of intervals and label sets."""

import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

import nearvote
from measure import heading, row
from nearvote.options import FitOptions
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.inputs import Inputs, prepare
from tables import PUBLIC, all_flights, keel

SEEDS = (0, 1, 2)
LIGHTGBM = {"learning_rate": 0.05, "feature_fraction": 0.7, "bagging_fraction": 0.8, "bagging_freq": 1, "verbose": -1}


class Problem(NamedTuple):
    table: str | Callable[[], pl.DataFrame]
    """A file among the public tables, or what makes the table."""
    options: dict[str, Any]

    def source(self) -> Any:
        assert PUBLIC
        return PUBLIC / self.table if isinstance(self.table, str) else self.table()


def cancellations() -> pl.DataFrame:
    """Of 60,000 flights, the 2.5% that did not depart, from what the timetable says."""
    known = ["month", "day", "sched_dep_time", "sched_arr_time", "carrier", "origin", "dest", "distance"]
    return all_flights().sample(60_000, seed=0).select(*known, y=pl.col("dep_time").is_null())


TWELVE = {
    "abalone": Problem("abalone.csv", {"target": "sex"}),
    "letter": Problem("letter-recognition.data", {"target": "c1", "task": "classify"}),
    "magic": Problem("magic04.csv.gz", {"target": "class"}),
    "spambase": Problem("spambase.data", {"target": "c58"}),
    "optdigits": Problem("optdigits.tra", {"target": "c65"}),
    "Telco": Problem("Telco-Customer-Churn.csv", {"target": "Churn"}),
    "adult": Problem("adult.data.gz", {"target": "c15"}),
    "bank": Problem("bank.csv", {"target": "y"}),
    "titanic": Problem("titanic.csv", {"target": "Survived", "ignore": ["PassengerId", "Name", "Ticket", "Cabin"]}),
    "red wine": Problem("winequality-red.csv", {"target": "quality", "task": "regress"}),
    "housing": Problem("housing.csv.gz", {"target": "median_house_value"}),
    "diamonds": Problem("diamonds.csv.gz", {"target": "price"}),
}
FIVE_MORE = {
    "pendigits": Problem("pendigits.tra", {"target": "c17"}),
    "auto-mpg": Problem("auto-mpg.data", {"target": "c1"}),
    "phoneme": Problem(lambda: keel("phoneme"), {"target": "y"}),
    "satimage": Problem(lambda: keel("satimage"), {"target": "y"}),
    "cancellations": Problem(cancellations, {"target": "y"}),
}
"""The method was settled without these. Leave them out when you change it, until you are done."""


class Outcome(NamedTuple):
    loss: float
    log_loss: float
    coverage: float = np.nan
    width: float = np.nan
    """Of an interval as a share of a constant one's, or the labels in a set."""
    seconds: float = np.nan
    is_learned: bool = False


def losses(targets: np.ndarray, answers: np.ndarray) -> tuple[float, float]:
    """RMSE, 1 - ROC AUC for two classes, or the error rate for more; and the log loss."""
    if answers.ndim == 1:
        return float(np.sqrt(np.mean((targets - answers) ** 2))), np.nan
    log_loss = -np.log(np.maximum(answers[np.arange(len(targets)), targets], 1e-15)).mean()
    if answers.shape[1] == 2:
        return 1 - roc_auc_score(targets, answers[:, 1]), log_loss
    return np.mean(answers.argmax(axis=1) != targets), log_loss


def stopped_lightgbm(inputs: Inputs, seed: int) -> Outcome:
    """It gets gaps and categories as they are. Rounds come from early stopping on 15%, and then it is refitted."""
    train, count = inputs.training.data, len(inputs.training.data.classes)
    task = {"objective": "binary" if count == 2 else "multiclass" if count else "regression"}
    parameters = LIGHTGBM | task | {"num_class": count if count > 2 else 1, "seed": seed}
    values = inputs.data.rows.values.copy()
    categories = np.flatnonzero(train.schema.has_levels).tolist()
    values[:, categories] -= np.nanmin(values[:, categories], axis=0)

    def cells(data: Dataset) -> np.ndarray:
        return values[np.searchsorted(inputs.data.numbers, data.numbers)]

    def dataset(data: Dataset) -> lightgbm.Dataset:
        return lightgbm.Dataset(cells(data), data.targets, categorical_feature=categories)

    inner, held_out = (dataset(train.take(rows)) for rows in inputs.training.splitter.hold_out(0.15))
    stopping = [lightgbm.early_stopping(50, verbose=False)]
    rounds = lightgbm.train(parameters, inner, 5000, valid_sets=[held_out], callbacks=stopping).best_iteration
    answers = lightgbm.train(parameters, dataset(train), rounds).predict(cells(inputs.test))
    return Outcome(*losses(inputs.test.targets, np.c_[1 - answers, answers] if count == 2 else answers))


def ours(source: Any, inputs: Inputs, **options: Any) -> Outcome:
    started = time.perf_counter()
    fitted = nearvote.fit(source, **options)
    seconds, card, targets = time.perf_counter() - started, fitted.summary["test"], inputs.test.targets
    answer = fitted.model.predict_rows(inputs.test.rows, flag_missing=True, clip=True)
    if answer.classes:
        width = card["set_size"]
    else:  # The constant interval is calibrated on the test rows themselves, which favours it.
        width = card["interval_width"] / (2 * np.quantile(np.abs(targets - answer.values), card["coverage_asked"]))
    loss, log_loss = losses(targets, answer.probabilities if answer.classes else answer.values)
    return Outcome(loss, log_loss, card["coverage"], width, seconds, "space" in fitted.summary["settings"])


def compare(problem: Problem, seeds: Sequence[int]) -> list[Outcome]:
    """The means over the splits for LightGBM, the default model and the learned one."""
    source, splits = problem.source(), []
    for seed in seeds:
        options = problem.options | {"test_fraction": 0.25, "seed": seed}
        inputs = prepare(source, FitOptions(**options))
        models = (ours(source, inputs, tune=tune, **options) for tune in ("k", "learned"))
        splits.append([stopped_lightgbm(inputs, seed), *models])
    return [Outcome(*means) for means in np.mean(splits, axis=0).tolist()]


def report(title: str, problems: dict[str, Problem], seeds: Sequence[int] = SEEDS) -> None:
    ratios, outcomes = [], {}
    columns = ("LightGBM's loss", "default", "learned", "LightGBM's log loss", "default", "learned", "seconds")
    heading(f"{title}: as a share of LightGBM's, over {len(seeds)} splits", "Table", *columns, "space kept")
    for name, problem in problems.items():
        theirs, plain, learned = outcomes[name] = compare(problem, seeds)
        loss_ratios = [each.loss / theirs.loss for each in (plain, learned)]
        log_loss_ratios = [each.log_loss / theirs.log_loss for each in (plain, learned)]
        ratios.append(loss_ratios + log_loss_ratios)
        loss_cells = [theirs.loss, *(f"{ratio:.2f}" for ratio in loss_ratios)]
        log_loss_cells = ["", "", ""]
        if theirs.log_loss > 0:  # A quantity has none.
            log_loss_cells = [theirs.log_loss, *(f"{ratio:.2f}" for ratio in log_loss_ratios)]
        row(name, *loss_cells, *log_loss_cells, learned.seconds, f"{learned.is_learned:.0%}")
    means = [f"{mean:.3f}" for mean in np.exp(np.nanmean(np.log(ratios), axis=0))]
    row("geometric mean", "", *means[:2], "", *means[2:], "", "")

    heading(f"{title}: coverage where 90% is asked, and size", "Table", "default", "size", "learned", "size")
    for name, (_, *models) in outcomes.items():
        row(name, *(text for each in models for text in (f"{each.coverage:.1%}", f"{each.width:.2f}")))


def beside_lightgbm() -> None:
    report("Twelve tables", TWELVE)


def five_more() -> None:
    report("Five more tables", FIVE_MORE)


if __name__ == "__main__":
    named = {name: problem for name, problem in TWELVE.items() if name in sys.argv or len(sys.argv) == 1}
    report("A trial on other splits than the published ones", named, seeds=(10,))
