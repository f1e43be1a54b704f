"""Decide whether a source writes decimal commas or points, and the day or the month first."""

import re

from neurond_server.tables.parsing.convert import PARSERS
from neurond_server.tables.parsing.units import is_currency
from neurond_server.tables.raw import Cells
from neurond_server.tables.schema import LIST_SPLITS, Field, Notation
from neurond_server.tables.source import ReadOptions
from nn_core.data.columns import Kind

_MOST_WORDS = 1000
_POINT_THEN_UNIT = re.compile(r"\.\d{3}\s*([^\d\s]+)\s*$")


class Evidence:
    """What the cells of one source have shown so far.

    What the user said comes first, then a column's own cells, then the other columns, then the separator.
    The training file, whose notation is on the field, breaks ties.
    """

    def __init__(self, separator: str, training_separator: str, options: ReadOptions | None = None) -> None:
        self._asked = {Kind.NUMBER: options.decimal_mark, Kind.DATE: options.date_order} if options else {}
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
        if field.kind is Kind.IGNORED or field.name in self._settled or self.asked(field.kind):
            return
        parser, misfits = PARSERS[field.kind], 0
        choices = parser.notations
        if field.split in LIST_SPLITS or field.notation not in (None, *choices):
            return
        for text in parser.witnesses(cells):
            first, second = (parser.reading(text.strip(), notation) for notation in choices)
            if (first is None) != (second is None):
                self._settled[field.name] = notation = choices[first is None]
                self._shown[notation].add(field.name)
                return
            if first != second:
                self._doubts[field.name] = text
            elif first is None and (misfits := misfits + 1) > _MOST_WORDS:
                return  # the column is not of this kind

    def asked(self, kind: Kind) -> Notation | None:
        return self._asked.get(kind)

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
        return self.asked(field.kind) or self._settled.get(field.name)

    def of_siblings(self, kind: Kind) -> Notation | None:
        """The notation that the columns of a kind agree on."""
        shown = [notation for notation in PARSERS[kind].notations if self._shown[notation]]
        return shown[0] if len(shown) == 1 else None

    def _by_custom(self, field: Field, cell: str) -> Notation | None:
        if field.notation and self._like_training:
            return field.notation
        # Spreadsheets use semicolons in the countries that write decimal commas, and those put the day first.
        continental = self._separator == ";"
        if field.kind is Kind.DATE:
            return Notation.DAY_FIRST if continental or self._shown[Notation.COMMA] else field.notation
        # Money seldom has three decimals, and countries that put the currency last often group by points.
        if (amount := _POINT_THEN_UNIT.search(cell)) and is_currency(amount[1]):
            return field.notation
        if self._separator == ",":
            return Notation.POINT
        if "," in cell:
            return Notation.COMMA if continental else field.notation
        if continental:  # a training file of another make does not outweigh the semicolons
            return field.notation if field.notation is Notation.COMMA else None
        return field.notation or Notation.POINT
