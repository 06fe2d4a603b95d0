"""`nearvote train`: fit in memory, then save a version."""

from pathlib import Path

from nearvote.commands.saving import LearntFromErasedError, save_trained
from nearvote.options import TrainOptions
from nearvote.results import TrainResult
from nearvote.store.directory import read_pointer
from nearvote.store.erasures import read_erasures
from nearvote.tables import Source
from nearvote.training.runner import Progress, silently
from nearvote.training.trainer import fit_table


def train(source: Source, options: TrainOptions, progress: Progress = silently) -> TrainResult:
    directory = Path(options.out)
    read_pointer(directory)  # A directory that cannot take the model is refused before the work, not after it.
    while True:
        trained = fit_table(source, options, progress, read_erasures(directory))
        progress("Saving", 0, 1)
        try:
            return save_trained(directory, trained, options.promote)
        except LearntFromErasedError:  # A row was erased meanwhile. The next fit leaves it out.
            if read_erasures(directory) == trained.erasures:
                raise
