"""Encodes a few rows straight from Python values. Making a column of each name would take far longer."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nn_core.data.vocabulary import GAP_WORDS
from nn_core.features.encoder import Encoded, Encoder
from nn_core.features.terms import bags_of
from nn_core.kernels.layout import NO_BAGS

_USUAL_CELLS = 500  # of a column, whose codes are worked out beforehand


class RowEncoder:
    """Gives the same bits as its `Encoder`, which must be one that `takes_rows`.

    A row maps each column to a finite number or NaN, a label or None, or a count of microseconds.
    """

    def __init__(self, encoder: Encoder) -> None:
        assert encoder.takes_rows and encoder.scaling
        self._encoder, self._scaling = encoder, encoder.scaling
        numeric = list(zip(encoder.numeric, encoder.number_starts, strict=False))
        self._times = [(feature, slot) for feature, slot in numeric if feature.kind.is_temporal]
        self._number_names = [feature.name for feature, _ in numeric if not feature.kind.is_temporal]
        self._number_slots = np.array([slot for each, slot in numeric if not each.kind.is_temporal], int)
        self._coded_names = [feature.name for feature in encoder.coded]
        self._usual_codes = [
            {cell: feature.cell_to_code(cell)[0] for cell in feature.known_cells[:_USUAL_CELLS]}
            for feature in encoder.coded
        ]

    def encode(self, rows: Sequence[Mapping[str, Any]]) -> Encoded:
        encoder, unknown = self._encoder, dict[str, int]()
        rows = self._without_gap_words(rows)
        x = np.empty((len(rows), encoder.width), np.float32)
        self._scaling.apply(self._numbers(rows), x, encoder.monotone_slots)
        first_bag = encoder.width - len(encoder.terms)
        x[:, encoder.numbers : first_bag] = [self._codes(row, unknown) for row in rows]
        if not encoder.terms:
            return Encoded(x, unknown, NO_BAGS)
        x[:, first_bag:] = np.arange(len(encoder.terms) * len(rows)).reshape(-1, len(rows)).T
        texts = [(terms, [row[name] for row in rows]) for name, terms in encoder.terms.items()]
        return Encoded(x, unknown, bags_of(texts, encoder.term_weights))

    def count_unknown(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, int]:
        """The `unknown` that encoding these rows would give."""
        unknown: dict[str, int] = {}
        for row in self._without_gap_words(rows):
            self._codes(row, unknown)
        return unknown

    def _without_gap_words(self, rows: Sequence[Mapping[str, Any]]) -> Sequence[Mapping[str, Any]]:
        if not (names := self._encoder.with_gap_words):
            return rows
        return [{**row, **{name: None for name in names if row[name] in GAP_WORDS}} for row in rows]

    def _numbers(self, rows: Sequence[Mapping[str, Any]]) -> np.ndarray:
        numbers = np.array([[*map(row.__getitem__, self._number_names)] for row in rows], float)
        if not self._times:
            return numbers
        raw = np.empty((len(rows), self._encoder.number_starts[-1]))
        raw[:, self._number_slots] = numbers
        for feature, slot in self._times:
            column = np.array([row[feature.name] for row in rows], feature.kind.dtype)
            raw[:, slot : slot + feature.numbers] = feature.to_numbers(column)
        return raw

    def _codes(self, row: Mapping[str, Any], unknown: dict[str, int]) -> list[float | None]:
        """A row's codes. Its cells that training never saw are counted in `unknown`."""
        codes = [*map(dict.get, self._usual_codes, map(row.__getitem__, self._coded_names))]
        while None in codes:
            feature = self._encoder.coded[slot := codes.index(None)]
            codes[slot], is_unknown = feature.cell_to_code(row[feature.name])
            if is_unknown:
                unknown[feature.name] = unknown.get(feature.name, 0) + 1
        return codes
