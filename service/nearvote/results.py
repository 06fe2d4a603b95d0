"""What the commands give back. Each result is a plain dict, which `--json` prints and a type checker can follow.

The scores that several of them hold are declared in `evaluation/scores.py`.
"""

from typing import NotRequired, Required, final

from pydantic import JsonValue
from typing_extensions import TypedDict

from nearvote.evaluation.scores import Scores, Task

Settings = dict[str, str | int | float]
"""What was chosen for a model, such as `{"k": 7, "metric": "euclidean"}`. Each kind of model has its own keys."""


class Confusion(TypedDict):
    labels: list[str]
    counts: list[list[int]]
    """Actual x predicted. Only right answers lie on the diagonal, also where rare classes are pooled."""


class CalibrationBin(TypedDict):
    stated: float
    observed: float
    rows: int


class Subgroup(Scores):
    group: str
    rows: int
    interval: NotRequired[list[float]]
    """The 95% interval of its accuracy."""
    recall: NotRequired[float]
    """The share of its positive rows that were found."""
    positives: NotRequired[int]


class Cut(TypedDict):
    """What comes of acting on the rows that are likeliest to be positive."""

    threshold: float
    """The least probability among them."""
    share: float
    rows: int
    precision: float | None
    recall: float
    cost: float
    """Per row of the test, by `--costs`. Without those, each mistake costs 1."""


class Costs(TypedDict):
    labels: list[str]
    matrix: list[list[float]]
    """Actual x predicted."""
    baseline: float
    """The cost per row of the one answer that is cheapest to give always."""


class Scorecard(Scores, total=False):
    """How a model did on labelled rows. If there were none, it holds only `rows`."""

    rows: Required[int]
    baseline: Scores
    """The scores of always answering with the commonest class, or with the mean."""
    intervals: dict[str, list[float]]
    """The 95% interval of each score that has one."""
    recall: dict[str, float]
    """For each class, the share of its rows that were answered right."""
    class_rows: dict[str, int]
    confusion: Confusion
    thresholds: list[Cut]
    """For two classes: at each of some probabilities."""
    top_shares: list[Cut]
    """Likewise, for the top 1% of the rows, the top 2% and so on."""
    costs: Costs
    rows_in_model: int
    """How many of the rows belong with one that the model learnt from, and were scored without it or not at all."""
    calibration: list[CalibrationBin]
    positive: str
    """Of two classes, the one that precision and recall are about."""
    subgroups: dict[str, list[Subgroup]]
    """By column."""


class Validation(TypedDict):
    """The cross-validation of k. The three lists have an entry for each k, and are empty if no k-NN was tried."""

    name: str
    """The score that was optimised."""
    lower_is_better: bool
    folds: int
    forward_in: NotRequired[str | None]
    """The column by which the test rows and the folds lie after their training rows, if they do."""
    k: list[int]
    score: list[float]
    standard_error: list[float]
    best_k: int
    best: float
    """The saved model's score, which is not on the curve if it is a challenger."""


class KnnSettings(TypedDict):
    k: int
    metric: str
    weights: str
    feature_weight_power: float
    scale: NotRequired[str]
    """Only if tuning chose it."""
    space: NotRequired[str]
    """It is "learned" or absent. Only a learned space has the next two."""
    tree_share: NotRequired[float]
    """The share of the space's variance that comes from boosted trees."""
    sharpness: NotRequired[float]
    """A soft vote counts exp(-sharpness x distance)."""


class Variant(KnnSettings):
    """A k-NN that tuning tried, at its best k."""

    score: float


class ComparedModel(TypedDict):
    """A line of `--compare`. The baseline has only the first four keys."""

    model: str
    cv: float
    standard_error: float
    test: float | None
    latency_us: NotRequired[float]
    size_bytes: NotRequired[int]
    settings: NotRequired[Settings]
    calibration_error: NotRequired[float | None]


class IvfPoint(TypedDict):
    nprobe: int
    recall: float
    agreement: float
    """The share of answers that equal the exact ones."""
    speedup: float
    """Over the flat search."""
    speedup_over_exact: float


class IvfTradeOff(IvfPoint):
    """The chosen number of lists to probe, and the others that were measured."""

    nlist: int
    curve: list[IvfPoint]


class ColumnSummary(TypedDict):
    column: str
    role: str
    reason: str
    """Why it has that role, unless that is plain."""
    option: str
    """What would change the role."""
    weight: float | None
    """Its factor in the distance: 0 for a constant, and None if it is no feature."""
    importance: NotRequired[float | None]
    """How much the model's squared error grows if the column is shuffled, as a share of the baseline's error."""


