"""A table larger than memory goes through a model batch by batch."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearvote.evaluation.measures import block_rows
from nearvote.model.arrays import Digests
from nearvote.model.features.schema import Schema
from nearvote.options import ReadOptions
from nearvote.tables import Source, Table, read_batches
from nearvote.training.data.columns import naming_lines
from nearvote.training.data.dataset import Dataset
from nearvote.training.runner import Runner
from nearvote_client.errors import InvalidInputError, InvalidRowError
from nearvote_client.results import Prediction, concatenate
from nearvote_client.rows import Rows

if TYPE_CHECKING:
    from nearvote.model.model import Model

_TASK_ROWS = 32_768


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
    prediction: Prediction
    refusals: list[InvalidRowError]
    """What `prediction` holds for these rows means nothing."""
    overlap: NDArray[np.int8]


def batches_of(source: Source, schema: Schema, options: ReadOptions, class_count: int) -> Iterator[Table]:
    most = block_rows(class_count)
    for table in read_batches(source, options, expect=schema.columns, decimal=schema.decimal):
        for start in range(0, len(table), most):
            yield table if len(table) <= most else table.take(np.arange(start, min(start + most, len(table))))


def answer_batches(runner: Runner, model: "Model", batches: Iterator[Batch]) -> Iterator[tuple[Batch, Answers]]:
    shared, waiting = runner.share(model), deque[Batch]()

    def tasks() -> Iterator[Any]:
        for batch in batches:
            waiting.append(batch)
            for start in range(0, len(batch.rows.values), _TASK_ROWS):
                part = slice(start, start + _TASK_ROWS)
                rows, keys = batch.rows.take(part), None if batch.keys is None else batch.keys[part]
                yield runner.submit(
                    partial(_answer_task, rows, keys, start, batch.problems is not None, runner.threads), shared
                )

    parts: list[Answers] = []
    for answers in runner.collect(tasks()):
        batch = waiting[0]
        if isinstance(answers, InvalidInputError):
            with naming_lines(batch.table, batch.data.numbers if batch.data else None):
                raise answers
        parts.append(answers)
        if sum(len(part.prediction) for part in parts) == len(batch.rows.values):
            predictions, refusals, overlaps = zip(*parts, strict=True)
            yield waiting.popleft(), Answers(concatenate(predictions), list(chain(*refusals)), np.concatenate(overlaps))
            parts.clear()


def recorded(batch: Batch, answers: Answers) -> Prediction:
    """The prediction, once its refusals are among the batch's problems."""
    if batch.problems is not None:
        for error in answers.refusals:
            batch.problems.setdefault(error.row, error.at(batch.table.where(error.row)))
    return answers.prediction


def answer_rows(predict: Callable[[Rows], Prediction], rows: Rows, keep_going: bool, first_row: int = 0) -> Answers:
    """With `keep_going`, a row that the model refuses is answered as a row of gaps, so that the rest stay in place."""
    gaps = Rows(np.full((1, rows.values.shape[1]), np.nan), rows.names)
    parts, refusals, waiting = [], [], [(first_row, rows)]
    while waiting:
        start, part = waiting.pop()
        try:
            parts.append(predict(part))
        except InvalidRowError as error:
            refusals.append(InvalidRowError(start + error.row, error.feature, error.problem))
            if not keep_going or part is gaps:
                raise refusals[-1] from None
            before, after = part.take(slice(error.row)), part.take(slice(error.row + 1, None))
            pieces = [(start + error.row + 1, after), (start + error.row, gaps), (start, before)]
            waiting += [piece for piece in pieces if len(piece[1].values)]
    return Answers(concatenate(parts), refusals, np.zeros(len(rows.values), np.int8))


def _answer_task(
    rows: Rows, keys: Digests | None, first_row: int, keep_going: bool, threads: int | None, model: "Model"
) -> Answers | InvalidInputError:
    """A refusal is returned, not raised, so that the caller knows which batch it is about."""
    from nearvote.evaluation.overlap import answer_unaided  # Faiss and numba, which asking a server does without

    try:
        if keys is not None:
            prediction, overlap = answer_unaided(model, rows, keys, first_row=first_row, threads=threads)
            return Answers(prediction, [], overlap)
        return answer_rows(partial(model.predict_rows, flag_missing=True, threads=threads), rows, keep_going, first_row)
    except InvalidInputError as error:
        return error
