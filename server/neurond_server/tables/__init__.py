"""Files and wire rows in, typed columns out.

`formats` cuts a file into blocks of raw cells. `parsing` has one parser for each kind of column.
`read_table` infers the kinds for training; a `Reader` applies them at prediction.
"""

from neurond_server.tables.raw import Batch, Cells, count_rows, flat
from neurond_server.tables.reader import Reader, Row
from neurond_server.tables.remarks import Remark, sentences
from neurond_server.tables.schema import Field, Schema
from neurond_server.tables.source import File, ReadOptions, Source
from neurond_server.tables.training import read_labels, read_table

__all__ = [
    "Batch",
    "Cells",
    "Field",
    "File",
    "ReadOptions",
    "Reader",
    "Remark",
    "Row",
    "Schema",
    "Source",
    "count_rows",
    "flat",
    "read_labels",
    "read_table",
    "sentences",
]
