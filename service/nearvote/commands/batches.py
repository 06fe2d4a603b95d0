"""A table larger than memory goes through a model batch by batch."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from nearvote.model.features.schema import Schema
from nearvote.options import ReadOptions
from nearvote.tables import Source, Table, read_batches
from nearvote.training.data.columns import naming_lines
from nearvote.training.data.dataset import Dataset
from nearvote.training.runner import Runner
from nearvote_client.errors import InvalidInputError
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


def batches_of(source: Source, schema: Schema, options: ReadOptions) -> Iterator[Table]:
    return filter(len, read_batches(source, options, expect=schema.columns, decimal=schema.decimal))


def answer_batches(runner: Runner, model: "Model", batches: Iterator[Batch]) -> Iterator[tuple[Batch, Prediction]]:
    shared, waiting = runner.share(model), deque[Batch]()

    def tasks() -> Iterator[Any]:
        for batch in batches:
            waiting.append(batch)
            for start in range(0, len(batch.rows.values), _TASK_ROWS):
                rows = batch.rows.take(slice(start, start + _TASK_ROWS))
                yield runner.submit(partial(_answer, rows, start, runner.threads), shared)

    parts: list[Prediction] = []
    for part in runner.collect(tasks()):
        table, rows, data = waiting[0]
        if isinstance(part, InvalidInputError):
            with naming_lines(table, data.numbers if data else None):
                raise part
        parts.append(part)
        if sum(map(len, parts)) == len(rows.values):
            yield waiting.popleft(), concatenate(parts)
            parts.clear()


def _answer(rows: Rows, first_row: int, threads: int | None, model: "Model") -> Prediction | InvalidInputError:
    """A refusal is returned, not raised, so that the caller knows which batch it is about."""
    try:
        return model.predict_rows(rows, first_row=first_row, threads=threads)
    except InvalidInputError as error:
        return error
