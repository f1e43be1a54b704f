"""A two-input network's predictions on a grid of points, from which its decision regions are drawn."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from neurond.protocol.labels import label_text
from neurond.report.source import Source
from neurond.results import ColumnUse, Evaluation, Label, Progress, Version

Doubles: TypeAlias = NDArray[np.float64]

_MARGIN = 0.06
_WIDE_MARGIN = 0.3
_FARTHEST = 2.5  # spans of the inputs, to which the picture grows to take in a line
_MOST_SCORES = 4_000_000  # over the grid, which is coarser with many classes
FEW_POINTS = 30


@dataclass(frozen=True)
class Plane:
    names: list[str]  # of the two inputs
    xs: Doubles
    ys: Doubles
    classes: list[Label]  # empty for regression
    answers: Doubles  # (ys, xs): the class's index, or the first output
    leads: Doubles  # (ys, xs): how far that class is ahead of the next
    points: Doubles  # (rows, 3): both inputs, then the true class's index or the first target
    wrong: NDArray[np.bool_]  # of the points
    neurons: Doubles  # (neurons, 3): two weights and a bias, for a plain network's first layer


def worth_a_file(version: Version) -> bool:
    """Whether to tell a reader who gave no file that one would let the plane be drawn."""
    known_numeric = all(each.kind in ("number", "boolean", "vector") for each in _inputs(version))
    return known_numeric and bool(_input_names(version))


def _input_names(version: Version) -> list[str] | None:
    """The names of its inputs, if they hold just two values."""
    inputs = _inputs(version)
    if sum(each.width for each in inputs) != 2:
        return None
    if len(inputs) == 2:
        return [each.name for each in inputs]
    return [f"{inputs[0].name or 'x'}[{index}]" for index in range(2)]


def sample_plane(
    client: Source, version: Version, evaluation: Evaluation | None, history: list[Progress]
) -> Plane | None:
    given = evaluation.diagnostics.points if evaluation and evaluation.diagnostics else None
    names, points = _input_names(version), np.array(given or []).reshape(-1, 3)
    # A plain network's inputs are all numbers. The server gives points only for inputs that are.
    if not names or (version.automatic and not given):
        return None
    name = f"{version.network}@{version.number}"
    layers = [] if version.automatic else client.get_weights(name)
    neurons = np.column_stack(layers[0]).astype(np.float64) if layers else np.empty((0, 3))
    inputs = points[:, :2] if given else _likely_inputs(client, name, history)
    side = int(np.clip(np.sqrt(_MOST_SCORES / max(len(version.classes), 1)), 20, 240))
    xs, ys = np.linspace(*_window(inputs, neurons), side).T
    grid = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
    booleans = [each.kind == "boolean" for each in _inputs(version) for _ in range(each.width)]
    grid[:, booleans] = grid[:, booleans] >= 0.5  # the server takes nothing between false and true
    # Given weights make a network with no task. One output is then a decision, if the targets allow.
    decides = not version.task and len(layers[-1][1]) == 1 and np.isin(points[:, 2], (0, 1)).all()
    classes, wrong = list[Label](), np.zeros(len(points), bool)
    if decides or version.task == "classification":
        answer = client.classify(name, np.vstack([grid, points[:, :2]]), unwatched=True)
        classes, wrong = answer.classes, answer.indices[len(grid) :] != points[:, 2]
        second, best = np.sort(answer.probabilities[: len(grid)], axis=1)[:, -2:].T
        answers, leads = answer.indices[: len(grid)].astype(np.float64), best - second
        if decision := version.decision:
            positive = list(map(label_text, classes)).index(decision.positive)
            leads = np.abs(answer.probabilities[: len(grid), positive] - decision.threshold)
    else:
        answers, leads = client.predictions(name, grid, unwatched=True).values[:, 0], np.zeros(len(grid))
    shape = side, side
    return Plane(names, xs, ys, classes, answers.reshape(shape), leads.reshape(shape), points, wrong, neurons)


def _likely_inputs(client: Source, name: str, history: list[Progress]) -> Doubles:
    """The rows that its job still shows, or else the ends of its columns' ranges, or else 0 and 1."""
    seen = [each.latest.inputs for each in history if each.latest]
    if (
        not seen
        and all(ranges := [each.bounds for each in client.describe_inputs(name)])
        and len(ranges) == 2
    ):
        return np.array(ranges, np.float64).T
    return np.array(seen if len(seen) > FEW_POINTS else [*seen, [0, 0], [1, 1]])


def _inputs(version: Version) -> list[ColumnUse]:
    return [each for each in version.columns if each.role == "input"]


def _window(inputs: Doubles, neurons: Doubles) -> tuple[Doubles, Doubles]:
    """The lowest and highest corners of the picture."""
    low, high = inputs.min(axis=0), inputs.max(axis=0)
    spans = np.where(high > low, high - low, np.maximum(np.abs(high), 1))
    if len(np.unique(inputs, axis=0)) > 4:
        return low - _MARGIN * spans, high + _MARGIN * spans
    # A truth table. A neuron that fails at one often leaves its line off to a side, which is worth seeing.
    centre, reach = (low + high) / 2, 0.5
    for neuron in neurons if len(neurons) <= 2 else ():
        if slope := np.hypot(*neuron[:2] * spans):
            distance = abs(neuron[:2] @ centre + neuron[2]) / slope
            reach = max(reach, distance) if distance < _FARTHEST else reach
    return centre - (reach + _WIDE_MARGIN) * spans, centre + (reach + _WIDE_MARGIN) * spans
