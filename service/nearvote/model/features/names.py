"""How a name that someone gives is matched to a column's, in tables, options and requests alike."""

import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches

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
