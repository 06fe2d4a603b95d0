"""The options of every command that reads a table. The command line and the Python calls both get them from here."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    FilePath,
    PlainValidator,
    field_validator,
    model_validator,
)

from nearvote.evaluation.scores import SCORES, Task
from nearvote.fields import option
from nearvote.model.features.feature import Metric, Scale
from nearvote_client.details import MOST_NEIGHBORS


def listed(value: Any) -> tuple[str, ...]:
    """One name or many, which from Python may also be numbers, or a column of a frame."""
    many = isinstance(value, Iterable) and not isinstance(value, str)
    return tuple(map(str, value)) if many else (str(value),)


def named_number(entry: str) -> tuple[str, float]:
    """The two sides of `NAME=NUMBER`. A name may itself hold `=`. What is no number gives NaN."""
    name, _, number = entry.rpartition("=")
    try:
        return name, float(number)
    except ValueError:
        return name, math.nan


Names = Annotated[Sequence[str], BeforeValidator(listed)]
NamedNumbers = Annotated[
    Sequence[str] | Mapping[str, float],
    BeforeValidator(
        lambda value: listed(starmap("{}={}".format, value.items()) if isinstance(value, Mapping) else value)
    ),
]
Label = Annotated[
    str | bool | int, BeforeValidator(lambda label: str(label).lower() if isinstance(label, bool) else str(label))
]
"""A class, which from Python may be given in the target's own type."""
Ids = Annotated[str | int | Path | Iterable[str | int], PlainValidator(listed)]
AnyPath = Annotated[str | Path, AfterValidator(lambda path: Path(path).expanduser())]

Algorithm = Literal["naive-bayes", "linear", "linear-svm", "knn", "svm", "boosted-trees", "mlp"]
"""From the simplest to the most complex. Each but `knn` has a module in `training/challengers/`."""

_FOR_KNN = ("k", "k_max", "metric", "weights", "feature_weight", "tune", "index", "recall", "show")

if TYPE_CHECKING:
    ScoreName = str
else:
    ScoreName = Annotated[Literal[tuple(SCORES)], BeforeValidator(lambda name: str(name).replace("_", "-"))]


class ReadOptions(BaseModel):
    """Settles what a file leaves in doubt. Unset means: work it out from the file."""

    # Building is deferred, since a command uses just one of these classes.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    header: Annotated[bool | None, option("Reading the file", "Whether the first row names the columns.")] = None
    separator: Annotated[str | None, option("Reading the file", "One character, or 'tab' or 'space'.")] = None
    decimal: Annotated[Literal[".", ","] | None, option("Reading the file", "The decimal mark.")] = None
    date_order: Annotated[Literal["dmy", "mdy"] | None, option("Reading the file", "How to read 03/04/2020.")] = None
    encoding: Annotated[str | None, option("Reading the file", "Needed unless UTF-8, UTF-16 or Windows-1252.")] = None
    sheet: Annotated[str | None, option("Reading the file", "The sheet of a workbook.")] = None
    missing: Annotated[
        Names, option("Reading the file", "A cell that marks a gap, such as -999, or COLUMN=CELL. Repeatable.")
    ] = ()

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str | None) -> str | None:
        try:
            "".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError("expected a known encoding, such as cp1251") from None
        return encoding


class ClusterOptions(ReadOptions):
    scheduler: Annotated[str | None, option("Cluster", "Run on the Dask cluster at this address.")] = None


