"""A few answers for a person to read: each with its main reasons and the most similar training rows."""

from collections.abc import Mapping

import numpy as np

from nearvote.cli.terminal import say, section, show_table
from nearvote.commands.answer_table import Answered, spelled
from nearvote.evaluation.scores import amount
from nearvote.training.data.columns import require_column
from nearvote_client.neighbors import Neighbors
from nearvote_client.results import Prediction

MOST_ROWS = 10
_MOST_REASONS = 5
_LONGEST_CELL = 40


def show_cases(answered: Answered) -> None:
    table, layout, prediction, places, problems = answered
    assert prediction is not None
    ids, schema = answered.ids(), layout.schema
    columns = {name: table.texts(require_column(table, schema, name)) for name in schema.names}
    for row, place in enumerate(places.tolist()):
        title = table.where(row) if ids is None or ids[row] is None else ids[row]
        if problems and row in problems:
            section(f"No answer: {problems[row]}")
        else:
            show_case(
                title,
                {name: cells[row] for name, cells in columns.items()},
                prediction.take(place, place + 1),
                layout.target,
            )


def show_case(title: str, cells: Mapping[str, str | None], answer: Prediction, target: str) -> None:
    """`answer` is that of one row, which has these `cells`."""
    section(f"{title}: {target} is {_verdict(answer)}{'; needs review' if answer.needs_review[0] else ''}")
    if answer.effects is not None:
        _show_reasons(answer, answer.effects[0], cells)
    if answer.neighbors:
        _show_neighbors(answer.neighbors, answer.classes, target)


def _verdict(answer: Prediction) -> str:
    if answer.classes:
        return f"{answer.labels[0]} ({answer.probabilities[0, answer.winners[0]]:.0%})"
    interval = f" ({amount(answer.lower[0])} to {amount(answer.upper[0])})" if len(answer.lower) else ""
    return amount(answer.values[0]) + interval


def _show_reasons(answer: Prediction, effects: np.ndarray, cells: Mapping[str, str | None]) -> None:
    least = 0.005 if answer.classes else 0.01 * np.abs(effects).max()
    main = [
        place for place in np.argsort(-np.abs(effects), kind="stable")[:_MOST_REASONS] if abs(effects[place]) > least
    ]
    say()
    if not main:
        return say("  No single feature changes this answer when it is made typical.")
    lines = []
    for place in main:
        name, effect = answer.features[place], effects[place]
        if answer.classes:
            size = f"{100 * effect:+.0f} {'point' if abs(round(100 * effect)) == 1 else 'points'}"
        else:
            size = f"{'+' if effect > 0 else ''}{amount(effect)}"
        lines.append([name, _shortened(cells[name]), size])
    show_table(["Main reasons", "this row", "against a typical value"], lines, left=2)


def _show_neighbors(near: Neighbors, classes: list[str], target: str) -> None:
    lines = []
    for rank in range(near.counts[0]):
        name = near.ids[0][rank] if near.ids else f"row {near.rows[0, rank]}"
        outcome, weight, distance = near.outcomes[0, rank], near.weights[0, rank], near.distances[0, rank]
        shown = (spelled(cells[0, rank]) for cells in near.shown.values())
        texts = [name, classes[outcome] if classes else amount(outcome), *shown]
        lines.append([*map(_shortened, texts), f"{weight:.1%}", f"{distance:.3f}"])
    say()
    show_table(["Similar cases", target, *near.shown, "vote", "distance"], lines, left=2 + len(near.shown))


def _shortened(text: str | None) -> str:
    text = " ".join((text or "").split())
    return text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 3] + "..."