class Summary(TypedDict):
    """What fitting found. It is `nearvote.fit(...).summary`."""

    task: Task
    target: str
    rows: int
    """The rows of the table that have a target."""
    rows_left_out: int
    train_rows: int
    """The rows that the model learnt from."""
    held_out_rows: NotRequired[int]
    """The rows of the table that are not in the model because they tested it."""
    features: list[str]
    classes: list[str]
    k: int
    """It is 0 for a challenger."""
    search: str
    columns: list[ColumnSummary]
    latency_us: float
    """The median time to answer one row in process."""
    size_bytes: int
    algorithm: str
    settings: Settings
    cv: Validation
    tuning: list[Variant]
    ivf: IvfTradeOff | None
    test: Scorecard
    comparison: list[ComparedModel]
    notes: list[str]


class Origin(TypedDict):
    """Where a version came from."""

    created: str
    id_column: str | None
    source: str
    source_sha256: str
    parent: str | None
    """The version that it is an update of."""
    options: dict[str, JsonValue]
    """The options that differed from their defaults."""
    libraries: dict[str, str]


class Report(Summary):
    """What a version's report.json holds, besides the data of the plots."""

    version: str
    provenance: Origin


class Side(TypedDict):
    version: str
    rows: int
    classes: list[str]
    score: float | None
    """On the rows that both were compared on."""
    own_test: Scorecard
    """What it scored when it was trained."""


class Retraining(TypedDict):
    """A new version beside the one that was current."""

    score: str
    rows: int
    """How many rows both were scored on. Neither had learnt from them."""
    current: Side
    new: Side
    objections: list[str]
    """Why the new one should not become current. It did only if there is none, or if it was forced."""


class TrainResult(Report):
    promoted: bool
    retraining: Retraining | None
    """None unless the directory already served this target."""
    report: str
    """The path of report.html."""


class RowChanges(TypedDict):
    added: int
    replaced: NotRequired[int]
    """The rows that gave way to added ones with the same identifier."""
    removed: int
    scores_inherited_from: str
    """The version that the scores were measured on."""


class UpdateSummary(Summary, RowChanges):
    """The trained version's summary, with the rows, classes and search as they now are."""


class UpdateResult(TrainResult, RowChanges):
    """What `nearvote update` gives. If nothing changed, it describes the current version."""

    changed: bool


class EvaluateResult(Scorecard):
    version: str
    task: Task
    drift: dict[str, float]
    """Each feature's population stability index."""
    training: Scorecard
    """The scores on the test rows of training."""
    scores_inherited_from: str | None
    notes: list[str]
    failures: list[str]
    """A sentence for each threshold that was passed."""


@final
class VersionInfo(Origin):
    """What `nearvote inspect` prints."""

    version: str
    current: bool
    format: int
    task: Task
    target: str
    algorithm: str
    classes: list[str]
    rows: int
    k: int
    metric: str
    weights: str
    search: str
    features: list[str]
    kinds: dict[str, str]
    optional: list[str]
    cv: Validation
    test: Scorecard
    scores_inherited_from: str | None
    report: str


@final
class DamagedVersion(TypedDict):
    version: str
    current: bool
    damage: str


class Promotion(TypedDict):
    version: str
    time: str
    user: str


class VersionsResult(TypedDict):
    current: str | None
    versions: list[VersionInfo | DamagedVersion]
    """Oldest first."""
    promotions: list[Promotion]


class PromoteResult(TypedDict):
    version: str
    """The full name of the version that is now current."""
    notes: list[str]


class PruneResult(TypedDict):
    deleted: list[str]


class SavedScores(TypedDict):
    """What a manifest keeps of training, so that later rows can be scored in the same way."""

    cv: Validation
    test: Scorecard
    fold_test: NotRequired[Scorecard]
    """Where no rows were held out, the scores on one fold."""
    prior: list[float]
    """The share of each class, or the mean."""
    positive: int


def refusal_of(result: TrainResult, promote: bool | None) -> str:
    """Why the comparison with the current version kept this one from being promoted. It is empty if it did not."""
    if promote is not None or result["promoted"] or not result["retraining"]:
        return ""
    return f"{result['version']} was saved but not promoted. {' '.join(result['retraining']['objections'])}"


def ranked_importances(summary: Summary) -> dict[str, float]:
    """By column, for those that were measured, with the most important first."""
    measured = [(each["column"], value) for each in summary["columns"] if (value := each.get("importance")) is not None]
    return dict(sorted(measured, key=lambda pair: pair[1], reverse=True))