class ModelOptions(ClusterOptions):
    """The options of fitting that the scikit-learn estimators share."""

    id: Annotated[str | None, option("Columns", "Identifies a row: carried through, never a feature.", "COL")] = None
    ignore: Annotated[Names, option("Columns", "Leave this column out. Repeatable.", "COL")] = ()
    categorical: Annotated[Names, option("Columns", "Use this column as a category. Repeatable.", "COL")] = ()
    numeric: Annotated[Names, option("Columns", "Use this column as a number. Repeatable.", "COL")] = ()
    text: Annotated[Names, option("Columns", "Use the words of this column. Repeatable.", "COL")] = ()
    embed: Annotated[Names, option("Columns", "Use the meaning of this column's text. Repeatable.", "COL")] = ()
    embedder: Annotated[
        Annotated[str, BeforeValidator(str)] | None,
        option("Columns", "For --embed: a Hugging Face model, or a folder. By default Xenova/all-MiniLM-L6-v2."),
    ] = None
    show: Annotated[Names, option("Columns", "Return this column's cells with each neighbour. Repeatable.", "COL")] = ()
    within: Annotated[
        str | None,
        option("Columns", "Take neighbours only from rows with the same value here, such as a tenant.", "COL"),
    ] = None
    optional: Annotated[
        Names, option("Columns", "Accept missing values here although training had none. Repeatable.", "COL")
    ] = ()
    case: Annotated[
        Literal["ignore", "keep"] | None,
        option("Columns", "Whether Yes and yes are the same value. By default they are."),
    ] = None
    max_levels: Annotated[
        int, option("Columns", "The values (levels) kept per category; rarer ones are pooled.", ge=1, le=1000)
    ] = 32
    max_words: Annotated[
        int | None,
        option("Columns", "Use only a text column's commonest words. By default all count.", ge=1, le=20_000),
    ] = None

    k: Annotated[int | None, option("Neighbours", "Use this k instead of searching.", ge=1)] = None
    k_max: Annotated[
        int | None, option("Neighbours", "The largest k to try. By default 60, widened if need be.", ge=1)
    ] = None
    scale: Annotated[
        Scale | None, option("Neighbours", "How numbers are scaled. By default standard; robust resists wild values.")
    ] = None
    feature_weight: Annotated[
        NamedNumbers, option("Neighbours", "COLUMN=WEIGHT: multiply that column's part in the distance. Repeatable.")
    ] = ()
    metric: Annotated[
        Metric | None, option("Neighbours", "By default euclidean, or cosine for only texts or vectors.")
    ] = None
    weights: Annotated[
        Literal["uniform", "distance"] | None, option("Neighbours", "How votes count. By default uniform.")
    ] = None
    class_weight: Annotated[Literal["balanced"] | None, option("Neighbours", "Make every class count the same.")] = None
    index: Annotated[Literal["flat", "ivf"], option("Neighbours", "flat is exact; ivf is approximate.")] = "flat"
    recall: Annotated[
        float,
        option("Neighbours", "The share of true neighbours that ivf must find.", gt=0, le=1),
    ] = 0.99

    folds: Annotated[int, option("Validation", "Folds of cross-validation.", ge=2, le=100)] = 5
    seed: Annotated[int, option("Validation", "The same seed gives the same model.", ge=0, lt=2**32)] = 0
    test_fraction: Annotated[float, option("Validation", "The share of rows held out. 0 keeps all.", ge=0, lt=1)] = 0.2
    refit: Annotated[bool, option("Validation", "After testing, add the test rows to the model.")] = False
    time: Annotated[str | None, option("Validation", "Validate forward in time by this column.", "COL")] = None
    split: Annotated[
        Literal["auto", "random"], option("Validation", "auto validates a table in date order forward in time.")
    ] = "auto"
    group: Annotated[
        str | None, option("Validation", "Keep rows that share this column on one side of every split.", "COL")
    ] = None
    subgroup: Annotated[
        Names, option("Validation", "Report scores for each value of this column. Repeatable.", "COL")
    ] = ()

    tune: Annotated[
        Literal["k", "full", "learned"],
        option("Start here", "learned is the most accurate. k tunes k alone; full also distances, scales and weights."),
    ] = "k"
    positive: Annotated[
        Label | None, option("Model choice", "Of two classes, the one to find. By default the rarer.")
    ] = None
    model: Annotated[Literal[Algorithm, "best"], option("Model choice", "The kind of model to save.")] = "knn"
    compare: Annotated[
        bool,
        option("Start here", "Rank k-NN beside boosted trees, linear models and others."),
    ] = False

    calibrate: Annotated[bool, option("Decisions", "Turn scores into calibrated probabilities.")] = False
    costs: Annotated[Names, option("Decisions", "ACTUAL:PREDICTED=COST; other mistakes cost 1. Repeatable.")] = ()
    coverage: Annotated[
        float, option("Decisions", "The share of rows whose interval or label set holds the truth.", gt=0, lt=1)
    ] = 0.9
    min_confidence: Annotated[
        float, option("Decisions", "Flag answers less probable than this for review.", ge=0, le=1)
    ] = 0
    max_novelty: Annotated[
        float,
        option("Decisions", "Flag rows more novel than this percentile.", ge=0, le=100),
    ] = 99.5

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.k and self.k_max:
            raise ValueError("give either --k or --k-max, not both")
        if self.tune == "learned" and self.metric:
            raise ValueError("give either --metric or --tune learned, which learns its own distance")
        if self.embedder and not self.embed:
            raise ValueError("--embedder needs --embed COLUMN")
        if self.within and (self.compare or self.model != "knn"):
            raise ValueError("--within is for k-NN alone, since any other model learns from all groups at once")
        if self.time and self.split == "random":
            raise ValueError("give either --time or --split random, not both")
        for name in () if self.model in ("knn", "best") else ("index", "show") if self.compare else _FOR_KNN:
            if getattr(self, name) != ModelOptions.model_fields[name].default:
                raise ValueError(f"--{name.replace('_', '-')} is for k-NN, not for --model {self.model}")
        return self


