"""Files and wire rows in, typed columns out.

`formats` cuts a file into blocks of raw cells, and `convert` gives cells a kind by the rules in `cells`.
`read_table` infers the kinds for training; a `Reader` applies them at prediction.
"""

from .formats import Source
from .raw import Batch, Cells, count_rows, flat
from .reader import Reader, Row
from .schema import Field, Schema
from .training import read_labels, read_table

__all__ = [
    "Batch",
    "Cells",
    "Field",
    "Reader",
    "Row",
    "Schema",
    "Source",
    "count_rows",
    "flat",
    "read_labels",
    "read_table",
]
