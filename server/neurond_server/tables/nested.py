"""Turns a column of objects into one column for each key: {"age": 31} under `user` becomes `user.age`."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from neurond.protocol.keys import Keys, fold
from neurond_server.tables import raw
from neurond_server.tables.parsing.cells import is_missing
from neurond_server.tables.parsing.lists import structure
from neurond_server.tables.raw import Block, Cells
from neurond_server.tables.schema import closest, match
from nn_core.data.columns import UNNAMED
from nn_core.errors import InputError, quoted

_MOST_KEYS = 1000  # beyond this, the keys are data, such as ids, and not the names of columns


def expand_all(blocks: Iterator[Block], whole: Collection[str]) -> Iterator[Block]:
    """Expand every column of objects in a training table, but for those named in `whole`."""
    skipped, expanded = {UNNAMED, *map(fold, whole)}, dict[str, Keys]()
    for block in blocks:
        columns: dict[str, Cells] = {}
        for name, cells in block.columns.items():
            leaves = {name: cells}
            if name in expanded or (fold(name) not in skipped and _holds_objects(cells)):
                try:
                    leaves = _leaves(name, cells, keys := expanded.get(name) or Keys())
                    expanded[name] = keys
                except _TooManyKeysError:
                    if name in expanded:
                        raise
                    skipped.add(fold(name))
            columns |= leaves
        yield replace(block, columns=columns) if expanded else block


def expand_wanted(block: Block, wanted: Collection[str]) -> Block:
    """Add the wanted dotted columns that the block holds inside objects. A key that is absent is missing."""
    dotted = [name for name in wanted if "." in name and name not in block.columns]
    if not dotted:
        return block
    paired = match(wanted, block.columns)
    added: dict[str, Cells] = {}
    for parent, cells in block.columns.items():
        names = [name for name in dotted if name not in paired and fold(name).startswith(f"{fold(parent)}.")]
        if not names or parent in paired.values():
            continue
        leaves = _leaves(parent, cells, Keys())
        found = match(wanted, leaves)
        spare = [leaf for leaf in leaves if leaf not in found.values()]
        for name in (name for name in names if name not in found):
            if scalar := next((leaf for leaf in spare if fold(name).startswith(f"{fold(leaf)}.")), None):
                raise InputError(f"column {quoted(scalar)} must hold objects, for {quoted(name)}")
            keys = [leaf[len(parent) + 1 :] for leaf in spare]
            if typo := closest(name[len(parent) + 1 :], keys):
                raise InputError(f"there is no column {quoted(name)} (unused: {quoted(f'{parent}.{typo}')})")
            added[name] = [None] * len(cells)
        added |= leaves
    return replace(block, columns={**added, **block.columns}) if added else block


class _TooManyKeysError(InputError):
    pass


def _holds_objects(cells: Cells) -> bool:
    if isinstance(cells, pa.Array) and raw.byte_values(cells).max(initial=0) < ord("{"):
        return False
    texts = [text for text in raw.strings(cells)[:200] if not is_missing(text)]
    objects = [structure(text) for text in texts if text != "{}"]
    return 2 * sum(isinstance(each, dict) for each in objects) > len(objects)


def _leaves(name: str, cells: Cells, keys: Keys) -> dict[str, Cells]:
    """The columns inside a column. A cell that is not an object stays under the column's own name."""
    rows = keys.respell([dict(_walk(name, _opened(cell))) for cell in raw.values(cells)])
    names = dict.fromkeys(key for row in rows for key in row)
    if len(names) > _MOST_KEYS:
        raise _TooManyKeysError(f"the objects in column {quoted(name)} have over {_MOST_KEYS:,} keys")
    return {leaf: [row.get(leaf) for row in rows] for leaf in names}


def _opened(cell: Any) -> Any:
    opened = structure(cell)
    return opened if isinstance(opened, dict) else None if opened == [] or is_missing(cell) else cell


def _walk(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    value = structure(value) if isinstance(value, dict) else value  # a Spark vector is a list
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _walk(f"{path}.{key}", inner)
    elif value is not None:
        yield path, raw.flat(value)
