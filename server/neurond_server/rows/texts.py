"""Cells and ids as Arrow text, which is how a log holds them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neurond_server.tables import Cells, raw
from nn_core.data.columns import EXACT, Categories
from nn_core.data.vocabulary import NULL_WORDS

_NO_TEXT = pa.scalar(None, pa.string())
# A long id that has been through a float, such as 1.23457E+17, may stand for any of several.
_ROUNDED = r"^-?(\d\.\d+[eE]\+\d+|\de\+\d+|\d{16,}\.0)$"


def as_text(cells: Cells) -> pa.Array:
    """The cells as a file would spell them."""
    if isinstance(cells, pa.Array):
        return cells.cast(pa.string())
    if isinstance(cells, Categories):
        coded = raw.distinct(cells)
        return as_text(list(coded.levels)).take(pa.array(coded.codes, mask=coded.codes < 0))
    if isinstance(cells, list):  # most hold one type, which Arrow spells far sooner than Python
        types = set(map(type, cells)) - {type(None)}
        if types == {str}:
            return pa.array(cells, pa.string())
        if types == {float}:
            return _numbers(np.array(cells, np.float64))
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "iuf":
        if cells.ndim == 1:
            return _numbers(cells)
        vectors = pa.FixedSizeListArray.from_arrays(_numbers(cells.ravel()).fill_null("null"), cells.shape[1])
        return pc.binary_join_element_wise(
            "[", pc.binary_join(vectors.cast(pa.list_(pa.string())), ", "), "]", ""
        )
    return pa.array(raw.texts(cells), pa.string())


def _numbers(values: np.ndarray) -> pa.Array:
    if values.dtype.kind != "f":
        return pa.array(values).cast(pa.string())
    values = values.astype(np.promote_types(values.dtype, np.float32), copy=False)
    whole = (values == np.floor(values)) & (np.abs(values) < EXACT)  # Arrow would write 1.2e+10
    integers = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(pa.string())
    return pc.if_else(whole, integers, pa.array(values, from_pandas=True).cast(pa.string()))


def as_ids(cells: Cells) -> pa.Array:
    """One spelling for each id, so that 17, 17.0 and "17" match, or "@a" and "'@a". Null if unusable."""
    text = pc.utf8_trim_whitespace(as_text(cells))
    is_blank = pc.is_in(pc.utf8_lower(text), pa.array(["", *NULL_WORDS]))
    text = pc.if_else(pc.or_kleene(is_blank, pc.match_substring_regex(text, _ROUNDED)), _NO_TEXT, text)
    return pc.replace_substring_regex(text, r"^(-?\d+)\.0+$|^'([=@+-])", r"\1\2")
