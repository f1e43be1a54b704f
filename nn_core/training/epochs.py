"""Answers for held-out rows that the choice of the best epoch does not flatter."""

import numpy as np

from nn_core.kernels.layout import Floats, Indices
from nn_core.kernels.run import Examples
from nn_core.training.settings import Settings

MOST_CELLS = 1 << 16  # of answers. Among more, no row has a noticeable say in which epoch is best.


class LeaveOneOutAnswers:
    """Each held-out row's answer, from the epoch that did best on the held-out rows of other clusters."""

    def __init__(
        self, examples: Examples, rows: Indices, clusters: Indices, outputs: int, settings: Settings
    ) -> None:
        self._targets, self._settings = examples.y[rows], settings
        self._weights = examples.weights[rows] if len(examples.weights) else np.ones(len(rows))
        self._clusters = clusters if clusters.any() else np.arange(len(rows))
        self.answers = np.zeros((len(rows), outputs), np.float32)
        self.lowest_losses = np.full(len(rows), np.inf)  # for each row, of the other clusters in all

    def consider(self, answers: Floats) -> None:
        """Take an epoch's answers for the rows."""
        losses = np.bincount(self._clusters, self._weights * self._losses(answers.astype(np.float64)))
        others = (losses.sum() - losses)[self._clusters]
        better = others <= self.lowest_losses
        np.copyto(self.answers, answers, where=better[:, None])
        np.copyto(self.lowest_losses, others, where=better)

    def _losses(self, answers: np.ndarray) -> np.ndarray:
        loss, targets = self._settings.loss, self._targets
        if loss in ("poisson", "tweedie"):  # less the terms that no answer changes
            logs = answers.clip(-20, 20)
            if loss == "poisson":
                return np.asarray((np.exp(logs) - targets * logs).sum(axis=1))
            return np.asarray(2 * (np.exp(logs / 2) + targets * np.exp(-logs / 2)).sum(axis=1))
        if loss == "cross_entropy" and targets.shape == answers.shape:  # yes/no targets
            return np.asarray(-np.log(np.maximum(np.abs(1 - targets - answers), 1e-7)).sum(axis=1))
        if loss == "cross_entropy":
            chances = np.take_along_axis(answers, self._targets.astype(int), axis=1)[:, 0]
            return np.asarray(-np.log(np.maximum(chances, np.finfo(np.float32).tiny)))
        misses = np.abs(answers - self._targets)
        slopes = np.minimum(misses, self._settings.huber_delta) if self._settings.loss == "huber" else misses
        return np.asarray((slopes * (misses - slopes / 2)).sum(axis=1))
