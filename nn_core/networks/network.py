"""A network: an architecture and one flat array of parameters, laid out for the kernels."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nn_core.errors import InputError
from nn_core.kernels.activations import CODES
from nn_core.kernels.layout import (
    BAG,
    BLOCK,
    CATEGORY,
    EMBEDDING,
    INPUTS,
    LAYER,
    LINE,
    NO_BAGS,
    Bags,
    Floats,
    Indices,
    Layout,
)
from nn_core.kernels.matmul import PANEL_ROOM
from nn_core.kernels.run import Examples
from nn_core.kernels.simd import KNOT_SLOTS
from nn_core.networks.architecture import Architecture
from nn_core.networks.stack import Stack, Stacked


def aligned_zeros(size: int) -> Floats:
    """Floats that start on a cache line: a vector load that straddles two costs double."""
    padded = np.zeros(size + LINE, np.float32)
    start = -padded.ctypes.data // padded.itemsize % LINE
    return padded[start : start + size]


class _Allocator:
    """Hands out offsets, each on a cache line."""

    def __init__(self) -> None:
        self.size = 0

    def take(self, size: int) -> int:
        start = self.size
        self.size += -(-size // LINE) * LINE
        return start


class Network:
    """A multi-layer perceptron. `arrays` are named views of `parameters`; `weights1` is (inputs, neurons)."""

    kind: ClassVar[str] = "mlp"

    def __init__(self, architecture: Architecture) -> None:
        self.architecture = architecture
        space, shapes = _Allocator(), architecture.shapes
        self.offsets = {name: space.take(math.prod(shape)) for name, shape in shapes.items()}
        self.parameters = aligned_zeros(space.size)
        self.arrays = {
            name: self.parameters[self.offsets[name] :][: math.prod(shape)].reshape(shape)
            for name, shape in shapes.items()
        }
        self.layout = _lay_out(architecture, self.offsets)
        self._sizes = [int(self.layout.inputs[name][0]) for name in ("slots", "table_size", "spare_size")]
        self._stack: Stack | None = None

    @classmethod
    def of(cls, architecture: Architecture, arrays: Mapping[str, ArrayLike]) -> Self:
        """Build a network from given arrays, with weights as (neurons, inputs): a row per neuron."""
        shapes = architecture.shapes
        if arrays.keys() != shapes.keys():
            raise InputError(f"{architecture} needs the arrays {', '.join(shapes)}", "weights")
        checked = {name: _checked(name, arrays[name], shape[::-1]) for name, shape in shapes.items()}
        network = cls(architecture)
        for name, array in checked.items():
            network.arrays[name][...] = array.T
        return network

    @classmethod
    def from_training(cls, network: "Network", examples: Examples, rows: Indices) -> Self:
        """A copy of the trained network, which has nothing more to learn from its rows."""
        return cls.of(network.architecture, network.by_neuron())

    def by_neuron(self) -> dict[str, Floats]:
        """The arrays as `of` takes them."""
        return {name: np.ascontiguousarray(array.T) for name, array in self.arrays.items()}

    def copy(self) -> Self:
        twin = type(self)(self.architecture)
        twin.parameters[:] = self.parameters
        return twin

    def level_tables(self, parameters: NDArray[Any]) -> Iterator[tuple[int, NDArray[Any]]]:
        """Each category's input column, and a (levels, width) view of its vectors among `parameters`."""
        start = self.offsets.get("levels", 0)
        for each in self.architecture.embeddings:
            if each.array == "levels":
                yield each.column, parameters[start:][: each.levels * each.width].reshape(each.levels, -1)
                start += each.levels * each.width

    def workspace_size(self, capacity: int, *, threads: int) -> int:
        """The floats needed to pass `capacity` rows at a time, and for `threads` to train on them."""
        slots, tables, spare = self._sizes
        return 2 * LINE + slots * capacity + tables + max(2 * threads * spare, PANEL_ROOM)

    @property
    def gives_probabilities(self) -> bool:
        return self.architecture.layers[-1].activation == "softmax"

    def accepts(self, numbers: int, code_sizes: Sequence[int]) -> bool:
        tables = [
            (each.column, each.levels) for each in self.architecture.embeddings if each.array == "levels"
        ]
        return self.architecture.inputs == numbers and tables == list(enumerate(code_sizes, numbers))

    def stacked(self, share: float = 1.0, temperature: float = 1.0, reads_extended: bool = False) -> Stacked:
        least, for_one = (self.workspace_size(rows, threads=0) for rows in (0, 1))
        sizes = self.architecture.work, (least, for_one - least)
        return Stacked(self.layout, self.parameters, *sizes, share, temperature, reads_extended)

    def add_outputs(
        self,
        out: NDArray[np.float64],
        share: float,
        temperature: float,
        x: Floats,
        rows: Indices,
        bags: Bags = NO_BAGS,
    ) -> bool:
        """out += share * the outputs for x[rows], split among the cores. Returns whether all are finite."""
        self._stack = self._stack or Stack([self.stacked()])
        return self._stack.add_outputs(out, share, temperature, x, x, rows, bags)

    add_answers = add_outputs  # which a member that transforms its outputs overrides


