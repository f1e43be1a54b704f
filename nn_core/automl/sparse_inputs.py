"""The recipe's part for sparse inputs: the families that read text, and the tables of large categories."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from nn_core.features.encoder import Encoder
from nn_core.kernels.simd import QUAD
from nn_core.model.outputs import Task
from nn_core.networks.architecture import Architecture, Embedding
from nn_core.training.dataset import Prepared
from nn_core.training.settings import check_number

CHOICES = ("text_width", "text_dropout")

_MANY_LEVELS = 1000  # above which a category's table gets sparse updates
_MANY_CLASSES = 5  # from which a linear family is tried
_MOST_PARAMETERS = 1 << 21  # in one member's tables of terms
_RATE, _DAMPING, _DECAY = 0.05, 0.02, 0.2
_KEPT_TERMS = 30  # of a long text, in a step
_MOST_DROPOUT = 0.85
_SAMPLED_ROWS = 10_000


def check_choices(choices: Mapping[str, Any]) -> None:
    check_number("text_width", choices.get("text_width", 1), 1, 1025, whole=True)
    check_number("text_dropout", choices.get("text_dropout", 0), 0, 1)


def default_choices(encoder: Encoder, data: Prepared) -> dict[str, Any]:
    """A class says little about its row, so a classifier needs more dropout to keep it from memorising."""
    return (
        {"text_width": 16, "text_dropout": 0.15 if data.head.task is Task.REGRESSION else 0.5}
        if encoder.terms
        else {}
    )


def with_sparse_updates(shape: Architecture, *, noisy: bool) -> Architecture:
    """The network, with sparse updates for its categories of many levels.

    For a `noisy` table they decay so quickly that a level has forgotten a row before it meets it again.
    """
    updates = {"rate": 0.03, "damping": _DAMPING, "decay": 8.0 if noisy else _DECAY}
    embeddings = (
        replace(each, **updates) if not each.bag and each.levels > _MANY_LEVELS else each
        for each in shape.embeddings
    )
    return replace(shape, embeddings=tuple(embeddings))


def bag_embeddings(encoder: Encoder) -> list[Embedding]:
    """The embeddings of the usual families, which pass over text if they have anything else to read."""
    width = 0 if encoder.numbers or encoder.code_sizes else QUAD
    columns = enumerate(encoder.terms.values(), encoder.numbers + len(encoder.code_sizes))
    return [
        Embedding(column, len(terms), width, bag=True, rate=_RATE if width else 0)
        for column, terms in columns
    ]


def text_families(
    data: Prepared, choices: Mapping[str, Any], first: Architecture, second: Architecture
) -> list[Architecture]:
    """The designs that read text, made from the first two of the usual ones."""
    width, dropout = choices["text_width"], choices["text_dropout"]
    *hidden, last = first.layers
    shallow = [replace(layer, size=layer.size * 4 // 3) for layer in hidden[:1]]
    heavier = 1 - (1 - dropout) * (0.8 if data.head.task is Task.REGRESSION else 0.6) if dropout else 0.0
    designs = [(first.layers, first, width, dropout), ((*shallow, last), second, 2 * width, heavier)]
    if len(data.head.classes) >= _MANY_CLASSES:
        designs.append(((last,), second, min(last.size, 4 * width), heavier))
    return [
        replace(usual, layers=layers, embeddings=_reading(data, usual.embeddings, own_width, own_dropout))
        for layers, usual, own_width, own_dropout in designs
    ]


def _reading(
    data: Prepared, embeddings: Sequence[Embedding], width: int, dropout: float
) -> tuple[Embedding, ...]:
    """These embeddings, with each bag read at about this width, and with at least this dropout."""
    affordable = _MOST_PARAMETERS // sum(each.levels for each in embeddings if each.bag) // QUAD
    width = QUAD * max(1, min(math.ceil(width / QUAD), affordable))
    x, _, _, bags = data.examples
    rows, sizes = data.rows[:: len(data.rows) // _SAMPLED_ROWS + 1], np.diff(bags.starts)

    def read(bag: Embedding) -> Embedding:
        terms = float(sizes[x[rows, bag.column].astype(np.int64)].mean())
        # A long text says the same thing in many ways, so it can spare more.
        own = max(dropout, min(1 - _KEPT_TERMS / max(terms, 1), _MOST_DROPOUT)) if dropout else 0.0
        return replace(
            bag, width=width, rate=_RATE, damping=_DAMPING, decay=_DECAY, dropout=min(round(own, 2), 0.99)
        )

    return tuple(read(each) if each.bag else each for each in embeddings)
