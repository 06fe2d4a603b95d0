"""Column names: how they are checked and made up."""

from collections import Counter
from collections.abc import Iterable

from nearvote.model.features.names import fold
from nearvote_client.errors import InvalidInputError

INDEX_NAMES = ("", "Unnamed: 0", "__index_level_0__")
"""What pandas and R call a column of row labels."""


def positional(index: int) -> str:
    return f"c{index + 1}"


def is_positional(name: str) -> bool:
    return fold(name).startswith("c") and fold(name)[1:].isdigit()


def distinct_names(written: Iterable[str], where: str, remedy: str = "rename one") -> list[str]:
    """Name blank columns by position, and refuse a name that is used twice."""
    names = [name if name.strip() else positional(index) for index, name in enumerate(written)]
    for name, count in Counter(names).items():
        if count > 1:
            raise InvalidInputError(f'{where}: {count} columns are named "{name}"; {remedy}')
    return names
