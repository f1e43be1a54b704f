"""The member networks: their embeddings, each kind in one batch, and their layers."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from nn_core.errors import InputError, quoted
from nn_core.export.graph import Graph
from nn_core.export.text import Bag
from nn_core.kernels.layout import Floats
from nn_core.kernels.simd import QUAD
from nn_core.model.members import Member
from nn_core.networks.architecture import Embedding
from nn_core.networks.log_link import LOG_LINKS, LogLinkNetwork
from nn_core.networks.monotone import LARGEST_LOGIT, MonotoneClassifier
from nn_core.networks.network import Network

_ZERO, _ONE = np.float32(0), np.float32(1)


def _sigmoid(graph: Graph, z: str) -> str:
    # A runtime's own Sigmoid may round small scores to 0, and so lose which of them is the best.
    odds = graph.op("Exp", graph.op("Neg", graph.op("Clip", z, np.float32(-60), np.float32(60))))
    return graph.op("Div", _ONE, graph.op("Add", odds, _ONE))


ACTIVATIONS: dict[str, Callable[[Graph, str], str]] = {
    "relu": lambda graph, z: graph.op("Relu", z),
    "silu": lambda graph, z: graph.op("Mul", z, graph.op("Sigmoid", z)),
    "leaky_relu": lambda graph, z: graph.op("LeakyRelu", z, alpha=0.01),
    "linear": lambda graph, z: z,
    "softmax": lambda graph, z: graph.op("Softmax", z),
    "tanh": lambda graph, z: graph.op("Tanh", z),
    "sigmoid": _sigmoid,
    "step": lambda graph, z: graph.cast(graph.op("GreaterOrEqual", z, _ZERO), np.float32),
}


class Members:
    """Writes networks that read the same encoded rows. Those with the same bins share the search."""

    def __init__(
        self, graph: Graph, numbers: str | None, codes: str | None, bags: Sequence[Bag] = ()
    ) -> None:
        self._graph, self._numbers, self._codes, self._bags = graph, numbers, codes, bags
        self._places = cache(self._find_places)
        # The target statistics, by the count of inputs of the members that read them.
        self.statistics: dict[int, str] = {}

    def outputs(self, member: Member, temperature: float) -> str:
        """The member's calibrated answers, as float64."""
        if member.kind not in _WRITERS:
            raise InputError(f"ONNX export lacks the kind of member {quoted(member.kind)}", "network")
        return _WRITERS[member.kind](self, member, temperature)

    def log_link(self, member: LogLinkNetwork, temperature: float) -> str:
        op, (ceilings, offsets, origins) = self._graph.op, member.link
        logs = op("Add", op("Min", self.mlp(member, temperature), ceilings), offsets)
        return op("Add", op("Exp", logs), origins)

    def monotone_classifier(self, member: MonotoneClassifier, temperature: float) -> str:
        op, logits = self._graph.op, self.mlp(member, temperature, as_logits=True)
        against = (
            op("Sub", self._graph.pick(logits, [1, 0]), logits)
            if member.gives_probabilities
            else op("Neg", logits)
        )
        return op("Div", 1.0, op("Add", op("Exp", op("Min", against, LARGEST_LOGIT)), 1.0))

    def mlp(self, network: Network, temperature: float, *, as_logits: bool = False) -> str:
        graph, arrays = self._graph, network.arrays
        values, order = self._first_input(network)
        for number, layer in enumerate(network.architecture.layers, 1):
            if layer.activation not in ACTIVATIONS:
                raise InputError(f"ONNX export lacks the activation {quoted(layer.activation)}", "network")
            weights = arrays[f"weights{number}"]
            if number == 1 and network.architecture.gated:
                weights = (arrays["gates"][:, None] * weights)[order]
            sums = graph.op("Gemm", values, weights, arrays[f"biases{number}"])
            is_last = number == len(network.architecture.layers)
            if is_last and temperature != 1:
                sums = graph.op("Mul", sums, np.float32(1 / temperature))
            values = sums if is_last and as_logits else ACTIVATIONS[layer.activation](graph, sums)
        return graph.cast(values, np.float64)

    def _first_input(self, network: Network) -> tuple[str, list[int]]:
        """Numbers, then the embeddings of each sort; and where the network has each value."""
        shape = network.architecture
        binned = tuple(each for each in shape.embeddings if each.knots)
        levelled = tuple(each for each in shape.embeddings if each.array == "levels")
        parts = [self._numbers] if self._numbers else []
        if shape.inputs in self.statistics:
            parts.append(self.statistics[shape.inputs])
        if binned:
            parts.append(self._embed_numbers(binned, network.arrays["bins"].reshape(-1, QUAD)))
        if any(each.width for each in levelled):
            parts.append(self._embed_levels(levelled, network.arrays["levels"].reshape(-1, QUAD)))
        start = 0
        for each, bag in zip((each for each in shape.embeddings if each.bag), self._bags, strict=True):
            if each.width:
                table = network.arrays["terms"][start:][: each.rows * each.width]
                parts.append(bag.embedded(self._graph, table.reshape(each.rows, each.width)))
                start += len(table)
        rank = {"bins": 1, "levels": 2, "terms": 3}
        ranks = [0] * shape.inputs + [
            rank[each.array] for each in shape.embeddings for _ in range(each.width)
        ]
        return self._graph.beside(parts), np.argsort(ranks, kind="stable").tolist()

    def _embed_levels(self, embeddings: Sequence[Embedding], table: Floats) -> str:
        """Widths differ, but each is some quads, so one lookup of quads serves them all."""
        assert self._codes
        quads, start = [], 0  # each with its column, its stride from level to level, and its row at level 0
        for index, each in enumerate(embeddings):
            stride = each.width // QUAD
            quads += [(index, stride, start + offset) for offset in range(stride)]
            start += each.rows * stride
        op, (columns, strides, firsts) = self._graph.op, zip(*quads, strict=True)
        rows = op("Add", op("Mul", self._graph.pick(self._codes, columns), strides), firsts)
        return self._quads(table, rows)

    def _embed_numbers(self, embeddings: tuple[Embedding, ...], slopes: Floats) -> str:
        bins, fractions = self._places(embeddings)
        tables = np.split(slopes, np.cumsum([each.rows for each in embeddings])[:-1])
        # Each embedding's value at the start of each bin, summed in the order of `sum_bins`.
        starts = [np.vstack([(-table / 2).cumsum(axis=0)[-1], table[:-1]]).cumsum(axis=0) for table in tables]
        rise = self._graph.op("Mul", self._quads(slopes, bins), fractions)
        return self._graph.op("Add", self._quads(np.vstack(starts), bins), rise)

    def _find_places(self, embeddings: tuple[Embedding, ...]) -> tuple[str, str]:
        """Each number's bin among all bins, by bisection; and how far into it, once for each of a quad."""
        assert self._numbers
        graph, op = self._graph, self._graph.op
        depth = (max(each.rows for each in embeddings) - 1).bit_length()
        lows, widths = np.full((2, 1 << depth, len(embeddings)), np.inf, np.float32)
        for index, each in enumerate(embeddings):
            knots = np.array(each.knots, np.float32)
            lows[: each.rows, index], widths[: each.rows, index] = knots[:-1], np.diff(knots)
        values = graph.pick(self._numbers, [each.column for each in embeddings])
        bins = op("Expand", np.int32(0), op("Shape", values))
        for step in (1 << power for power in reversed(range(depth))):
            beyond = op("GreaterOrEqual", values, op("GatherElements", lows[step:], bins))
            bins = op("Add", bins, op("Mul", graph.cast(beyond, np.int32), np.int32(step)))
        past = op("Sub", values, op("GatherElements", lows, bins))
        fractions = op("Clip", op("Div", past, op("GatherElements", widths, bins)), _ZERO, _ONE)
        firsts = np.cumsum([0, *(each.rows for each in embeddings[:-1])], dtype=np.int32)
        return op("Add", bins, firsts), graph.pick(fractions, np.arange(len(firsts)).repeat(QUAD).tolist())

    def _quads(self, table: Floats, rows: str) -> str:
        return self._graph.op("Flatten", self._graph.op("Gather", table, rows))


# What writes each kind of member, given the member and its temperature.
_WRITERS: dict[str, Callable[[Members, Any, float], str]] = {
    Network.kind: Members.mlp,
    MonotoneClassifier.kind: Members.monotone_classifier,
    **dict.fromkeys(LOG_LINKS, Members.log_link),
}
