"""The shape of a network, checked before anything is allocated for it."""

import math
from itertools import pairwise
from typing import Self

import msgspec

from nn_core.errors import InputError, listed, quoted
from nn_core.kernels.activations import ACTIVATIONS
from nn_core.kernels.simd import KNOT_SLOTS, QUAD
from nn_core.limits import MAX_LAYERS, MAX_NEURONS, MAX_PARAMETERS

ROW_OVERHEAD = 5000  # what training on a row costs besides a network's `work`, in multiplications
_BAG_WORK = 2000  # a few hundred terms, each fetched from far away in memory


class Layer(msgspec.Struct, frozen=True, omit_defaults=True):
    size: int
    activation: str
    learning_rate: float | None = None  # None follows the training's rate; 0 freezes the layer

    def __str__(self) -> str:
        rate = "" if self.learning_rate is None else f":{self.learning_rate}".removesuffix(".0")
        return f"{self.size}:{self.activation}{rate}"


class Embedding(msgspec.Struct, frozen=True, omit_defaults=True):
    """A learned vector for one input column: per bin of a number, per level of a category, or per term.

    A `bag` has `levels` terms, and the width 0 in a network that does not read it. A table with a `rate`
    gets sparse updates, as `kernels/sparse.py` describes.
    """

    column: int
    levels: int = 0
    width: int = QUAD
    knots: tuple[float, ...] = ()
    bag: bool = False
    rate: float = 0.0  # how far a typical row of data moves its own embedding
    damping: float = 0.0  # how quickly a much-used row's steps shrink
    decay: float = 0.0  # in an epoch
    dropout: float = 0.0  # the share of a bag's terms that each step leaves out

    @property
    def array(self) -> str:
        """The name of the array of parameters that holds its table."""
        return "bins" if self.knots else "terms" if self.bag else "levels"

    @property
    def rows(self) -> int:
        return len(self.knots) - 1 if self.knots else self.levels


class Architecture(msgspec.Struct, frozen=True, omit_defaults=True):
    """A row holds `inputs` numbers, then one code for each category, then the index of each bag.

    A gated network multiplies each number and each embedded value by a learned factor.
    `directions` are the inputs that it is monotone in, each with 1 or -1: see `monotone.py`.
    """

    inputs: int
    layers: tuple[Layer, ...]
    embeddings: tuple[Embedding, ...] = ()
    gated: bool = False
    directions: tuple[tuple[int, int], ...] = ()

    def __post_init__(self) -> None:
        if not 1 <= len(self.layers) <= MAX_LAYERS:
            raise InputError(f"give the input size and 1 to {MAX_LAYERS} layers, as in 2,8:tanh,1", "layers")
        if self.inputs < 0 or self.widths[0] < 1:
            raise InputError(f"the input size must be at least 1, not {self.inputs}", "layers")
        for number, layer in enumerate(self.layers, 1):
            _check_layer(number, layer)
        columns = self.columns
        if not all(self.gated and _fits(each, self.inputs, columns) for each in self.embeddings):
            raise InputError("an embedding does not fit the network's inputs", "embeddings")
        for count, most, what in (
            (self.parameter_count, MAX_PARAMETERS, "parameters"),
            (sum(self.widths), MAX_NEURONS, "inputs and neurons"),
        ):
            if count > most:
                raise InputError(f"{count:,} {what} pass the limit of {most:,}; use smaller layers", "layers")

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `INPUTS,SIZE[:ACTIVATION[:RATE]],...`. Unnamed, hidden layers are ReLU and the last linear."""
        inputs, *parts = text.split(",")
        if not inputs.strip().isdecimal() or len(inputs) > 12:
            raise InputError(f"begin with the input size, as in 2,8:tanh,1; got {quoted(inputs)}", "layers")
        defaults = ["relu"] * (len(parts) - 1) + ["linear"]
        return cls(int(inputs), tuple(map(_parse_layer, parts, defaults)))

    def __str__(self) -> str:
        return ",".join(map(str, (self.widths[0], *self.layers)))

    @property
    def columns(self) -> int:
        return self.inputs + sum(not embedding.knots for embedding in self.embeddings)

    @property
    def widths(self) -> list[int]:
        """The width of the first layer's input, then of each layer."""
        embedded = sum(embedding.width for embedding in self.embeddings)
        return [self.inputs + embedded, *(layer.size for layer in self.layers)]

    @property
    def outputs(self) -> int:
        return self.layers[-1].size

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Every array of parameters, in the order in which they share one allocation."""
        shapes: dict[str, tuple[int, ...]] = {}
        if self.gated:
            shapes["bins"], shapes["levels"] = (self._size_of("bins"),), (self._size_of("levels"),)
            shapes["gates"] = (self.widths[0],)
        for number, (inputs, outputs) in enumerate(pairwise(self.widths), 1):
            shapes[f"weights{number}"], shapes[f"biases{number}"] = (inputs, outputs), (outputs,)
        if terms := self._size_of("terms"):
            shapes["terms"] = (terms,)
        return shapes

    @property
    def parameter_count(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    @property
    def sparse_parameters(self) -> int:
        """How many parameters are in tables with sparse updates."""
        return sum(each.rows * each.width for each in self.embeddings if each.rate)

    @property
    def work(self) -> int:
        """Roughly what a row costs, in multiplications. It visits only a few rows of a sparse table."""
        bags = sum(_BAG_WORK * max(each.width, 16) for each in self.embeddings if each.bag and each.width)
        return self.parameter_count - self.sparse_parameters + bags

    def _size_of(self, array: str) -> int:
        return sum(each.rows * each.width for each in self.embeddings if each.array == array)


def _parse_layer(text: str, default_activation: str) -> Layer:
    size, _, rest = text.partition(":")
    activation, _, rate = rest.partition(":")
    name = activation.strip().lower().replace("-", "_") or default_activation
    try:
        return Layer(int(size), name, float(rate) if rate else None)
    except ValueError:
        form = "SIZE, SIZE:ACTIVATION or SIZE:ACTIVATION:RATE"
        raise InputError(f"{quoted(text)} is not a layer; write {form}, as in 8:tanh", "layers") from None


def _check_layer(number: int, layer: Layer) -> None:
    if layer.size < 1:
        raise InputError(f"layer {number} needs at least 1 neuron, not {layer.size}", "layers")
    if layer.activation not in ACTIVATIONS:
        problem = f"layer {number} has the unknown activation {quoted(layer.activation)}"
        raise InputError(f"{problem}; choose from {listed(ACTIVATIONS)}", "layers")
    if layer.activation == "softmax" and layer.size == 1:
        raise InputError(f"layer {number} is a softmax of one, which is always 1; use sigmoid", "layers")
    if layer.learning_rate is not None and not 0 <= layer.learning_rate < math.inf:
        raise InputError(f"layer {number} needs a rate of 0 or more, not {layer.learning_rate}", "layers")


def _fits(embedding: Embedding, numbers: int, columns: int) -> bool:
    if not (0 <= embedding.dropout < 1 and min(embedding.rate, embedding.damping, embedding.decay) >= 0):
        return False
    if embedding.bag and embedding.width and not embedding.rate:
        return False
    if not embedding.knots:
        whole_quads = embedding.width >= 0 and embedding.width % QUAD == 0
        return numbers <= embedding.column < columns and embedding.levels > 0 and whole_quads
    rising = all(low < high for low, high in pairwise(embedding.knots))
    sized = embedding.width == QUAD and 2 <= len(embedding.knots) <= KNOT_SLOTS
    return 0 <= embedding.column < numbers and rising and sized and not (embedding.bag or embedding.rate)