def read_only(array: Floats) -> Floats:
    """Numba compiles anew for a read-only array, as wire buffers are, so all data is passed as one."""
    assert array.dtype == np.float32 and array.flags.c_contiguous
    view = array.view()
    view.setflags(write=False)
    return view


def _checked(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    try:
        with np.errstate(over="ignore"):
            array = np.asarray(values, np.float32)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers in the shape {shape}", "weights") from None
    if array.shape != shape:
        raise InputError(
            f"{name} must have the shape {shape}, a row per neuron, not {array.shape}", "weights"
        )
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds a value that is not a finite 32-bit number", "weights")
    return array


def _lay_out(architecture: Architecture, offsets: Mapping[str, int]) -> Layout:
    slots, widths = _Allocator(), architecture.widths
    layers, source = [], slots.take(widths[0])
    for number, layer in enumerate(architecture.layers, 1):
        values, slopes, errors = (slots.take(layer.size) for _ in range(3))
        sizes = widths[number - 1], layer.size, CODES[layer.activation]
        weights, biases = offsets[f"weights{number}"], offsets[f"biases{number}"]
        layers.append((*sizes, weights, biases, source, values, slopes, errors))
        source = values

    embeddings, place = [], architecture.inputs
    tables = {name: offsets.get(name, 0) for name in ("bins", "levels", "terms")}
    first_term = usage = 0
    knots = np.full((len(architecture.embeddings), KNOT_SLOTS), np.inf, np.float32)
    for index, each in enumerate(architecture.embeddings):
        first_knot = index * KNOT_SLOTS if each.knots else BAG if each.bag else CATEGORY
        places = tables[each.array], place, first_knot, first_term, usage if each.rate and each.width else -1
        updates = each.rate, each.damping, each.decay, each.dropout
        embeddings.append((each.column, each.rows, each.width, *places, *updates))
        knots[index, : len(each.knots)] = each.knots
        tables[each.array] += each.rows * each.width
        first_term += each.rows if each.bag else 0
        usage += 2 + each.rows if each.rate else 0
        place += each.width

    staged = widths[0] if architecture.gated else 0
    stage = slots.take(staged), slots.take(2 * len(embeddings)), slots.take(staged), slots.take(2)
    widest = max((each.width for each in architecture.embeddings if each.bag), default=0)
    bag_sums = slots.take(widest), widest + -widest % LINE
    sizes = architecture.columns, architecture.inputs, offsets.get("gates", -1)
    arrays = [
        math.prod(shape) for name, shape in architecture.shapes.items() if name not in ("levels", "terms")
    ]
    spare = max(*arrays, PANEL_ROOM + BLOCK * max(widths))
    inputs = (*sizes, *stage, slots.size, offsets.get("levels", 0), spare + -spare % LINE, *bag_sums)
    return Layout(
        np.array([inputs], INPUTS), np.array(embeddings, EMBEDDING), knots.ravel(), np.array(layers, LAYER)
    )
