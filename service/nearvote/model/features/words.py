"""The words of a text, in any script."""

import unicodedata
from functools import cache
from typing import Any

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_ASCII_FOLDED = "".join(each.lower() if each.isalnum() or each == "_" else " " for each in map(chr, range(128)))
"""For `str.translate`: a character of a word becomes its lower case, and any other a space."""

LEAST_KNOWN = 0.2
"""A text with a smaller share of known words counts as unseen. A number or a name in it may be known by chance."""


def words_of(text: str) -> list[str]:
    """In a script that sets no spaces between words, each character and each pair of characters counts as one."""
    if text.isascii():  # The same words, many times as fast.
        return text.translate(_ASCII_FOLDED).split()
    words, (runs, character) = [], _patterns()
    for run in runs.finditer(unicodedata.normalize("NFC", text).casefold()):
        if run[1]:
            characters = character.findall(run[0])
            words += [*characters, *map(str.__add__, characters, characters[1:])]
        else:
            words.append(run[0])
    return words


@cache
def _patterns() -> tuple[Any, Any]:
    """Of a run of letters, and of one character. They are made on first use, since few tables need them."""
    import regex

    # Unlike the standard library's, this \w takes in the vowel signs of scripts such as Devanagari and Tamil.
    return regex.compile(rf"([{_UNSPACED}]+)|[^\W{_UNSPACED}]+"), regex.compile(r"\X")
