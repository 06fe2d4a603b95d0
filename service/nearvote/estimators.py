"""nearvote as scikit-learn estimators, for pipelines, cross-validation and grid searches."""

import inspect
import warnings
from collections.abc import Callable
from itertools import filterfalse
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

from nearvote.api import Fitted, fit
from nearvote.evaluation.scores import Task
from nearvote.fields import validated
from nearvote.keywords import keyword_parameters, with_options_listed
from nearvote.model.arrays import Floats
from nearvote.options import EstimatorOptions
from nearvote.results import Summary, TrainResult
from nearvote.tables import read_table
from nearvote.tables.arrays import read_frame
from nearvote.training.data.roles import NAMED_ID
from nearvote.training.data.targets import Target
from nearvote_client.errors import InvalidInputError, quoted
from nearvote_client.frames import is_pandas
from nearvote_client.results import Prediction

Keywords = ParamSpec("Keywords")


def _constructor(_: Callable[Keywords, EstimatorOptions]) -> Callable[Concatenate[Any, Keywords], None]:
    """An `__init__` with a parameter for each option. As scikit-learn requires, it stores them unchecked."""
    first = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    signature = inspect.Signature([first, *keyword_parameters(EstimatorOptions)])

    def __init__(self: Any, /, *arguments: Any, **keywords: Any) -> None:
        bound = signature.bind(self, *arguments, **keywords)
        bound.apply_defaults()
        vars(self).update(bound.kwargs)

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    return __init__


class _Estimator(BaseEstimator):  # type: ignore[misc]
    __init__ = _constructor(EstimatorOptions)

    fitted_: Fitted

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls.__doc__ = with_options_listed(cls.__doc__, EstimatorOptions)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def summary_(self) -> Summary:
        """What fitting found, such as the columns' roles, `["k"]` and the cross-validated scores."""
        check_is_fitted(self)
        return self.fitted_.summary

    def save(self, directory: str | Path, *, promote: bool | None = None) -> TrainResult:
        """Add the model to a directory that `nearvote serve` can serve. Earlier steps of a pipeline are not in it."""
        check_is_fitted(self)
        return self.fitted_.save(directory, promote=promote)

    def _fit(self, X: Any, target: pl.Series, sample_weight: ArrayLike | None, task: Task) -> None:
        features = self._frame(X, reset=True)
        check_consistent_length(features, target)
        checked = validated(EstimatorOptions, self.get_params(), in_python=True)
        options = checked.model_dump(exclude={"scoring"}, exclude_defaults=True)
        options |= {"task": task, "score": checked.scoring, "test_fraction": checked.test_fraction}
        # A gap may first appear in any fold of the caller's cross-validation.
        options["optional"] = features.columns
        # Whoever made X chose its columns, so numbers are taken for identifiers only if they are named so.
        claimed = {checked.id, checked.time, checked.group, *checked.categorical, *checked.text, *checked.ignore}
        claimed.update(checked.embed)
        numeric = (name for name, dtype in features.schema.items() if dtype.is_numeric() and name not in claimed)
        options["numeric"] = [*checked.numeric, *filterfalse(NAMED_ID.search, numeric)]

        table = features.with_columns(target.alias(name := _unused(target.name or "target", features)))
        if sample_weight is not None:
            options["sample_weight"] = _unused("sample_weight", table)
            table = table.with_columns(pl.Series(options["sample_weight"], _weights(sample_weight, len(table))))
        self.fitted_ = fit(table, target=name, **options)
        for column in self.fitted_.summary["columns"]:
            if column["role"] == "left out":
                warnings.warn(f"the column {quoted(column['column'])} is left out: {column['reason']}", stacklevel=3)

    def _answer(self, X: Any) -> Prediction:
        check_is_fitted(self)
        return self.fitted_.predict(self._frame(X, reset=False))

    def _frame(self, X: Any, reset: bool) -> pl.DataFrame:
        """A frame keeps its raw columns, and anything else must be numbers. An array's columns are x0, x1 and so on."""
        if hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            part = read_frame(X.reset_index(drop=True) if is_pandas(X) else X, "X")
            return part.frame.with_columns(
                part.frame[name].cast(pl.String).cast(pl.Categorical) for name in part.categorical
            )
        fewest = 2 if reset else 1
        numbers = validate_data(
            self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan", ensure_min_samples=fewest
        )
        names = getattr(self, "feature_names_in_", [f"x{place}" for place in range(numbers.shape[1])])
        return pl.from_numpy(numbers, list(names), orient="row")


class NearvoteClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A k-nearest-neighbour classifier that takes a frame of raw columns, and chooses k itself.

    It encodes numbers, categories, dates and text, and fills gaps. Unlike `nearvote.fit`, it holds out no test rows
    unless `test_fraction` says so.

    Attributes:
        classes_: The labels, sorted. They are the columns of `predict_proba`.
        summary_: What fitting found.
        fitted_: The `nearvote.Fitted` inside, whose `predict` also gives novelty and neighbours.

    Example:
        >>> cross_val_score(NearvoteClassifier(), customers.drop(columns="churned"), customers["churned"])
    """

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit on a frame or a numeric array. `sample_weight` says how much each row counts in a vote."""
        labels = _one_per_row(y, dtype=None)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        classes = pl.Series(_name_of(y), self.classes_.tolist())
        spellings = _spellings(classes, self.get_params()["case"] == "keep")
        self._fit(X, classes.gather(codes), sample_weight, "classify")
        self._places = np.array([spellings.index(label) for label in self.fitted_.model.classes])
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The winning class of each row."""
        winners = self._answer(X).winners
        return self.classes_[self._places[winners]]

    def predict_proba(self, X: Any) -> Floats:
        """Rows x `classes_`."""
        answer = self._answer(X)
        probabilities = np.zeros((len(answer), len(self.classes_)))
        probabilities[:, self._places] = answer.probabilities
        return probabilities


class NearvoteRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """A k-nearest-neighbour regressor that takes a frame of raw columns, and chooses k itself.

    It encodes numbers, categories, dates and text, and fills gaps. Unlike `nearvote.fit`, it holds out no test rows
    unless `test_fraction` says so.

    Attributes:
        summary_: What fitting found.
        fitted_: The `nearvote.Fitted` inside, whose `predict` also gives spread, novelty and neighbours.

    Example:
        >>> NearvoteRegressor(tune="full").fit(houses.drop(columns="price"), houses["price"]).save("models/price")
    """

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit on a frame or a numeric array. `sample_weight` says how much each row counts in a mean."""
        self._fit(X, pl.Series(_name_of(y), _one_per_row(y, dtype=np.float64)), sample_weight, "regress")
        return self

    def predict(self, X: Any) -> Floats:
        """The estimate for each row."""
        return self._answer(X).values


def _one_per_row(y: ArrayLike | None, dtype: type | None) -> NDArray[Any]:
    if y is None:
        raise InvalidInputError("this estimator requires y to be passed, but the target y is None")
    return column_or_1d(check_array(y, dtype=dtype, ensure_2d=False, input_name="y"), warn=True)


def _weights(sample_weight: ArrayLike, rows: int) -> Floats:
    weights = check_array(sample_weight, dtype=np.float64, ensure_2d=False, input_name="sample_weight")
    if weights.shape != (rows,):
        raise InvalidInputError(f"sample_weight has the shape {weights.shape}, and there are {rows:,} rows")
    if not weights.any():
        raise InvalidInputError("every sample_weight is zero")
    return weights


def _spellings(classes: pl.Series, keeps_case: bool) -> list[str]:
    """Each class as the model will write it. scikit-learn has no way to say that two are one, or that one is a gap."""
    table = read_table(classes.to_frame("y"))
    labels = Target(table.feature("y", "category"), "classify", keeps_case=keeps_case).labels(table, "y")
    spellings = [labels.get(text, "") for text in table.texts("y")]
    for label, spelling in zip(classes, spellings, strict=True):
        if not spelling or spellings.count(spelling) > 1:
            raise InvalidInputError(
                f'the label {quoted(str(label))} reads as a gap or as another label; clean y, or pass case="keep"'
            )
    return spellings


def _name_of(y: ArrayLike) -> str:
    name = getattr(y, "name", None)
    return name if isinstance(name, str) else ""


def _unused(name: str, frame: pl.DataFrame) -> str:
    while name in frame.columns:
        name += "_"
    return name
