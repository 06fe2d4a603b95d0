"""Plain output. Results go to standard output; progress and notes to standard error."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from typer.core import TyperCommand

_QUIET_SECONDS = 2.0


class GroupedHelp(TyperCommand):
    """Lists options under their headings. Typer does that only with Rich, which is slow to import."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (each for each in self.get_params(ctx) if each.param_type_name == "argument")
        return ["[OPTIONS]", *(_plain_name(each) if each.required else f"[{_plain_name(each)}]" for each in arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                usual = "Options"
                if parameter.param_type_name == "argument":  # Typer would add its Python type.
                    usual, record = "Arguments", (_plain_name(parameter), record[1])
                groups.setdefault(getattr(parameter, "rich_help_panel", None) or usual, []).append(record)
        for heading, records in groups.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def _plain_name(argument: Any) -> str:
    return argument.metavar or argument.name.upper()


def printable(text: object) -> str:
    """Labels and names come from users' files, and must not be able to steer the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(text))


def say(text: str = "") -> None:
    print(printable(text))


def section(title: str) -> None:
    say()
    say(title)


def show_json(value: Any) -> None:
    print(json.dumps(value))


def show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"Note: {printable(note)}", file=sys.stderr)


def complain(reason: str) -> None:
    print(f"nearvote: {printable(reason)}", file=sys.stderr)


def show_table(heading: Sequence[object], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """The heading may be empty. The first `left` columns are aligned left, and the others right."""
    cells = [[printable(cell) for cell in row] for row in (heading, *rows) if row]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        aligned = (
            cell.ljust(width) if n < left else cell.rjust(width)
            for n, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        print(("  " + "  ".join(aligned)).rstrip())


@contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """A bar on a terminal. Elsewhere, as in a container's log, a line every few seconds."""
    if not sys.stderr.isatty():
        last = time.monotonic()

        def line(stage: str, done: int, total: int) -> None:
            nonlocal last
            if time.monotonic() - last > _QUIET_SECONDS:
                last = time.monotonic()
                print(f"{stage}: {done} of {total}" if total > 1 else stage, file=sys.stderr)

        yield line
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TimeElapsedColumn

    with Progress(
        SpinnerColumn(),
        "{task.description}",
        BarColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
    ) as bar:
        task = bar.add_task("Starting", total=None)
        yield lambda stage, done, total: bar.update(task, description=stage, completed=done, total=total + 1)
