"""Options for reading tables and for training. The command line and the Python calls both get them from here."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, FilePath, ValidationError, model_validator

from nearvote_client.errors import InvalidInputError

M = TypeVar("M", bound=BaseModel)


def option(default: Any, group: str, description: str, **rules: Any) -> Any:
    """Declare an option; `group` is its heading in `--help`."""
    return Field(default, description=description, json_schema_extra={"group": group}, **rules)


class ReadOptions(BaseModel):
    """Settles what a file leaves in doubt. Unset means: work it out from the file."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    header: bool | None = option(None, "Reading the file", "Whether the first row names the columns.")
    separator: str | None = option(None, "Reading the file", "One character, or 'tab' or 'space'.")
    decimal: Literal[".", ","] | None = option(None, "Reading the file", "The decimal mark.")
    date_order: Literal["dmy", "mdy"] | None = option(None, "Reading the file", "How to read 03/04/2020.")
    encoding: str | None = option(None, "Reading the file", "Needed unless UTF-8, UTF-16 or Windows-1252.")
    sheet: str | None = option(None, "Reading the file", "The sheet of a workbook.")


Algorithm = Literal["knn", "naive-bayes", "linear-svm", "svm", "mlp"]
ScoreName = Literal[
    "accuracy", "balanced-accuracy", "macro-f1", "average-precision", "roc-auc", "log-loss", "rmse", "mae"
]
Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class ClusterOptions(ReadOptions):
    scheduler: str | None = option(None, "Scale", "Run on the Dask cluster at this address.")


class TrainOptions(ClusterOptions):
    target: str = option(..., "Start here", "The column to predict. Without a header, columns are c1, c2, ...")
    out: Path = option(..., "Start here", "The model directory. Training again adds a version.")

    task: Literal["classify", "regress"] | None = option(None, "Columns", "By default, inferred from the target.")
    id: str | None = option(None, "Columns", "Identifies a row: carried through, never a feature.")
    ignore: Names = option([], "Columns", "Leave this column out. Repeatable.")
    categorical: Names = option([], "Columns", "Use this column as a category. Repeatable.")
    numeric: Names = option([], "Columns", "Use this column as a number. Repeatable.")
    text: Names = option([], "Columns", "Use the words of this column. Repeatable.")
    optional: Names = option([], "Columns", "Accept missing values here although training had none. Repeatable.")
    sample_weight: str | None = option(None, "Columns", "The column that says how much each row counts.")
    max_levels: int = option(32, "Columns", "Levels per category; rarer ones are pooled.", ge=1, le=1000)
    max_words: int = option(1000, "Columns", "Words per text column.", ge=1, le=20_000)

    k: int | None = option(None, "Neighbours", "Use this k instead of searching.", ge=1)
    k_max: int | None = option(None, "Neighbours", "The largest k to try. By default 60, widened if need be.", ge=1)
    scale: Literal["standard", "none"] = option("standard", "Neighbours", "Whether numbers are standardised.")
    metric: Literal["euclidean", "manhattan", "cosine"] | None = option(
        None, "Neighbours", "By default euclidean, or cosine for text alone."
    )
    weights: Literal["uniform", "distance"] | None = option(None, "Neighbours", "How votes count. By default uniform.")
    class_weight: Literal["balanced"] | None = option(None, "Neighbours", "Make every class count the same.")
    index: Literal["flat", "ivf"] = option("flat", "Neighbours", "flat is exact; ivf is approximate.")
    recall: float = option(0.99, "Neighbours", "The share of true neighbours that ivf must find.", gt=0, le=1)

    folds: int = option(5, "Validation", "Folds of cross-validation.", ge=2, le=100)
    seed: int = option(0, "Validation", "The same seed gives the same model.", ge=0, lt=2**32)
    test_fraction: float = option(0.2, "Validation", "The share of rows held out. 0 keeps all.", ge=0, lt=1)
    test: Any = option(None, "Validation", "Test on this table instead of a hold-out.")
    refit: bool = option(False, "Validation", "After testing, add the test rows to the model.")
    time: str | None = option(None, "Validation", "Validate forward in time by this column.")
    group: str | None = option(None, "Validation", "Keep rows that share this column on one side of every split.")
    subgroup: Names = option([], "Validation", "Report scores for each value of this column. Repeatable.")

    tune: Literal["k", "full"] = option("k", "Model choice", "full also searches metric, vote and feature weights.")
    score: ScoreName | None = option(None, "Model choice", "What every search optimises. By default accuracy or rmse.")
    positive: str | None = option(None, "Model choice", "Of two classes, the one to find. By default the rarer.")
    model: Literal[Algorithm, "best"] = option("knn", "Model choice", "The kind of model to save.")
    compare: bool = option(False, "Model choice", "Rank k-NN beside naive Bayes, SVMs and a neural network.")

    calibrate: bool = option(False, "Decisions", "Turn scores into calibrated probabilities.")
    costs: Names = option([], "Decisions", "ACTUAL:PREDICTED=COST; other mistakes cost 1. Repeatable.")
    min_confidence: float = option(0, "Decisions", "Flag answers less probable than this for review.", ge=0, le=1)
    max_novelty: float = option(99.5, "Decisions", "Flag rows more novel than this percentile.", ge=0, le=100)

    promote: bool = option(True, "Versions", "Make the new version the current one.")

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.k and self.k_max:
            raise ValueError("give either --k or --k-max, not both")
        if self.test is not None and self.test_fraction and "test_fraction" in self.model_fields_set:
            raise ValueError("give either --test or --test-fraction, not both")
        if self.index == "ivf" and self.model not in ("knn", "best"):
            raise ValueError(f"--index ivf is for k-NN, not for --model {self.model}")
        return self