class FitOptions(ModelOptions):
    target: Annotated[
        str, option("Start here", "The column to predict. Without a header, columns are c1, c2, ...", "COL")
    ]
    task: Annotated[Task | None, option("Columns", "By default, inferred from the target.")] = None
    sample_weight: Annotated[
        str | None,
        option("Columns", "The column that says how much each row counts.", "COL"),
    ] = None
    test: Annotated[Any, option("Validation", "Test on this table instead of a hold-out.")] = None
    score: Annotated[
        ScoreName | None,
        option(
            "Model choice",
            "What every search optimises. By default accuracy or rmse; --class-weight and --tune may change that.",
        ),
    ] = None

    @model_validator(mode="after")
    def _one_test(self) -> Self:
        if self.test is not None and self.test_fraction and "test_fraction" in self.model_fields_set:
            raise ValueError("give either --test or --test-fraction, not both")
        return self


class EstimatorOptions(ModelOptions):
    """In scikit-learn `score` is a method, and whoever calls the estimator holds out the test rows."""

    scoring: Annotated[
        ScoreName | None, option("Model choice", "What every search optimises. By default accuracy or rmse.")
    ] = None
    test_fraction: Annotated[float, option("Validation", "The share of rows held out. 0 keeps all.", ge=0, lt=1)] = 0


class TrainOptions(FitOptions):
    out: Annotated[AnyPath, option("Start here", "The model directory. Training again adds a version.")]
    promote: Annotated[
        bool | None,
        option(
            "Versions",
            "Make this version current. By default, only if callers keep working and it is not clearly worse.",
        ),
    ] = None
    config: Annotated[AnyPath | None, option("Versions", "A TOML file of options. Those given here win.")] = None
    same_options: Annotated[
        bool, option("Versions", "Repeat the options of the current version, unless given anew.")
    ] = False


class PredictOptions(ClusterOptions):
    model: Annotated[Path | None, option("Start here", "Answer in this process, from this model directory.")] = None
    server: Annotated[str | None, option("Start here", "Or ask the server at HOST:PORT.")] = None
    out: Annotated[Path | None, option("Start here", "Write here instead of to standard output.")] = None
    version: Annotated[str | None, option("Start here", "A version other than the current one.")] = None

    neighbors: Annotated[
        int | None,
        option("Start here", "Also give this many of the most similar training rows.", ge=1, le=MOST_NEIGHBORS),
    ] = None
    explain: Annotated[bool, option("Start here", "Also give each feature's effect on each answer.")] = False
    keep_going: Annotated[
        bool, option("Start here", "Answer the other rows despite a bad cell, and say why in a column.")
    ] = False

    name: Annotated[str, option("With --server", "Which of the server's models. By default its first.")] = ""
    token_file: Annotated[FilePath | None, option("With --server", "Holds the bearer token.")] = None
    tls: Annotated[bool, option("With --server", "Use TLS with the public roots. The next three imply TLS.")] = False
    tls_ca: Annotated[
        FilePath | None, option("With --server", "The authority that signed the server's certificate.")
    ] = None
    tls_cert: Annotated[FilePath | None, option("With --server", "The client's certificate, for mutual TLS.")] = None
    tls_key: Annotated[FilePath | None, option("With --server", "Its private key.")] = None
    allow_cleartext_token: Annotated[
        bool,
        option("With --server", "Send the token beyond loopback without TLS."),
    ] = False

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if bool(self.model) == bool(self.server):
            raise ValueError("give either --model DIR or --server HOST:PORT")
        if self.server and self.scheduler:
            raise ValueError("--scheduler needs --model, since the cluster runs the model itself")
        return self


class EvaluateOptions(ClusterOptions):
    model: Annotated[AnyPath, option("Start here", "The model directory.")]
    version: Annotated[str | None, option("Start here", "A version other than the current one.")] = None

    min_score: Annotated[
        NamedNumbers, option("Exit with 1", "NAME=VALUE: if that score is worse than this. Repeatable.")
    ] = ()
    min_accuracy: Annotated[float | None, option("Exit with 1", "If accuracy is below this.", ge=0, le=1)] = None
    max_rmse: Annotated[float | None, option("Exit with 1", "If RMSE is above this.", ge=0)] = None
    max_calibration_error: Annotated[
        float | None, option("Exit with 1", "If the calibration error is above this.", ge=0)
    ] = None
    max_drift: Annotated[
        float | None, option("Exit with 1", "If any feature's drift is above this; try 0.25.", ge=0)
    ] = None


class UpdateOptions(ReadOptions):
    add: Annotated[Any, option("Start here", "A table of labelled rows to add.")] = None
    remove: Annotated[
        Ids,
        option("Start here", "Ids to erase, with commas, or a file of them. Without --id, 0-based row numbers."),
    ] = ()
    missing_ok: Annotated[bool, option("Start here", "Pass over ids that the model does not hold.")] = False
    promote: Annotated[bool, option("Versions", "Make the new version the current one.")] = True
