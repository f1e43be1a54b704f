"""From texts to bags of terms, by the arithmetic of `kernels/terms.py`.

Standard ONNX cannot take a text apart into characters, so that one step is ONNX Runtime's Tokenizer.
"""

from typing import NamedTuple

import numpy as np

from nn_core.data.vocabulary import GAP_WORDS
from nn_core.export.categories import look_up
from nn_core.export.graph import RUNTIME, Graph, text
from nn_core.features.terms import Terms
from nn_core.kernels import terms as method
from nn_core.kernels.layout import Floats
from nn_core.kernels.terms import SPACE

_END = np.iinfo(np.int64).max
_SURROGATES = range(0xD800, 0xE000)  # which UTF-8 cannot hold


class Bag(NamedTuple):
    """Each row's terms, padded with weights of 0. A made-up first row keeps every step from being empty."""

    terms: str  # (rows + 1, most terms)
    weights: str  # (rows + 1, 1, most terms)

    def embedded(self, graph: Graph, table: Floats) -> str:
        sums = graph.op("MatMul", self.weights, graph.op("Gather", table, self.terms))
        return graph.op("Slice", graph.op("Flatten", sums), [1], [_END])


class _Sequence(NamedTuple):
    """The values of all rows, end to end, and the row of each."""

    values: str
    rows: str

    def where(self, graph: Graph, kept: str) -> "_Sequence":
        return _Sequence(*(graph.op("Compress", each, kept, axis=0) for each in self))


def bag_of(graph: Graph, known: Terms, cells: str, gap_words: bool) -> Bag:
    op = graph.op
    if gap_words:
        is_gap = op("Equal", look_up(graph, cells, dict.fromkeys(sorted(GAP_WORDS), 1)), 1)
        cells = op("Where", is_gap, text(""), cells)
    texts = op("Concat", text(["x"]), op("Reshape", cells, [-1]), axis=0)
    symbols = _symbols(graph, known, texts)
    sorts = [*_words_and_pairs(graph, symbols), *(_runs(graph, symbols, run) for run in method.RUNS)]
    keys, rows = (op("Concat", *parts, axis=0) for parts in zip(*sorts, strict=True))
    indices = look_up(graph, keys, {int(key): index for index, key in enumerate(known.keys.tolist())})
    found = _Sequence(indices, rows).where(graph, op("GreaterOrEqual", indices, 0))
    entries = op("Concat", [0], op("Add", op("Mul", found.rows, len(known)), found.values), axis=0)
    entries = op("Unique", entries, sorted=1)
    terms, rows = op("Mod", entries, len(known)), op("Div", entries, len(known))

    counts = _sums(graph, op("Expand", 1, op("Shape", rows)), rows, op("Shape", texts))
    places = op("Sub", _indices(graph, rows), op("Gather", op("CumSum", counts, 0, exclusive=1), rows))
    shape = op("Concat", op("Shape", texts), op("ReduceMax", counts), axis=0)
    cells = graph.beside([op("Unsqueeze", each, [1]) for each in (rows, places)])
    weights = op("Gather", known.weights.astype(np.float32), terms)
    weights = op("Unsqueeze", op("ScatterND", op("Expand", np.float32(0), shape), cells, weights), [1])
    lengths = op("Max", op("ReduceL2", weights, [2]), np.float32(1e-15))
    return Bag(op("ScatterND", op("Expand", 0, shape), cells, terms), op("Div", weights, lengths))


def _symbols(graph: Graph, known: Terms, texts: str) -> _Sequence:
    """Each text's symbols, with one space at each end and for each run of spaces."""
    op = graph.op
    characters = op("Tokenizer", texts, domain=RUNTIME, separators=[""], mark=0, mincharnum=1, pad_value=" ")
    pairs = zip(known.characters.astype(int).tolist(), known.symbols.astype(int).tolist(), strict=True)
    alphabet = {chr(code): symbol for code, symbol in pairs if code not in _SURROGATES}
    grid = look_up(graph, op("Slice", characters, [0], [method.LONGEST_TEXT], [1]), alphabet, method.OTHER)
    # What comes before each symbol. Before the opening space comes something else, so that it stays.
    before = op("Pad", op("Pad", grid, [0, 1, 0, 0], SPACE), [0, 1, 0, 0], 0)
    grid = op("Pad", grid, [0, 1, 0, 1], SPACE)
    kept = op("Not", op("And", op("Equal", grid, SPACE), op("Equal", before, SPACE)))
    rows = op("Expand", op("Unsqueeze", _indices(graph, texts), [1]), op("Shape", grid))
    return _Sequence(op("Reshape", grid, [-1]), op("Reshape", rows, [-1])).where(
        graph, op("Reshape", kept, [-1])
    )


def _words_and_pairs(graph: Graph, symbols: _Sequence) -> tuple[_Sequence, _Sequence]:
    op = graph.op
    joined = op("Mul", op("Mod", symbols.values, 2), op("Mod", _ahead(graph, symbols.values, 1), 2))
    inked = op("Not", op("Equal", symbols.values, SPACE))
    letters, ends = symbols.where(graph, inked), op("Compress", op("Sub", 1, joined), inked, axis=0)
    positions, word_of = _indices(graph, ends), op("CumSum", ends, 0, exclusive=1)
    last_letters, rows = _Sequence(positions, letters.rows).where(graph, graph.cast(ends, bool))
    places = op("Sub", positions, op("Gather", _behind(graph, op("Add", last_letters, 1)), word_of))
    factors = op("Gather", np.append(method.WORD_FACTORS, 0), op("Min", places, method.LONGEST_WORD))
    words = _sums(graph, op("Mul", letters.values, factors), word_of, op("Shape", rows))
    previous = op("Where", op("Equal", _behind(graph, rows), rows), _behind(graph, words), 0)
    pairs = op("Add", op("Mul", op("Mod", previous, method.PAIR_MODULUS), method.PAIR_FACTOR), words)
    return _Sequence(_keys(graph, words, method.WORD), rows), _Sequence(
        _keys(graph, pairs, method.PAIR), rows
    )


def _runs(graph: Graph, symbols: _Sequence, run: int) -> _Sequence:
    """Two spaces lie between texts, so a run with no space inside it never spans two."""
    op, factors = graph.op, method.RUN_FACTORS[method.RUNS.index(run)]
    shifted = [_ahead(graph, symbols.values, place) for place in range(run)]
    total = op("Mul", shifted[0], factors[0])
    for values, factor in zip(shifted[1:], factors[1:], strict=False):
        total = op("Add", total, op("Mul", values, factor))
    broken = op("Or", op("Equal", shifted[1], SPACE), op("Equal", shifted[-2], SPACE))
    return _Sequence(_keys(graph, total, method.RUN), symbols.rows).where(graph, op("Not", broken))


def _keys(graph: Graph, totals: str, sort: int) -> str:
    return graph.op("Add", graph.op("Mul", graph.op("Mod", totals, method.KEY_MODULUS), method.SORTS), sort)


def _ahead(graph: Graph, symbols: str, steps: int) -> str:
    return graph.op("Slice", graph.op("Pad", symbols, [0, steps], SPACE), [steps], [_END])


def _behind(graph: Graph, values: str) -> str:
    return graph.op("Slice", graph.op("Pad", values, [1, 0]), [0], [-1])


def _indices(graph: Graph, values: str) -> str:
    return graph.op("Range", 0, graph.op("Size", values), 1)


def _sums(graph: Graph, values: str, groups: str, shape: str) -> str:
    return graph.op("ScatterElements", graph.op("Expand", 0, shape), groups, values, reduction="add")
