"""The commands that read tables."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

import typer

from nearvote.cli.flags import Directory, Json, TableFile, with_options
from nearvote.cli.summaries import show_evaluation, show_next_step, show_training
from nearvote.cli.terminal import complain, progress, say, show_json, show_notes
from nearvote.commands.inherited import with_inherited
from nearvote.options import EvaluateOptions, PredictOptions, TrainOptions, UpdateOptions
from nearvote.results import refusal_of
from nearvote_client.errors import InvalidInputError


@with_options(TrainOptions, with_inherited)
def train(table: TableFile, options: TrainOptions, json: Json = False) -> None:
    with progress() as report:
        from nearvote.commands.train import train

        result = train(table, options, report)
    show_notes(result["notes"])
    if json:
        show_json(result)
    else:
        show_training(result, Path(options.out))
    if refusal := refusal_of(result, options.promote):
        complain(f"{refusal} --promote forces it.")
        raise typer.Exit(1)


@with_options(PredictOptions)
def predict(table: TableFile, options: PredictOptions) -> None:
    from nearvote.cli.cases import MOST_ROWS, show_cases
    from nearvote.commands.answer_table import frame_of
    from nearvote.commands.predict import TablePrediction
    from nearvote.tables import write_csv

    if options.out and options.out.exists() and Path(table).exists() and options.out.samefile(table):
        raise InvalidInputError(f"--out {options.out} is the input table, which would be lost")
    prediction = TablePrediction(table, options)
    batches, is_for_a_person = prediction.batches(), sys.stdout.isatty() and not options.out
    first = list(islice(batches, 2)) if is_for_a_person and (options.neighbors or options.explain) else []
    if len(first) == 1 and len(first[0].table) <= MOST_ROWS:
        show_cases(first[0])
    else:
        with _output(options.out) as file:
            write_csv(map(frame_of, chain(first, batches)), file)
    show_notes(prediction.notes)


@with_options(EvaluateOptions)
def evaluate(table: TableFile, options: EvaluateOptions, json: Json = False) -> None:
    with progress() as report:
        from nearvote.commands.evaluate import evaluate_table

        result = evaluate_table(table, options, report)
    show_notes([*result["notes"], *result["failures"]])
    if json:
        show_json(result)
    else:
        show_evaluation(result)
    raise typer.Exit(1 if result["failures"] else 0)


@with_options(UpdateOptions)
def update(directory: Directory, options: UpdateOptions, json: Json = False) -> None:
    from nearvote.commands.update import update

    result = update(directory, options)
    show_notes(result["notes"])
    if result["removed"]:
        show_notes(["Earlier versions still hold the erased rows, until `nearvote prune` deletes them."])
    if result["removed"] and not result["promoted"]:
        show_notes(["The erased rows are still being served, until you promote this version."])
    if json:
        return show_json(result)
    if not result["changed"]:
        return say("Nothing changed")
    replaced = f", of which {result['replaced']:,} replace earlier ones," if result["replaced"] else ""
    say(f"Saved {result['version']}: {result['added']:,} rows added{replaced} and {result['removed']:,} erased")
    show_next_step(result, directory)


@contextmanager
def _output(path: Path | None) -> Iterator[BinaryIO]:
    """A regular file appears whole or not at all, so a refused row costs no earlier results."""
    if path is None:
        yield sys.stdout.buffer
    elif path.exists() and not path.is_file():
        with path.open("wb") as device:
            yield device
    else:
        path = path.resolve()
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                if path.exists():
                    shutil.copymode(path, draft)
                yield file
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
