"""Timing, and tables of results."""

import shutil
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import nearvote

WORK = Path(__file__).resolve().parent / ".work"


def fastest(runs: Mapping[str, Callable[[], Any]], rounds: int = 5, budget: float = 3.0) -> dict[str, float]:
    """The least time of each. They take turns, so that a slow spell of the machine falls on all alike.

    A run gets no more turns once it has used `budget` seconds.
    """
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            if sum(seconds[name]) < budget:
                time.sleep(0.05)  # for the last one's threads to stop spinning
                turn_ends = time.perf_counter() + 0.1
                while (started := time.perf_counter()) < turn_ends:
                    run()
                    seconds[name].append(time.perf_counter() - started)
    return {name: min(times) for name, times in seconds.items()}


def trained(name: str, table: Any, target: str = "y", **options: Any) -> tuple[Path, dict[str, Any]]:
    out = WORK / "models" / name
    shutil.rmtree(out, ignore_errors=True)
    return out, nearvote.train(table, target=target, out=out, **{"test_fraction": 0} | options)


def heading(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def _cell_text(cell: Any) -> str:
    if not isinstance(cell, float):
        return str(cell)
    return f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}"


def row(*cells: Any) -> None:
    """One line of a Markdown table."""
    print("| " + " | ".join(map(_cell_text, cells)) + " |", flush=True)


def run_parts(*parts: Callable[[], None]) -> None:
    """Runs the parts that the command line names, or all of them if it has no arguments."""
    names = [part.__name__ for part in parts]
    if unknown := set(sys.argv[1:]) - set(names):
        sys.exit(f"There is no part {min(unknown)}; there are {', '.join(names)}.")
    for part in parts:
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
