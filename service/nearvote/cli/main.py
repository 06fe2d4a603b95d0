"""The entry point: finds the command, and turns a user's mistake into one sentence and exit code 2."""

import atexit
import gc
import sys
from importlib import import_module
from typing import Annotated

import typer

from nearvote.cli.terminal import GroupedHelp, complain
from nearvote_client.errors import NearvoteError

COMMANDS = {
    "demo": ("demo", "Train on abalone, serve it, call it over gRPC and stop."),
    "train": ("tables", "Train on a table and add a version to a model directory."),
    "predict": ("tables", "Answer every row of a table, as CSV."),
    "evaluate": ("tables", "Score a model on labelled rows, and measure drift."),
    "serve": ("serving", "Serve models over gRPC and HTTP, following their current versions."),
    "health": ("serving", "Exit with 0 if a server is serving, else 1."),
    "inspect": ("versions", "Verify and describe a version."),
    "versions": ("versions", "List the versions and their promotions."),
    "promote": ("versions", "Make a version current. Also the way to roll back."),
    "update": ("tables", "Make a new version with rows added or erased."),
    "prune": ("versions", "Delete the versions other than the current one."),
}
"""Each command's module and summary. Only the one that is run gets imported, which keeps `--help` quick."""

_EXAMPLES = {
    "train": "Example: nearvote train churn.csv --target churned --out models/churn",
    "predict": "Example: nearvote predict new.csv --model models/churn --out answers.csv",
    "evaluate": "Example: nearvote evaluate march.csv --model models/churn",
    "serve": "Example: nearvote serve models/churn --http-port 8080",
}
"""Each ends its command's help, where it stays on the screen however many options come before it."""

_OBJECTS_BETWEEN_COLLECTIONS = 500_000


def main() -> None:
    # Imports make many objects and little garbage. Looking through them, and again at exit, took a fifth of a command.
    if sys.argv[1:2] != ["serve"]:  # A server's garbage may hold whole requests.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    app = typer.Typer(
        help="Exact, fast k-nearest-neighbour predictions. Start with: nearvote demo",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_general_options)
    for name, (module, summary) in COMMANDS.items():
        command = getattr(import_module(f"nearvote.cli.{module}"), name) if sys.argv[1:2] == [name] else lambda: None
        app.command(name, help=summary, short_help=summary, epilog=_EXAMPLES.get(name), cls=GroupedHelp)(command)
    try:
        app(prog_name="nearvote")
    except NearvoteError as error:
        _refuse(str(error))
    except MemoryError:
        _refuse("there is not enough memory for this table; docs/scaling.md says how much it takes")
    except OSError as error:
        _refuse(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))


def _show_version(asked: bool) -> None:
    if asked:
        from nearvote import __version__

        print(f"nearvote {__version__}")
        raise typer.Exit


def _general_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Typer takes the options that come before a command from this signature."""


def _refuse(reason: str) -> None:
    complain(reason)
    sys.exit(2)
