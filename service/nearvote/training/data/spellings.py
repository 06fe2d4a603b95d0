"""Tells the user which spellings of a column are one level, and asks where that cannot be known."""

from collections.abc import Mapping

from nearvote.model.features.levels import spelling_key
from nearvote.tables import Table
from nearvote_client.errors import InvalidInputError, first_few, quoted


def merged_spellings(levels: Mapping[str, str]) -> str:
    """`levels` maps spellings to their levels. The sentence is empty if each is its own."""
    merged = [f"{quoted(text)} is {quoted(level)}" for text, level in sorted(levels.items()) if level and text != level]
    return first_few(merged, 3)


def differs_in_case(levels: Mapping[str, str]) -> bool:
    return any(level and spelling_key(text, True) != spelling_key(level, True) for text, level in levels.items())


def refuse_doubtful_letters(table: Table, column: str, levels: Mapping[str, str]) -> None:
    """`m` and `M` may be one sex, or two letters of an alphabet."""
    for text, level in sorted(levels.items()):
        if len(level) == 1 and level.isalpha() and differs_in_case({text: level}):
            raise InvalidInputError(
                f"{table.name}, column {quoted(column)}: {quoted(text)} and {quoted(level)} could be one value or two; "
                "say which with --case ignore or --case keep"
            )
