"""A table larger than memory goes through a model batch by batch."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, pairwise, starmap
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearvote.evaluation.measures import block_rows
from nearvote.model.arrays import Digests, Floats
from nearvote.model.features.schema import Schema
from nearvote.options import ReadOptions
from nearvote.tables import Source, Table, read_batches
from nearvote.training.data.columns import naming_lines
from nearvote.training.data.dataset import Dataset
from nearvote.training.runner import Runner
from nearvote_client.details import PLAIN, Details
from nearvote_client.errors import InvalidInputError, InvalidRowError
from nearvote_client.results import Prediction
from nearvote_client.rows import Rows

if TYPE_CHECKING:
    from nearvote.model.model import Model

_TASK_ROWS = 32_768
_ROWS_AFTER_A_REFUSAL = 256


class Batch(NamedTuple):
    table: Table
    rows: Rows
    data: Dataset | None = None
    """Set if `rows` are only the table's labelled ones."""
    problems: dict[int, str] | None = None
    """Set if a bad cell must not stop the work. It says what is wrong with each row that has one."""
    keys: Digests | None = None
    """Set if each row is to be answered without the stored rows that belong with it. They are its identifiers."""


class Answers(NamedTuple):
    parts: list[Prediction]
    """Of the rows that were not refused, in order."""
    refusals: list[InvalidRowError]
    overlap: NDArray[np.int8]
    """It has an entry for every row."""
    drift_values: Sequence[Floats] = ()
    """For each part, if the batch has keys."""


def batches_of(source: Source, schema: Schema, options: ReadOptions, answer_width: int) -> Iterator[Table]:
    """`answer_width` is about how many numbers each row's answer takes."""
    most = block_rows(answer_width)
    for table in read_batches(source, options, expect=schema.columns, decimal=schema.decimal):
        for start in range(0, len(table), most):
            yield table if len(table) <= most else table.take(np.arange(start, min(start + most, len(table))))


def answer_batches(
    runner: Runner, model: "Model", batches: Iterator[Batch], details: Details = PLAIN
) -> Iterator[tuple[Batch, Answers]]:
    shared, waiting = runner.share(model), deque[Batch]()

    def tasks() -> Iterator[Any]:
        for batch in batches:
            waiting.append(batch)
            for start in range(0, len(batch.rows.values), _TASK_ROWS):
                part = slice(start, start + _TASK_ROWS)
                rows, keys = batch.rows.take(part), None if batch.keys is None else batch.keys[part]
                yield runner.submit(
                    partial(_answer_task, rows, keys, details, start, batch.problems is not None, runner.threads),
                    shared,
                )

    parts: list[Answers] = []
    for answers in runner.collect(tasks()):
        batch = waiting[0]
        if isinstance(answers, InvalidInputError):
            with naming_lines(batch.table, batch.data.numbers if batch.data else None):
                raise answers
        parts.append(answers)
        if sum(len(part.overlap) for part in parts) == len(batch.rows.values):
            yield waiting.popleft(), _joined(parts)
            parts.clear()


def _joined(parts: list[Answers]) -> Answers:
    predictions, refusals, overlaps, drift_values = zip(*parts, strict=True)
    return Answers([*chain(*predictions)], [*chain(*refusals)], np.concatenate(overlaps), [*chain(*drift_values)])


def answer_rows(predict: Callable[[Rows], Prediction], rows: Rows, keep_going: bool, first_row: int = 0) -> Answers:
    """With `keep_going`, the rows after a refused one are asked in small pieces, since there may be many such."""
    parts, refusals, waiting = [], list[InvalidRowError](), [slice(0, len(rows.values))]
    while waiting:
        piece = waiting.pop()
        try:
            parts.append(predict(rows.take(piece) if refusals else rows))
        except InvalidRowError as error:
            row = piece.start + error.row
            refusals.append(InvalidRowError(first_row + row, error.feature, error.problem))
            if not keep_going:
                raise refusals[-1] from None
            bounds = [*range(row + 1, piece.stop, _ROWS_AFTER_A_REFUSAL), piece.stop]
            pieces = [slice(piece.start, row), *starmap(slice, pairwise(bounds))]
            waiting += [each for each in reversed(pieces) if each.start < each.stop]
    return Answers(parts, refusals, np.zeros(len(rows.values), np.int8))


def _answer_task(
    rows: Rows,
    keys: Digests | None,
    details: Details,
    first_row: int,
    keep_going: bool,
    threads: int | None,
    model: "Model",
) -> Answers | InvalidInputError:
    """A refusal is returned, not raised, so that the caller knows which batch it is about."""
    from nearvote.evaluation.overlap import answer_unaided  # Faiss and numba, which asking a server does without

    try:
        if keys is not None:
            unaided, drift_values = answer_unaided(model, rows, keys, first_row=first_row, threads=threads)
            return Answers([unaided.prediction], [], unaided.overlap, [drift_values])
        predict = partial(model.predict_rows, details=details, flag_missing=True, threads=threads)
        return answer_rows(predict, rows, keep_going, first_row)
    except InvalidInputError as error:
        return error
