"""Reads tables as people save them, and writes CSV that is safe to open in a spreadsheet.

Text passes through `decoding` (bytes to UTF-8), `records` (lines to fields) and `layout` (which fields are the
table), driven by `delimited`; `workbooks` and `formats` read the rest. Cells stay as written until a `Table` is
asked for a column as numbers, dates or texts.
"""

from nearvote.tables.column import Kind
from nearvote.tables.reading import Source, partitions, read_batches, read_table
from nearvote.tables.table import Table
from nearvote.tables.writing import write_csv

__all__ = ["Kind", "Source", "Table", "partitions", "read_batches", "read_table", "write_csv"]
