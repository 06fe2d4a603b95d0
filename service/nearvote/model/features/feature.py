"""What every kind of feature can do. The rest of the code asks a feature, and does not test its class."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from types import MappingProxyType
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearvote.model.arrays import Bools, Digests, Float32s, Floats, Ints
from nearvote.model.features.cells import GAPS_AMONG_NAMES, DecimalMark, is_number, parse_number

Metric = Literal["euclidean", "manhattan", "cosine"]
Scale = Literal["standard", "robust", "none"]

MOST_COLUMNS = 50_000
"""Of a point."""

UNSEEN = -1.0
"""The value of a cell whose level did not occur in training."""


class Encoding(IntEnum):
    """How a feature's value becomes columns of a point. The encoder does the first two itself, in one kernel."""

    SCALED = 0
    """One column, which holds (value - mean) / std."""
    ONE_HOT = 1
    """The value is the number of the one column to set."""
    OWN = 2
    """The feature's `encode` writes its columns."""
    TERMS = 3
    """The value is a text, which the encoder's `Lexicon` turns into sparse columns. One dense column marks a gap."""
    GROUP = 4
    """The value is a text that names the row's group. It has no column."""


class ColumnValues(NamedTuple):
    """One feature's cells in many rows."""

    values: Floats
    """NaN is a missing cell. If there are `texts`, any other value is an index into them."""
    texts: Sequence[str] = ()
    problems: Mapping[int, str] = MappingProxyType({})
    """For each row of a table whose cell cannot be read, why. Its value is then NaN."""

    def recoded(self, by_text: ArrayLike, gap: Any) -> NDArray[Any]:
        """For each cell of a column of texts, its text's entry in `by_text`, or `gap` if it is missing."""
        return np.append(by_text, gap)[np.nan_to_num(self.values, nan=len(self.texts)).astype(np.intp)]

    def distinct_texts(self) -> tuple[list[str], Ints]:
        """The texts that occur, with "" for a missing cell, and each cell's place among them."""
        codes, places = np.unique(np.nan_to_num(self.values, nan=-1).astype(np.intp), return_inverse=True)
        return [self.texts[code] if code >= 0 else "" for code in codes.tolist()], places


class TableColumn(Protocol):
    """A column of a table, which a feature reads in the way that suits its kind."""

    @property
    def is_float32(self) -> bool: ...

    def numbers(self, read: Callable[[str, DecimalMark], float]) -> ColumnValues:
        """Cells that are not bare numbers go through `read`, with the table's own decimal mark."""

    def seconds(self, read: Callable[[str], float]) -> ColumnValues:
        """Cells that the table does not store as times or durations go through `read`."""

    def dates(self, date_format: str | None, is_gap: Callable[[str], bool]) -> tuple[ColumnValues, str | None]:
        """Unix seconds, and the format that the cells turned out to have."""

    def texts(self) -> ColumnValues: ...

    def vectors(self) -> ColumnValues:
        """Like `texts`, but a list of numbers may come as a compact text, and equal texts may recur."""


class FitSettings(NamedTuple):
    metric: Metric
    scale: Scale
    max_levels: int
    max_words: int | None
    """Texts get a dense column for each of this many words. With None, they get sparse terms."""
    tells_of_target: Callable[[Ints, Ints], bool]
    """Takes some training rows and a bin for each. Says whether the target differs among the bins beyond chance."""


