"""A network as the kernels see it: tables of sizes and offsets."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nn_core.kernels.jit import inlined
from nn_core.kernels.matmul import Scratch
from nn_core.kernels.simd import Pointer, at

Floats: TypeAlias = NDArray[np.float32]
Indices: TypeAlias = NDArray[np.int64]
Records: TypeAlias = NDArray[Any]

LINE = 16  # floats in a cache line
BLOCK = 256  # the most rows in one pass; a larger batch adds up the gradients of several


def record_type(
    integers: str = "", floats: str = "", doubles: str = "", unsigned: str = ""
) -> np.dtype[np.void]:
    kinds = {"i8": integers, "f4": floats, "f8": doubles, "u8": unsigned}
    return np.dtype([(name, kind) for kind, names in kinds.items() for name in names.split()], align=True)


# `weights` (inputs, outputs) and `biases` are offsets into the parameters.
# `source`, `values`, `slopes` and `errors` are slots of the workspace.
LAYER = record_type("inputs outputs activation weights biases source values slopes errors")

# `table` (rows, width) is an offset into the parameters, `place` one into the first layer's input.
# `knots` is an offset into Layout.knots for a number, and otherwise CATEGORY or BAG.
# `first` is the number that a bag's first term has in Bags. `usage` is an offset into Run.usage for a
# table with sparse updates, and otherwise -1. The floats are those of `Embedding`.
EMBEDDING = record_type("column rows width table place knots first usage", "rate damping decay dropout")
CATEGORY, BAG = -1, -2

# A row has `columns` values, of which the first `numbers` are numbers, and the rest category codes
# and then indices of bags.
# `gates` is an offset into the parameters, or -1 where a row goes straight to the first layer.
# `ungated`, `positions`, `errors` and `row_scores` (each row's loss, and whether it was right) are slots
# of the workspace. `slots` is the total width of all slots. The slot `bag_sums` is `bag_width` wide: whole
# cache lines, in which a bag's terms are added up.
INPUTS = record_type(
    "columns numbers gates ungated positions errors row_scores slots table_size spare_size bag_sums bag_width"
)

# One of several networks whose layouts are joined end to end. `parameters` is their address in memory,
# and `embeddings`, `knots` and `layers` are where its part of each array ends.
STACKED = record_type("parameters reads_extended embeddings knots layers", doubles="share temperature")


class Bags(NamedTuple):
    """Sparse inputs. Bag i holds terms[starts[i] : starts[i + 1]], each once. The arrays are read-only."""

    starts: Indices
    terms: NDArray[np.int32]
    weights: Floats  # by term

    @property
    def nbytes(self) -> int:
        return self.starts.nbytes + self.terms.nbytes


# Arrays over bytes are read-only.
NO_BAGS = Bags(np.frombuffer(b"", np.int64), np.frombuffer(b"", np.int32), np.frombuffer(b"", np.float32))


class Layout(NamedTuple):
    inputs: Records  # one INPUTS
    embeddings: Records
    knots: Floats
    layers: Records


class Workspace(NamedTuple):
    capacity: int  # rows that each slot holds
    first_row: int  # where in them this view begins
    shared: bool  # whether other threads read its slots
    one: Pointer  # holds the number 1
    slots: Pointer
    tables: Pointer  # running sums over the number embeddings' bins
    spare: Pointer  # one thread's room for part of a gradient, when training
    scratch: Scratch


@inlined
def make_workspace(
    layout: Layout, memory: Floats, capacity: int, thread: int, shared: bool, bfloat16: bool
) -> Workspace:
    """Divide `memory` into the buffers that one thread needs to pass `capacity` rows."""
    inputs = layout.inputs[0]
    one = at(memory, -(np.int64(memory.ctypes.data) // 4) % LINE)
    one[0], slots = 1, at(one, LINE)
    tables = at(slots, inputs.slots * capacity)
    room = at(tables, inputs.table_size + 2 * thread * inputs.spare_size)
    spare = at(room, inputs.spare_size)
    return Workspace(capacity, 0, shared, one, slots, tables, spare, Scratch(room, bfloat16))


@inlined
def from_row(work: Workspace, row: int) -> Workspace:
    return Workspace(
        work.capacity, row, work.shared, work.one, work.slots, work.tables, work.spare, work.scratch
    )


@inlined
def slot(work: Workspace, offset: int, width: int) -> Pointer:
    """A (rows, width) matrix in the workspace."""
    return at(work.slots, offset * work.capacity + work.first_row * width)
