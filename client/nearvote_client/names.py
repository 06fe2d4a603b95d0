"""Column names: how they are made up, and how a given name is matched to one, in tables, options and requests alike."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache

from nearvote_client.errors import InvalidInputError, quoted

INDEX_NAMES = ("", "Unnamed: 0", "__index_level_0__")
"""What pandas and R call a column of row labels."""

_MOST_COMPARED = 100
"""Of letters in a name, since looking for a similar one takes time that grows with the square of its length."""


def fold(name: str) -> str:
    """The name without what people do not mean to tell columns apart by: case, outer spaces and Unicode form."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


class Names:
    def __init__(self, names: Iterable[str]) -> None:
        self._by_folded: dict[str, list[str]] = {}
        for name in dict.fromkeys(names):
            self._by_folded.setdefault(fold(name), []).append(name)

    def find(self, name: str) -> str | None:
        """`name` itself if it is among these, or else the only one that folds to the same."""
        alike = self._by_folded.get(fold(name), [])
        if name in alike:
            return name
        return alike[0] if len(alike) == 1 else None

    def similar_to(self, name: str) -> list[str]:
        """The names that someone who wrote `name` most likely meant, if any."""
        shortened = {folded[:_MOST_COMPARED]: alike for folded, alike in self._by_folded.items()}
        closest = get_close_matches(fold(name)[:_MOST_COMPARED], shortened, n=1)
        return shortened[closest[0]] if closest else []


@lru_cache(maxsize=64)
def places_of(features: tuple[str, ...], given: tuple[str, ...]) -> tuple[int, ...]:
    """For each feature, its place among the names that a caller gave. Other names are ignored."""
    names, counts, exact = Names(given), Counter(given), set(features)
    place_of = {name: place for place, name in enumerate(given)}
    places = []
    for feature in features:
        found = names.find(feature)
        if found is None or (found != feature and found in exact):
            if sum(fold(name) == fold(feature) for name in given if name not in exact) > 1:
                raise InvalidInputError(f"feature {quoted(feature)} is given twice")
            similar = Names([name for name in given if name not in exact][:100]).similar_to(feature)
            hint = f"; got {quoted(similar[0])}" if similar else ""
            raise InvalidInputError(f"feature {quoted(feature)} is missing{hint}")
        if counts[found] > 1:
            raise InvalidInputError(f"feature {quoted(feature)} is given twice")
        places.append(place_of[found])
    return tuple(places)


def positional(index: int) -> str:
    return f"c{index + 1}"


def is_positional(name: str) -> bool:
    return fold(name).startswith("c") and fold(name)[1:].isdigit()


def named(written: Iterable[str]) -> list[str]:
    """A blank name becomes the name of its position."""
    return [name if name.strip() else positional(index) for index, name in enumerate(written)]


def distinct_names(written: Iterable[str], where: str, remedy: str = "rename one") -> list[str]:
    """Name blank columns by position, and refuse a name that is used twice."""
    names = named(written)
    for name, count in Counter(names).items():
        if count > 1:
            raise InvalidInputError(f"{where}: {count} columns are named {quoted(name)}; {remedy}")
    return names
