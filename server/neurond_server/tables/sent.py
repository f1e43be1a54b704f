"""Rows as a caller sent them, in a form that means the same beside any other caller's."""

from contextlib import suppress

import numpy as np

from neurond_server.tables import raw
from neurond_server.tables.binding import Bound
from neurond_server.tables.parsing.convert import PARSERS, convert
from neurond_server.tables.parsing.evidence import Evidence
from neurond_server.tables.raw import Batch, Block, Cells
from neurond_server.tables.schema import LIST_SPLITS, Field, Notation
from nn_core.data.columns import UNNAMED, Categories, Kind
from nn_core.errors import InputError

_WITH_POINT = str.maketrans({".": None, ",": "."})


def as_sent(block: Block, bound: Bound, evidence: Evidence) -> Batch:
    """All of a block's columns. The bound ones get the model's names, decimal points and ISO dates."""
    used = {id(cells) for parts in bound.values() for _, cells in parts}
    sent = {
        name: cells
        for name, cells in block.columns.items()
        if block.named and name != UNNAMED and id(cells) not in used
    }
    for name, parts in bound.items():
        if len(parts) > 1:  # a vector that came as one column for each number
            numbers = [convert(cells, part, evidence.notation(part)) for part, cells in parts]
            sent[name] = np.column_stack([np.asarray(each) for each in numbers])
        else:
            field, cells = parts[0]
            sent[name] = _unambiguous(cells, field, evidence.notation(field))
    return sent


def _unambiguous(cells: Cells, field: Field, notation: Notation | None) -> Cells:
    if field.kind is Kind.DATE and notation and not field.split:
        with suppress(InputError):  # several callers' rows, which differ in their order of day and month
            return convert(cells, field, notation)
    if field.kind is Kind.NUMBER and notation is Notation.COMMA and field.split not in LIST_SPLITS:
        coded, reading = raw.distinct(cells), PARSERS[Kind.NUMBER].reading
        levels = [
            cell.translate(_WITH_POINT) if isinstance(cell, str) and reading(cell.strip(), notation) else cell
            for cell in coded.levels
        ]
        return Categories(coded.codes, levels)
    return cells
