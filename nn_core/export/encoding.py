"""The encoder's numbers: dates and times expanded, then everything scaled at once."""

from collections.abc import Mapping, Sequence

import numpy as np

from nn_core.data.columns import Kind
from nn_core.export.graph import Graph
from nn_core.features.encoder import Encoder, Scaling
from nn_core.features.selection import Feature

# In seconds: the years 1 to 9999, and a day with a leap second. Milliseconds fall outside.
CLOCK_RANGES = {Kind.DATE: (-62_135_596_800.0, 253_402_300_800.0), Kind.TIME: (0.0, 86_401.0)}

_PI_SHORTFALL = np.sin(np.pi)  # pi, less the nearest float64


def expanded(graph: Graph, features: Sequence[Feature], inputs: Mapping[str, str]) -> str:
    """Numeric columns side by side, each as `Feature.expand` gives it."""
    given = graph.beside([inputs[feature.name] for feature in features])
    starts = np.cumsum([0, *(feature.width for feature in features)]).tolist()
    clocks = {start: each for start, each in zip(starts, features, strict=False) if each.kind in CLOCK_RANGES}
    if not clocks:
        return given
    seconds = graph.pick(given, list(clocks))
    lowest, highest = np.array([CLOCK_RANGES[each.kind] for each in clocks.values()]).T
    outside = graph.op("Or", graph.op("Less", seconds, lowest), graph.op("Greater", seconds, highest))
    given = graph.unless(outside, "give dates in seconds since 1970, and times in seconds since 0:00", given)
    cycles = [(start, period) for start, each in clocks.items() for period in each.periods]
    if not cycles:
        return given
    turns = graph.op("Div", graph.pick(given, [start for start, _ in cycles]), [p for _, p in cycles])
    phases = graph.op("Sub", turns, graph.op("Floor", turns))
    angles = graph.op("Mul", phases, 2 * np.pi)
    grouped = graph.beside([given, phases, _sine(graph, angles, 0.0), _sine(graph, angles, 0.5)])
    # A stable sort puts each column's phases, sines and cosines right after it.
    owners = [*range(starts[-1]), *[start for start, _ in cycles] * 3]
    return graph.pick(grouped, np.argsort(owners, kind="stable").tolist())


def _sine(graph: Graph, angles: str, shift: float) -> str:
    """sin(angles + shift * pi) within one turn, precise even at its zeros, which scaling may magnify."""
    half_turns = graph.op("Floor", graph.op("Add", graph.op("Div", angles, np.pi), shift + 0.5))
    nearest = graph.op("Sub", half_turns, shift)
    rest = graph.op("Sub", angles, graph.op("Mul", nearest, np.pi))
    sines = graph.op("Sin", graph.op("Sub", rest, graph.op("Mul", nearest, _PI_SHORTFALL)))
    return graph.op(
        "Where", graph.op("Equal", graph.cast(half_turns, np.int64), 1), graph.op("Neg", sines), sines
    )


def encoded(graph: Graph, encoder: Encoder, raw: str) -> str:
    """The float32 numbers of `Encoder.encode`, bit for bit: a narrow bin would magnify any difference."""
    if encoder.scaling:
        return _scaled(graph, encoder.scaling, raw)
    fits = graph.op("LessOrEqual", graph.op("Abs", raw), float(np.finfo(np.float32).max))
    problem = "a plain network takes numbers that fit 32 bits, and no missing value"
    return graph.cast(graph.unless(graph.op("Not", fits), problem, raw), np.float32)


def _scaled(graph: Graph, scaling: Scaling, raw: str) -> str:
    op, missing = graph.op, graph.op("IsNaN", raw)
    problem = "give finite numbers, or NaN for missing ones"
    centres = graph.unless(op("IsInf", raw), problem, scaling.centres)
    z = graph.cast(op("Clip", op("Mul", op("Sub", raw, centres), scaling.factors), -1e6, 1e6), np.float32)
    z = op("Where", missing, np.float32(0), z)
    square = op("Add", op("Div", op("Mul", z, z), np.float32(9)), np.float32(1))
    # Some runtimes only approximate the root of a float32.
    soft = op("Div", z, graph.cast(op("Sqrt", graph.cast(square, np.float64)), np.float32))
    if not scaling.with_missing:
        return soft
    return graph.beside([soft, graph.cast(graph.pick(missing, scaling.with_missing), np.float32)])
