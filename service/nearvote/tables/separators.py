"""Works out what separates the fields of a text file."""

from collections.abc import Sequence

from nearvote.tables.layout import MAX_TITLE_LINES, is_value, usual_width
from nearvote.tables.records import NO_SEPARATOR, SPACES, Record, sample_records
from nearvote_client.errors import InvalidInputError
from nearvote_client.names import fold

# Among equals the first wins: commas and spaces are the likeliest to be part of a cell.
CANDIDATES = ("\t", ";", "|", ",", SPACES)


def named_separator(option: str) -> str:
    separator = {"tab": "\t", "\\t": "\t", "space": SPACES}.get(option, option)
    if len(separator) != 1 or separator in '"\r\n':
        raise InvalidInputError(f"--separator must be one character, 'tab' or 'space', not {option!r}")
    return separator


def find_separator(head: bytes, expect: Sequence[str]) -> str:
    """Choose by expected names found, then by how evenly the lines split, then by how many fields are values."""
    wanted = set(map(fold, expect))
    scores: dict[str, tuple[int, float, float]] = {}
    for separator in CANDIDATES:
        records = sample_records(head, separator)
        if not records:
            return separator
        if (width := usual_width(records)) == 1:
            continue
        even = sum(len(record.fields) == width for record in records) / len(records)
        fields = [field for record in records[-20:] for field in record.fields[:50]]
        values = sum(map(is_value, fields)) / len(fields)
        # Prose has spaces too, so they need numbers between them, or a perfect grid that nothing else explains.
        if separator != SPACES or values >= 0.25 or (even == 1 and not scores):
            scores[separator] = (_names_found(records, wanted), even, values)
    best = max(scores, key=scores.__getitem__, default=NO_SEPARATOR)
    if best != NO_SEPARATOR:
        first, *others = sample_records(head, best)
        # An expected name alone on the first line heads a single column, unless it is a title above the header.
        if len(first.fields) == 1 and _names_found([first], wanted) and not _names_found(others, wanted):
            return NO_SEPARATOR
    return best


def _names_found(records: Sequence[Record], wanted: set[str]) -> int:
    found = (len(wanted.intersection(map(fold, record.fields))) for record in records[:MAX_TITLE_LINES])
    return max(found, default=0) if wanted else 0
