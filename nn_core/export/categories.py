"""From text to category codes, for all columns at once.

The graph cannot fold text as `Vocabulary` does. So it holds a list of spellings, finds the one that a
cell amounts to, and looks up what `Vocabulary` made of that spelling when the file was written.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from nn_core.data.columns import Label
from nn_core.data.vocabulary import GAP_WORDS, MISSING, UNKNOWN, Vocabulary, unescaped
from nn_core.export.graph import ML, Graph, text
from nn_core.features.kinds.category import CategoryFeature

# What becomes of a column's text before the encoder sees it.
Tidy: TypeAlias = Callable[[str, str], Label | None]

# ONNX Runtime's Python package turns whatever is not a string into one, and so gaps into these.
_STRINGIFIED_GAPS = ("nan", "None", "<NA>")
_OTHER_SPACES = "\t\r\n\N{NO-BREAK SPACE}"
_WORDS = 8  # of a cell, after which the spacing stays as it is
_ABSENT = -1


class Codes(NamedTuple):
    codes: str  # int64, as `Encoder.encode` gives them
    unknown: str | None  # for each category, whether the model has no level for the cell


def coded(graph: Graph, features: Sequence[CategoryFeature], inputs: Mapping[str, str], tidy: Tidy) -> Codes:
    spellings = _spellings(features)
    cells = graph.beside([inputs[feature.name] for feature in features])
    numbers = {spelling: number for number, spelling in enumerate(spellings)}
    exact = look_up(graph, cells, numbers)
    misses = graph.op("ReduceSum", graph.cast(graph.op("Less", exact, 0), np.int32), keepdims=0)
    found = graph.choose(
        graph.cast(misses, bool), lambda: _match_loosely(graph, cells, numbers), lambda: exact
    )
    # One table serves every column. A step of one more than the spellings leaves room for _ABSENT.
    offsets = np.arange(len(features)) * (len(numbers) + 1)
    table = {
        int(offsets[column]) + numbers[spelling]: code
        for column, spelling, code in _meanings(features, spellings, tidy)
    }
    codes = look_up(graph, graph.op("Add", found, offsets), table)
    return Codes(graph.op("Max", codes, 0), graph.op("Less", codes, 0))


def _spellings(features: Sequence[CategoryFeature]) -> list[str]:
    """The levels, and their variants that lowering the letters A to Z would not reach."""
    found = {"", *_STRINGIFIED_GAPS, *(GAP_WORDS if any(each.gap_words for each in features) else ())}
    for level in {level for feature in features for level in feature.levels}:
        variants = {level, level.replace(".", ",")} if level[-1:].isdecimal() else {level}
        variants |= {unescaped(level), f"'{level}" if unescaped(f"'{level}") == level else level}
        if not level.isascii():
            cases = level, level.lower(), level.upper(), level.title(), level.capitalize()
            variants |= {unicodedata.normalize(form, each) for each in cases for form in ("NFC", "NFD")}
        found |= variants | {variant.casefold() for variant in variants}
    return sorted(found)


def _meanings(
    features: Sequence[CategoryFeature], spellings: list[str], tidy: Tidy
) -> Iterator[tuple[int, str, int]]:
    """Each column's index, with each spelling that it knows and the code for that."""

    def normal_form(spelling: str) -> str:
        return unicodedata.normalize("NFD", unescaped(spelling).upper().casefold()).replace(",", ".")

    families = defaultdict(list)  # trying every spelling on every column would take quadratic time
    for spelling in spellings:
        families[normal_form(spelling)].append(spelling)
    for column, feature in enumerate(features):
        vocabulary, blank = Vocabulary(feature.levels), feature.code(MISSING)
        codes = dict.fromkeys(("", *_STRINGIFIED_GAPS, *(GAP_WORDS if feature.gap_words else ())), blank)
        for family in dict.fromkeys(map(normal_form, (*feature.levels, *_STRINGIFIED_GAPS))):
            for spelling in families[family]:
                label = tidy(feature.name, spelling)
                if label and (index := vocabulary.find(label)) != UNKNOWN:
                    codes[spelling] = index + 1
        yield from ((column, spelling, code) for spelling, code in codes.items())


def _match_loosely(graph: Graph, cells: str, numbers: Mapping[str, int]) -> str:
    """Each cell's index among the spellings, whatever its spacing and letter case."""
    # However few the cells and their words, this one gives every split its full width.
    padding = text([f"x{_OTHER_SPACES} " * _WORDS])
    padded = graph.op("Concat", padding, graph.op("Reshape", cells, [-1]), axis=0)
    texts, _, places = graph.ops(3, "Unique", padded, sorted=0)  # (distinct,) from here on
    for space in _OTHER_SPACES:
        texts = _respaced(graph, texts, delimiter=space)
    texts = _without_zero_fraction(graph, _respaced(graph, texts))
    # Every system has the C locale, in which only A to Z have a lower case.
    lowered = graph.op("StringNormalizer", texts, case_change_action="LOWER", locale="C", is_case_sensitive=1)
    by_lowered = {
        spelling.encode().lower().decode(): numbers[folded]
        for spelling in numbers
        if (folded := spelling.casefold()) in numbers
    }
    exact = look_up(graph, texts, numbers)
    found = graph.op("Where", graph.op("Less", exact, 0), look_up(graph, lowered, by_lowered), exact)
    places = graph.op("Slice", places, [1], [np.iinfo(np.int64).max])
    return graph.op("Reshape", graph.op("Gather", found, places), graph.op("Shape", cells))


def _respaced(graph: Graph, texts: str, **split: str) -> str:
    """Split the texts, by default at runs of spaces, and join the pieces with one space."""
    pieces, _ = graph.ops(2, "StringSplit", texts, maxsplit=_WORDS - 1, **split)
    spaced = graph.op("StringConcat", text(["", *" " * (_WORDS - 1)]), pieces)
    spaced = graph.op("Where", graph.op("Equal", pieces, text("")), text(""), spaced)
    words = graph.ops(_WORDS, "Split", spaced, axis=1, num_outputs=_WORDS)
    return graph.op("Reshape", reduce(lambda left, right: graph.op("StringConcat", left, right), words), [-1])


def _without_zero_fraction(graph: Graph, texts: str) -> str:
    pieces, _ = graph.ops(2, "StringSplit", texts, delimiter=".", maxsplit=1)
    whole = graph.op("RegexFullMatch", texts, pattern=r"-?\p{Nd}+\.0+")
    return graph.op("Where", whole, graph.op("Gather", pieces, 0, axis=1), texts)


def look_up(
    graph: Graph, keys: str, table: Mapping[str, int] | Mapping[int, int], default: int = _ABSENT
) -> str:
    kind = "keys_strings" if isinstance(next(iter(table)), str) else "keys_int64s"
    entries = {kind: list(table), "values_int64s": list(table.values()), "default_int64": default}
    return graph.op("LabelEncoder", keys, domain=ML, **entries)