class FittedFeature(NamedTuple):
    """A feature with its levels or words, and its entries in the encoder's arrays."""

    feature: "Feature"
    fill: float = 0.0
    mean: float = 0.0
    std: float = 1.0
    weight: float = 1.0
    idf: tuple[float, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Feature(ABC):
    """One input of a model. Its fields are what the manifest stores."""

    kind: str
    name: str
    optional: bool = False
    """Whether a caller may leave it missing."""
    date_format: str | None = None
    """A strptime format that its cells may have besides ISO 8601."""
    unit: str = ""
    """A unit or currency that its numbers may be written with."""
    gap_markers: tuple[str, ...] = ()
    """Cells that stand for a gap in this feature besides the usual ones, such as "-999"."""
    length: int = 0
    """The numbers in each cell, if a cell is a list of them."""

    encoding: ClassVar[Encoding] = Encoding.SCALED
    expected: ClassVar[str]
    """What an error says that a cell should have been, such as "a date"."""
    is_sent_as_text: ClassVar[bool] = True
    """Whether a protocol with typed columns should ask callers for text."""
    takes_numbers: ClassVar[bool] = False
    """Whether a number is its own value, and needs no `read`."""
    is_moment: ClassVar[bool] = False
    """Whether its values are points in time, by which a table can be ordered."""
    is_sparse: ClassVar[bool] = False
    """Whether it has many columns, which are mostly zero."""
    is_prose: ClassVar[bool] = False
    is_slow: ClassVar[bool] = False
    """Whether its cells take milliseconds, and so are `prepared` many at a time and never on a server's loop."""
    typical_value: ClassVar[float] = math.nan
    """What an explanation puts in a cell's place. NaN is a gap, which a number's median or a mean vector fills."""
    usual_metric: ClassVar[Metric] = "euclidean"
    """The default metric for a table that has only features of this kind."""

    @property
    def role(self) -> str:
        """Its kind as users and callers know it, which says what a cell holds."""
        return self.kind

    @property
    def width(self) -> int:
        """The number of its dense columns in a point."""
        return 1

    @property
    def counted_width(self) -> int:
        """How many of its first columns count occurrences of something, as naive Bayes needs to know."""
        return 0

    @property
    def is_float32(self) -> bool:
        """Whether its values are rounded to float32 before anything else."""
        return False

    @property
    def can_be_unseen(self) -> bool:
        """Whether a cell may be like nothing in training. Its value, or its drift value, is then UNSEEN."""
        return self.encoding == Encoding.ONE_HOT

    @property
    def known_cells(self) -> Mapping[str | float, float]:
        """What `read` gives for the most usual cells, to spare a call for each."""
        return {}

    @cached_property
    def gap_numbers(self) -> list[float]:
        """The gap markers that are numbers, which match however they are spelled."""
        return [parse_number(marker, ".") for marker in self.gap_markers if is_number(marker, ".")]

    def is_gap(self, text: str) -> bool:
        """Whether the text stands for a missing cell."""
        return text.strip() in GAPS_AMONG_NAMES or self.is_gap_marker(text)

    def is_gap_marker(self, text: str) -> bool:
        return bool(self.gap_markers) and (
            text.strip().casefold() in map(str.casefold, self.gap_markers)
            or (is_number(text, ".") and parse_number(text, ".") in self.gap_numbers)
        )

    @abstractmethod
    def read(self, cell: str | float, decimal: DecimalMark) -> float | str:
        """A caller's cell as this feature's value, or NaN if it is missing. Raises ValueError if it is neither.

        A feature that the encoder's kernel handles must return a number.
        """

    @abstractmethod
    def read_column(self, column: TableColumn) -> ColumnValues:
        """All of a table's cells for this feature."""

    def texts_of(self, column: TableColumn) -> ColumnValues:
        """The cells as written, with this feature's markers as gaps."""
        read = column.texts()
        if markers := [code for code, text in enumerate(read.texts) if self.is_gap_marker(text)]:
            return read._replace(values=np.where(np.isin(read.values, markers), np.nan, read.values))
        return read

    def prepared(self, texts: Sequence[str], threads: int | None) -> list[str | None]:
        """What `read` is to get in place of each text, or None for a gap. Called only if it `is_slow`.

        Preparing a cell again changes nothing.
        """
        raise NotImplementedError

    def as_found_in(self, column: TableColumn, read: ColumnValues) -> Self:
        """This feature, with what the training table shows of how its cells are written. `read` is their values."""
        return replace(self, optional=self.optional or bool(np.isnan(read.values).any()))

    def as_time_axis(self) -> Self:
        """This feature, knowing that the table runs forward in it. Called only if it `is_moment`."""
        return self

    def identities(self, column: ColumnValues) -> Floats:
        """A number for each cell, which is the same for cells that mean the same."""
        return column.values

    @abstractmethod
    def fit(self, column: ColumnValues, settings: FitSettings) -> FittedFeature:
        """Learn the encoding from training rows. It may overwrite `column.values`."""

    def encode(self, column: ColumnValues, weight: float, idf: Floats, points: Float32s) -> Floats:
        """Write into `points`, which are this feature's zeroed columns. Called only for `Encoding.OWN`.

        Returns each cell's drift value: a number whose distribution is watched, or NaN for a gap.
        """
        raise NotImplementedError

    def groups(self, column: ColumnValues) -> Digests:
        """A digest of each cell, and 0 for a gap. Called only for `Encoding.GROUP`."""
        raise NotImplementedError

    def drift_edges(self, values: Floats, count: int) -> Floats:
        """That many ascending cuts between the bins in which drift is measured. By default all values share a bin."""
        return np.full(count, np.inf)

    def shared_files(self) -> Mapping[str, bytes]:
        """What it needs that is large, and the same in every version, by name."""
        return {}

    def with_shared_files(self, files: Mapping[str, bytes]) -> Self:
        return self

    def digests_by_row(self, column: ColumnValues) -> list[tuple[int, int]]:
        """Each row that is a reason for this feature to keep a digest of some cell, with that digest."""
        return []

    def keeping_digests(self, digests: Container[int]) -> Self:
        return self

    def forgetting(self, unused: Bools) -> Self:
        """This feature without what it knows of the columns that no stored row uses any more."""
        return self
