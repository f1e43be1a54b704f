"""The encoder's numbers: dates and times expanded, then everything scaled at once."""

from collections.abc import Mapping, Sequence

import numpy as np

from nn_core.export.graph import Graph
from nn_core.features.encoder import Encoder, Scaling
from nn_core.features.kinds import Feature
from nn_core.features.kinds.datetime import TemporalFeature
from nn_core.kernels.layout import Indices

_PI_SHORTFALL = np.sin(np.pi)  # pi, less the nearest float64


def as_given(graph: Graph, features: Sequence[Feature], inputs: Mapping[str, str]) -> str:
    """The columns side by side."""
    return graph.beside([inputs[feature.name] for feature in features])


def with_cycles(
    graph: Graph,
    features: Sequence[TemporalFeature],
    inputs: Mapping[str, str],
    *,
    valid: tuple[float, float],
    advice: str,
) -> str:
    """Dates or times as `TemporalFeature.to_numbers` gives them. Seconds outside `valid` fail the run."""
    given = as_given(graph, features, inputs)
    outside = graph.op("Or", graph.op("Less", given, valid[0]), graph.op("Greater", given, valid[1]))
    given = graph.unless(outside, f"give {advice}", given)
    cycles = [(column, period) for column, each in enumerate(features) for period in each.periods]
    if not cycles:
        return given
    columns, periods = zip(*cycles, strict=True)
    turns = graph.op("Div", graph.pick(given, columns), periods)
    phases = graph.op("Sub", turns, graph.op("Floor", turns))
    angles = graph.op("Mul", phases, 2 * np.pi)
    parts = [given, phases, _sine(graph, angles, 0.0), _sine(graph, angles, 0.5)]
    return graph.in_order(parts, [*range(len(features)), *columns * 3])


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
        return _scaled(graph, encoder.scaling, raw, encoder.monotone_slots)
    fits = graph.op("LessOrEqual", graph.op("Abs", raw), float(np.finfo(np.float32).max))
    problem = "a plain network takes numbers that fit 32 bits, and no missing value"
    return graph.cast(graph.unless(graph.op("Not", fits), problem, raw), np.float32)


def _scaled(graph: Graph, scaling: Scaling, raw: str, monotone: Indices) -> str:
    op, missing = graph.op, graph.op("IsNaN", raw)
    problem = "give finite numbers, or NaN for missing ones"
    centres = graph.unless(op("IsInf", raw), problem, scaling.centres)
    z = graph.cast(op("Clip", op("Mul", op("Sub", raw, centres), scaling.factors), -1e6, 1e6), np.float32)
    z = op("Where", missing, np.float32(0), z)
    square = op("Add", op("Div", op("Mul", z, z), np.float32(9)), np.float32(1))
    soft = op("Div", z, _root(graph, square))
    if len(monotone):
        root = _root(graph, op("Add", op("Div", np.float32(9), op("Mul", z, z)), np.float32(1)))
        ordered = op("Mul", op("Sign", z), op("Div", np.float32(3), root))
        soft = op("Where", np.isin(np.arange(len(scaling.centres)), monotone), ordered, soft)
    if not scaling.with_missing:
        return soft
    return graph.beside([soft, graph.cast(graph.pick(missing, scaling.with_missing), np.float32)])


def _root(graph: Graph, square: str) -> str:
    # Some runtimes only approximate the root of a float32.
    return graph.cast(graph.op("Sqrt", graph.cast(square, np.float64)), np.float32)
