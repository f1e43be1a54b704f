"""Decide whether a source writes decimal commas or points, and the day or the month first."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neurond_server.tables import raw
from neurond_server.tables.parsing import cells as rules
from neurond_server.tables.raw import Cells
from neurond_server.tables.schema import Field, Notation
from nn_core.data.columns import Kind

_CHOICES = {
    Kind.NUMBER: (rules.read_number, (Notation.POINT, Notation.COMMA)),
    Kind.DATE: (rules.read_date, (Notation.DAY_FIRST, Notation.MONTH_FIRST)),
}


class Evidence:
    """What the cells of one source have shown so far.

    A column's own cells count most, then its siblings, then the separator. The training file, whose
    notation is on the field, breaks ties.
    """

    def __init__(self, separator: str, training_separator: str) -> None:
        self._separator = separator
        self._like_training = separator in ("", training_separator)
        self._shown: dict[Notation, set[str]] = {notation: set() for notation in Notation}
        self._settled: dict[str, Notation] = {}
        self._doubts: dict[str, str] = {}  # a cell with two readings

    @property
    def in_doubt(self) -> bool:
        """Whether reading further could change the meaning of a cell already seen."""
        return any(name not in self._settled for name in self._doubts)

    def observe(self, field: Field, cells: Cells) -> None:
        if field.kind not in _CHOICES or field.name in self._settled:
            return
        read, choices = _CHOICES[field.kind]
        for cell in _witnesses(cells, field.kind):
            text = cell.strip().removesuffix(field.unit).rstrip()
            first, second = (read(text, notation) for notation in choices)
            if (first is None) != (second is None):
                self._settled[field.name] = notation = choices[first is None]
                self._shown[notation].add(field.name)
                return
            if first != second:
                self._doubts[field.name] = text
            elif first is None and not rules.is_missing(text):
                return  # not of this kind, so no witness

    def forget(self, name: str) -> None:
        self._settled.pop(name, None)
        self._doubts.pop(name, None)
        for names in self._shown.values():
            names.discard(name)

    def notation(self, field: Field) -> Notation | None:
        """How to read the cells observed. Once it has resolved a doubt, the answer stays."""
        if field.name in self._doubts and field.name not in self._settled:
            guess = self.of_siblings(field.kind) or self._by_custom(field, self._doubts[field.name])
            if guess:
                self._settled[field.name] = guess
        return self._settled.get(field.name)

    def of_siblings(self, kind: Kind) -> Notation | None:
        """The notation that the columns of a kind agree on."""
        if kind not in _CHOICES:
            return None
        shown = [notation for notation in _CHOICES[kind][1] if self._shown[notation]]
        return shown[0] if len(shown) == 1 else None

    def _by_custom(self, field: Field, cell: str) -> Notation | None:
        if field.notation and self._like_training:
            return field.notation
        # Spreadsheets use semicolons in the countries that write decimal commas, and those put the day first.
        continental = self._separator == ";"
        if field.kind is Kind.DATE:
            return Notation.DAY_FIRST if continental or self._shown[Notation.COMMA] else field.notation
        if self._separator == ",":
            return Notation.POINT
        if "," in cell:
            return Notation.COMMA if continental else field.notation
        return field.notation or (None if continental else Notation.POINT)


def _witnesses(cells: Cells, kind: Kind) -> Iterable[str]:
    """The cells that might show a notation."""
    if isinstance(cells, np.ndarray):
        return ()
    if kind is Kind.NUMBER and isinstance(cells, pa.Array):
        _, data = raw.characters(cells)
        if b"." not in data and b"," not in data:
            return ()
        marked = cells.filter(pc.match_substring_regex(cells, "[.,]"))
        return (cell.as_py() for cell in marked[:1000])
    levels = cells if isinstance(cells, list) else raw.distinct(cells).levels
    return (cell for cell in levels if isinstance(cell, str) and not rules.starts_like_iso(cell))
