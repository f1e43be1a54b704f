"""Snapshots of a two-input network's answers over the plane of its inputs, taken as it learns."""

import numpy as np

from nn_core.errors import InputError
from nn_core.features.encoder import Encoder
from nn_core.model.model import Model
from nn_core.model.outputs import NO_CLASS, Task
from nn_core.networks.architecture import Architecture
from nn_core.networks.initializers import Initialiser
from nn_core.networks.network import Network
from nn_core.training.dataset import Prepared
from nn_core.training.progress import PlaneFrame, Progress

_SIDE = 56
_MOST_POINTS = 300
_MOST_LINES = 12
_MOST_WORK = 100_000  # for each row, so that a frame takes a few milliseconds at the most
_MOST_CLASSES = 127
_GROWTH = 1.05  # in reports from one frame to the next, so that even a long training has few frames


def has_plane(architecture: Architecture) -> bool:
    small = architecture.work <= _MOST_WORK and architecture.outputs <= _MOST_CLASSES
    return architecture.inputs == 2 and small


class PlaneCamera:
    """Takes the frames of one training."""

    def __init__(self, encoder: Encoder, data: Prepared) -> None:
        self._encoder, self._head = encoder, data.head
        rows = np.random.default_rng(0).choice(data.rows, min(len(data.rows), _MOST_POINTS), replace=False)
        inputs = data.examples.x[rows].astype(np.float64)
        self._points = np.column_stack([inputs, data.truth[rows]])[:, :3]
        low, high = inputs.min(axis=0), inputs.max(axis=0)
        margin = (0.3 if len(np.unique(inputs, axis=0)) <= 4 else 0.06) * np.where(high > low, high - low, 1)
        self._corners = np.array([low - margin, high + margin])
        axes = np.linspace(low - margin, high + margin, _SIDE).T
        self._grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2).astype(np.float32)
        self._taken_at = 0

    def is_due(self, reports: int) -> bool:
        return reports >= _GROWTH * self._taken_at

    def take(self, network: Network, progress: Progress, reports: int) -> PlaneFrame | None:
        try:
            model = Model(self._encoder, (network,), self._head, initialiser=Initialiser())
            outputs = model.answer(self._grid)
        except InputError:  # the weights are running off to infinity, which is for the trainer to report
            return None
        is_first, self._taken_at = not self._taken_at, reports
        if model.head.task is Task.CLASSIFICATION:
            decided = model.decide(outputs)
            second, best = np.sort(decided.probabilities, axis=1)[:, -2:].T
            classes, shares = decided.indices, best - second
        else:
            low, high = self._points[:, 2].min(), self._points[:, 2].max()
            classes, shares = np.full(len(outputs), NO_CLASS), (outputs[:, 0] - low) / (high - low or 1)
        neurons = np.column_stack(list(model.network.by_neuron().values())[:2])
        return PlaneFrame(
            epoch=progress.epoch,
            attempt=progress.attempt,
            corners=self._corners,
            classes=classes.astype(np.int8).reshape(_SIDE, _SIDE),
            strengths=np.rint(255 * np.clip(shares, 0, 1)).astype(np.uint8).reshape(_SIDE, _SIDE),
            neurons=neurons if len(neurons) <= _MOST_LINES else neurons[:0],
            points=self._points if is_first else self._points[:0],
            labels=model.head.classes if is_first else (),
        )
