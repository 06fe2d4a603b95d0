"""When two spellings are one level of a category, or one class."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import partial

import numpy as np
from numpy.typing import NDArray

from nearvote.model.features.cells import BOOLEANS
from nearvote.model.features.moments import parse_date, parse_seconds

_WHOLE = re.compile(r"\+?(-?[0-9]+)(?:[.,]0|\.0*)?")
_NUMBER = re.compile(r"[-+]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40})(?:e[-+]?[0-9]{1,2})?")
_MOMENT = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_CLOCK = re.compile(r"-?pt?[0-9]|.{0,20}[0-9]:[0-9]{2}")


def unquoted(text: str) -> str:
    """Weka and SQL dumps put text in single quotes, which a CSV reader leaves on."""
    return text[1:-1].strip() if len(text) > 2 and text[0] == text[-1] == "'" else text


def _with_single_spaces(text: str) -> str:
    return " ".join(text.split())


def spelling_key(text: str, keeps_case: bool = False) -> str:
    """It is the same for `Yes` and `'yes'`, for `1` and `1.0`, and for both ways to store `ü`. `007` is not `7`."""
    text = unquoted(_with_single_spaces(unicodedata.normalize("NFC", text)))
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    folded = text.casefold()
    return text if keeps_case and folded not in BOOLEANS else folded


def value_key(text: str) -> str | None:
    """It is the same for all that a program may make of one value: `02139` and 2139, `True` and 1, 0.1 in float32."""
    text = spelling_key(text)
    if text in BOOLEANS:
        return str(int(BOOLEANS[text]))
    if _NUMBER.fullmatch(text):
        number = Decimal(text)
        return str(int(number)) if number == int(number) else repr(float(np.float32(number)))
    with suppress(ValueError, OverflowError):
        if _MOMENT.match(text):
            return f"at {parse_date(text.upper(), None)}"
        if _CLOCK.match(text):
            return f"for {parse_seconds(text.upper())}"
    return None


def commonest_spellings(counts: Mapping[str, int], keeps_case: bool) -> dict[str, str]:
    """For each spelling, the commonest one of its level. Among equals it is the shortest."""
    keys = {text: spelling_key(text, keeps_case) for text in counts}
    if set(keys.values()) <= {*BOOLEANS, "0", "1"}:
        keys = {text: value_key(text) or "" for text in counts}
    ranked = sorted(counts, key=lambda text: (counts[text], -len(text), text))
    commonest = {keys[text]: unquoted(text) for text in ranked}
    return {text: commonest[key] for text, key in keys.items()}


class Levels:
    """Finds a text among known levels or classes, by the strictest likeness that singles one out."""

    def __init__(self, levels: Iterable[str | None], keeps_case: bool = False) -> None:
        self._keys: list[Callable[[str], str | None]] = [
            str,
            _with_single_spaces,
            partial(spelling_key, keeps_case=True),
            partial(spelling_key, keeps_case=keeps_case),
            value_key,
        ]
        self._places: list[dict[str | None, int | None]] = [{} for _ in self._keys]
        for place, level in enumerate(levels):
            for key_of, places in zip(self._keys, self._places, strict=True):
                if level and (key := key_of(level)):
                    places[key] = None if key in places else place

    def find(self, text: str) -> int | None:
        return next((place for _, place in self.matches(text) if place is not None), None)

    def matches(self, text: str) -> Iterator[tuple[str, int | None]]:
        """From the strictest likeness to the loosest: the text's key, and the one level that has it too, if any."""
        for key_of, places in zip(self._keys, self._places, strict=True):
            if key := key_of(text):
                yield key, places.get(key)


def identifier_keys(texts: Iterable[str]) -> NDArray[np.uint64]:
    """A digest of each identifier, which stands in for it wherever only equality matters. A blank one gives 0."""
    keys = (spelling_key(text, keeps_case=True).encode(errors="replace") for text in texts)
    digests = (hashlib.blake2b(key, digest_size=8, person=b"nearvote").digest() if key else bytes(8) for key in keys)
    return np.frombuffer(b"".join(digests), "<u8")
