"""Columns with a fixed number of numbers in each cell, such as embeddings or pixels."""

from typing import ClassVar

from nn_core.data.columns import Kind
from nn_core.features.kinds.base import Feature


class VectorFeature(Feature, frozen=True, tag=Kind.VECTOR.value):
    """Fills `width` number slots."""

    kind: ClassVar[Kind] = Kind.VECTOR
