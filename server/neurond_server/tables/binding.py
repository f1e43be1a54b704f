"""Find which of a source's columns holds each column that a model needs."""

from collections.abc import Collection, Sequence
from itertools import islice
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from neurond.protocol.keys import fold
from neurond_server.tables import raw
from neurond_server.tables.parsing.splits import fits_split
from neurond_server.tables.parsing.vectors import vector_width
from neurond_server.tables.raw import Batch, Block, Cells
from neurond_server.tables.schema import Field, Schema, closest, match
from nn_core.data.columns import UNNAMED, Kind
from nn_core.errors import InputError, listed, quoted

# For each wanted name, the cells and how to read them. A vector may come as one part per number.
Parts: TypeAlias = list[tuple[Field, Cells]]
Bound: TypeAlias = dict[str, Parts]

_MOST_SPARE = 100  # unused columns that are checked for a misspelt key


def bind(
    block: Block, schema: Schema, wanted: Sequence[Field], keep: Collection[str], first_row: int
) -> Bound:
    """Bind by name. Position counts only where the source or the model has no names."""
    columns = block.columns
    pairs = match([field.name for field in wanted if field.name != UNNAMED], columns) if block.named else {}
    bound = {field.name: [(field, columns[pairs[field.name]])] for field in wanted if field.name in pairs}
    absent = [field for field in wanted if field.name not in bound]
    if not absent:
        return bound
    used = set(pairs.values())
    spare = {name: cells for name, cells in columns.items() if name not in used and name not in keep}
    layouts = [absent, list(schema.fields), [field for field in schema.fields if not field.label]]
    layouts = [[field for field in layout if field.name not in bound] for layout in layouts]
    layouts = [layout for layout in layouts if set(absent) <= set(layout)]
    if UNNAMED in spare:
        placed = _from_matrix(spare[UNNAMED], layouts, first_row)
    elif not block.named:
        placed = _by_position([dict(columns), spare], layouts)
    elif [field.name for field in absent] == [UNNAMED]:
        labels = match([field.name for field in schema.fields if field.label], spare).values()
        inputs = {name: cells for name, cells in spare.items() if name not in labels}
        vectors = {name: cells for name, cells in spare.items() if _width(cells)}
        if isinstance(columns, raw.Unordered) and len(spare) > 1 and not vectors:
            raise InputError("this model's inputs have no names; send each row as an array")
        placed = _by_position([inputs, spare, vectors], [absent])
    else:
        names = listed(field.name for field in absent if field.name != UNNAMED)
        unused = f" (unused: {listed(spare)})" if spare else ""
        scoring = all(field.label for field in absent)
        advice = "add the true answers" if scoring else "for a missing value, send null or an empty cell"
        raise InputError(f"there is no column {names}{unused}; {advice}")
    return bound | {field.name: placed[field.name] for field in absent}


def refuse_misspelt_keys(columns: Batch, schema: Schema, wanted: Sequence[Field], first_row: int) -> None:
    """A key that one row misspells would read as a missing value, beside a column that nobody uses."""
    if len(columns) <= len(wanted) or raw.count_rows(columns) < 2:
        return
    known = {fold(field.name) for field in schema.fields}
    spare = [name for name in columns if fold(name) not in known]
    gaps = {name: _gaps(columns[name]) for name in spare[:_MOST_SPARE]}
    if not (partial := [name for name in gaps if gaps[name].any() and not gaps[name].all()]):
        return
    pairs = match([field.name for field in wanted], columns)
    for field, name in ((field, pairs[field.name]) for field in wanted if field.name in pairs):
        if (absent := _gaps(columns[name])).all():
            continue
        stand_ins = [other for other in partial if (absent | gaps[other]).all()]
        # However it is spelt, a key is meant for a column if it fills its rare gaps with its kind of value.
        rare = absent.sum() <= max(1, len(absent) // 10)
        exact = (other for other in stand_ins if rare and (absent != gaps[other]).all())
        fitting = (
            other for other in exact if fits_split(field, raw.values(columns[other])[np.argmax(absent)])
        )
        if typo := closest(name, stand_ins) or next(fitting, None):
            row = first_row + int(np.argmin(gaps[typo])) + 1
            raise InputError(
                f"row {row} has the key {quoted(typo)} and no value for {quoted(name)}; correct the key, "
                "or remove it"
            )


def _gaps(cells: Cells) -> NDArray[np.bool_]:
    if isinstance(cells, np.ndarray):
        return np.asarray(np.isnan(cells if cells.ndim == 1 else cells.sum(axis=1)))
    return (
        np.array([cell is None for cell in cells])
        if isinstance(cells, list)
        else raw.distinct(cells).codes < 0
    )


def _from_matrix(matrix: Cells, layouts: list[list[Field]], first_row: int) -> Bound:
    only = layouts[0][0]
    if len(layouts[0]) == 1 and only.kind is Kind.VECTOR and _width(matrix) == only.width:
        return {only.name: [(only, matrix)]}
    first = matrix[0] if isinstance(matrix, list) and matrix else None
    width = len(first) if isinstance(first, list) else _width(matrix) or 0
    if width > max(sum(field.width for field in layout) for layout in layouts):
        raise _wrong_count(width, layouts)  # before it is taken apart, which would cost far more
    return _by_position([raw.split(matrix, first_row)], layouts)


def _by_position(choices: list[dict[str, Cells]], layouts: list[list[Field]]) -> Bound:
    for columns in choices:
        vectors = any(_width(cells) for cells in columns.values())
        for layout in layouts:
            if len(columns) == (len(layout) if vectors else sum(field.width for field in layout)):
                return _deal(columns, layout, spread=not vectors)
    raise _wrong_count(sum(_width(cells) or 1 for cells in choices[0].values()), layouts)


def _wrong_count(given: int, layouts: list[list[Field]]) -> InputError:
    expected = " or ".join(dict.fromkeys(str(sum(field.width for field in layout)) for layout in layouts))
    names = [field.name for field in layouts[0] if field.name != UNNAMED]
    advice = f"; name the columns, or send {listed(names)} in that order" if names else ""
    if given == 1:
        expected = expected.partition(" ")[0]
        advice = (
            f"; a flat list is one value for each row, so even a single row goes in a list of rows{advice}"
        )
    return InputError(
        f"each row has {given} value{'s' * (given != 1)}, but the model takes {expected}{advice}"
    )


def _deal(columns: dict[str, Cells], layout: list[Field], spread: bool) -> Bound:
    """Hand out columns in order. If `spread`, a vector takes one for each of its numbers."""
    queue = iter(columns.items())
    bound: Bound = {}
    for field in layout:
        if spread and field.kind is Kind.VECTOR:
            taken = [next(queue) for _ in range(field.width)]
            bound[field.name] = [(Field(name, Kind.NUMBER), cells) for name, cells in taken]
        else:
            bound[field.name] = [(field, next(queue)[1])]
    return bound


def _width(cells: Cells) -> int | None:
    """The width of a column of vectors; None for any other column."""
    if isinstance(cells, np.ndarray):
        return int(cells.shape[1]) if cells.ndim == 2 else None
    if isinstance(cells, list):  # which may begin with any number of missing vectors
        return vector_width(list(islice((cell for cell in cells if cell is not None), 8)))
    return vector_width(raw.values(cells[:8]))
