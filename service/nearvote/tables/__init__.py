"""Reads tables as people save them, and writes CSV that is safe to open in a spreadsheet.

`reading` tells the format. Text passes through `decoding` (bytes to UTF-8), `records` (lines to fields) and `layout`
(which fields are the table), driven by `delimited`; each other format has its module. Cells stay as written until
`kinds` describes a column and a feature reads it.
"""

from nearvote.tables.reading import Source, read_batches, read_table
from nearvote.tables.table import Table
from nearvote.tables.writing import write_csv

__all__ = ["Source", "Table", "read_batches", "read_table", "write_csv"]
