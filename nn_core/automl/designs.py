"""The designs of the recipe's families.

No one network suits every table, so there are several. The held-out rows say how far to trust each.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nn_core.automl import sparse_inputs
from nn_core.automl.codes import as_quantities
from nn_core.automl.defaults import long_run
from nn_core.automl.links import Link
from nn_core.features.encoder import Encoder
from nn_core.kernels.layout import Floats
from nn_core.kernels.simd import QUAD
from nn_core.model.outputs import Task
from nn_core.model.trend import unclipped
from nn_core.networks.architecture import Architecture, Embedding, Layer
from nn_core.networks.binning import coarse_embeddings, fine_embeddings, month_embeddings
from nn_core.networks.log_link import LOG_LINKS
from nn_core.networks.monotone import MonotoneClassifier, made_monotone
from nn_core.networks.network import Network
from nn_core.training.cross_fitting import CrossFitting
from nn_core.training.dataset import Prepared
from nn_core.training.settings import Settings

_BINNED_ROWS = 100_000
_ROUNDING = 1e-5  # more than float32 takes from an encoded date, so that the first stays in its month


@dataclass(frozen=True)
class Design:
    """What the members of one family have in common."""

    architecture: Architecture
    sparse: bool = False  # whether `sparsity` applies, to shut out the columns that only add noise
    kind: str = Network.kind
    link: Link | None = None
    cross_fitting: CrossFitting | None = None
    trains_long: bool = False

    def settings(self, usual: Settings) -> Settings:
        own = long_run(usual) if self.trains_long else usual
        return own if self.sparse else replace(own, sparsity=0)


def base_designs(encoder: Encoder, data: Prepared, choices: Mapping[str, Any]) -> list[Design]:
    """The designs for a table, before any link or statistics. The first is the one that those vary."""
    designs = _usual_designs(encoder, data, choices["hidden"], choices["embeddings"])
    return [
        replace(each, architecture=as_quantities(each.architecture, encoder, all_of_them=index > 0))
        for index, each in enumerate(_with_sparse_inputs(designs, encoder, data, choices))
    ]


def with_links(designs: Sequence[Design], losses: Sequence[str], data: Prepared) -> list[Design]:
    """Add a twin of the first family that has the best link. If links won, the sparse one gets one too."""
    links = [Link.of(loss, data) for loss in losses if loss in LOG_LINKS]
    if not links:
        return list(designs)
    ahead = links[: losses.index("squared_error")][:2]
    others = [replace(each, link=ahead[-1]) if ahead and each.sparse else each for each in designs]
    first = replace(designs[0], link=links[0])
    return [first, *others[1:], others[0]] if ahead else [*others, first]


def constrained(design: Design, encoder: Encoder, data: Prepared) -> Design:
    """The design, made monotone in the columns that have directions."""
    if not encoder.directions:
        return design
    kind = design.kind if data.head.task is Task.REGRESSION else MonotoneClassifier.kind
    directions = data.head.member_directions(encoder.directions)
    return replace(design, architecture=made_monotone(design.architecture, directions), kind=kind)


def _usual_designs(encoder: Encoder, data: Prepared, hidden: Sequence[int], embeds: bool) -> list[Design]:
    head = data.head
    last = Layer(len(head.classes or head.outputs), head.last_activation)
    levels = [
        Embedding(column, size, 2 * QUAD if 6 < size <= 1000 else QUAD)
        for column, size in enumerate(encoder.code_sizes, encoder.numbers)
    ]
    levels += sparse_inputs.bag_embeddings(encoder)

    def shape(sizes: Sequence[int], bins: Sequence[Embedding] = (), *, gated: bool = True) -> Architecture:
        layers = (*(Layer(size, "silu") for size in sizes), last)
        return Architecture(encoder.numbers, layers, (*levels, *bins), gated or bool(levels))

    narrower = [max(1, size * 2 // 3) for size in hidden]
    if not embeds:
        return [
            Design(shape(hidden, gated=False)),
            Design(shape(narrower), sparse=True),
            Design(shape(())),
        ]
    sample = data.examples.x[data.rows[:: len(data.rows) // _BINNED_ROWS + 1], : encoder.numbers]
    sample = encoder.without_rounding(sample, range(encoder.numbers))
    fine, coarse = fine_embeddings(sample), coarse_embeddings(sample)
    for slot in encoder.date_slots:
        fine += month_embeddings(slot, sample[:, slot], _months(encoder, slot, sample[:, slot]))
    return [Design(shape(hidden, fine)), Design(shape(narrower, coarse), sparse=True)]


def _months(encoder: Encoder, slot: int, dates: Floats) -> NDArray[np.datetime64]:
    """The month of each encoded date. A search plans its trials after the table itself is gone."""
    assert encoder.scaling
    scaled = unclipped(dates.astype(np.float64).clip(-2.99, 2.99)) + _ROUNDING
    seconds = scaled / encoder.scaling.factors[slot] + encoder.scaling.centres[slot]
    return np.asarray(seconds.astype("datetime64[s]"), "datetime64[M]")


def _with_sparse_inputs(
    designs: Sequence[Design], encoder: Encoder, data: Prepared, choices: Mapping[str, Any]
) -> list[Design]:
    """Give large categories sparse updates, and put first the families that read any text."""
    shapes = [sparse_inputs.with_sparse_updates(each.architecture, noisy=each.sparse) for each in designs]
    usual = [replace(each, architecture=shape) for each, shape in zip(designs, shapes, strict=True)]
    readers = sparse_inputs.text_families(data, choices, *shapes[:2]) if encoder.terms else []
    return [*map(Design, readers), *(usual if encoder.numbers or encoder.code_sizes else ())]