class PredictOptions(ClusterOptions):
    model: Path | None = option(None, "Start here", "Answer in this process, from this model directory.")
    server: str | None = option(None, "Start here", "Or ask the server at HOST:PORT.")
    out: Path | None = option(None, "Start here", "Write here instead of to standard output.")
    version: str | None = option(None, "Start here", "A version other than the current one.")

    name: str = option("", "With --server", "Which of the server's models. By default its first.")
    token_file: FilePath | None = option(None, "With --server", "Holds the bearer token.")
    tls: bool = option(False, "With --server", "Use TLS with the public roots. The next three imply TLS.")
    tls_ca: FilePath | None = option(None, "With --server", "The authority that signed the server's certificate.")
    tls_cert: FilePath | None = option(None, "With --server", "The client's certificate, for mutual TLS.")
    tls_key: FilePath | None = option(None, "With --server", "Its private key.")
    allow_cleartext_token: bool = option(False, "With --server", "Send the token beyond loopback without TLS.")

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if bool(self.model) == bool(self.server):
            raise ValueError("give either --model DIR or --server HOST:PORT")
        if self.server and self.scheduler:
            raise ValueError("--scheduler needs --model, since the cluster runs the model itself")
        return self


class EvaluateOptions(ClusterOptions):
    model: Path = option(..., "Start here", "The model directory.")
    version: str | None = option(None, "Start here", "A version other than the current one.")

    min_accuracy: float | None = option(None, "Exit with 1", "If accuracy is below this.", ge=0, le=1)
    max_rmse: float | None = option(None, "Exit with 1", "If RMSE is above this.", ge=0)
    max_calibration_error: float | None = option(None, "Exit with 1", "If the calibration error is above this.", ge=0)
    max_drift: float | None = option(None, "Exit with 1", "If any feature's drift is above this; try 0.25.", ge=0)


class UpdateOptions(ReadOptions):
    add: Any = option(None, "Start here", "A table of labelled rows to add.")
    remove: Names = option(
        [], "Start here", "Ids to erase, with commas, or a file of one per line. Without --id, 0-based row numbers."
    )
    missing_ok: bool = option(False, "Start here", "Pass over ids that the model does not hold.")
    promote: bool = option(True, "Versions", "Make the new version the current one.")


def validated(kind: type[M], values: dict[str, Any]) -> M:
    """Build options, turning pydantic's report into one sentence about the first mistake."""
    try:
        return kind(**values)
    except ValidationError as error:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ")
        if not first["loc"]:
            raise InvalidInputError(reason) from None
        flag = "--" + str(first["loc"][0]).replace("_", "-")
        if first["type"] in ("missing", "extra_forbidden"):
            raise InvalidInputError(
                f"{flag} is {'required' if first['type'] == 'missing' else 'not an option'}"
            ) from None
        raise InvalidInputError(f"{flag}: {reason[0].lower()}{reason[1:]}, got {first['input']!r:.60}") from None
