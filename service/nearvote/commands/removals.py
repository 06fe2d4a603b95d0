"""Reads which rows `update --remove` names."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from nearvote.options import ReadOptions
from nearvote.tables import read_table
from nearvote_client.errors import InvalidInputError, quoted
from nearvote_client.names import fold

_FILE_NAME = re.compile(r"(?i)\.(?:txt|csv|tsv|lst|list|ids|dat|jsonl?|xlsx?|parquet|feather|gz|zip)$|^(?:\.{0,2}|~)/")


def names_to_remove(entries: Sequence[str], known: set[str], id_column: str | None, options: ReadOptions) -> list[str]:
    """Each entry is an id, several with commas, or a file."""
    names: list[str] = []
    for entry in entries:
        if entry in known:
            names.append(entry)
        elif entry == "-" or os.access(os.path.expanduser(entry), os.R_OK):  # noqa: PTH111  # An id need not be a valid path.
            names += _names_in(Path(entry).expanduser(), id_column, options)
        elif _FILE_NAME.search(entry):
            raise InvalidInputError(f"--remove {entry}: there is no such file, so nothing was changed")
        else:
            names += entry.split(",")
    return [name for name in dict.fromkeys(map(str.strip, names)) if name]


def _names_in(path: Path, id_column: str | None, options: ReadOptions) -> list[str]:
    """A list with one id on each line, or a table that has the id column."""
    if path.is_file() and path.stat().st_size < 16 and not path.read_bytes().strip():
        return []
    table = read_table(path, ReadOptions(header=False, separator="tab", encoding=options.encoding))
    if not table.has_header and id_column and path.is_file():
        first_row = (part for column in table.columns for part in re.split("[,;|]", table.texts(column)[0] or ""))
        if fold(id_column) in (fold(part.strip('"')) for part in first_row):
            if len(table) == 1:
                return []
            table = read_table(path, ReadOptions(encoding=options.encoding), expect=[id_column])
    column = table.find(id_column or "") or (table.columns[0] if len(table.columns) == 1 else None)
    if column is None:
        wanted = f"a column {quoted(id_column)}" if id_column else "one column of row numbers"
        raise InvalidInputError(
            f"{table.name} has {len(table.columns):,} columns; --remove takes a list, or a table with {wanted}"
        )
    return table.texts(column).drop_nulls().to_list()
