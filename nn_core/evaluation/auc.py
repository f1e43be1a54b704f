"""The area under the ROC curve, as the mean over classes of one against the rest."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import Doubles
from nn_core.evaluation.sampling import RowSample

_HELD_SCORES = 1 << 22
_HELD_ROWS = 1 << 23  # where a row takes only a score or two


def exact_rows(classes: int) -> int:
    """How many rows the AUC is exact for."""
    return _HELD_ROWS if classes == 2 else _HELD_SCORES // classes


class Auc:
    """Ranks each row's score for its true class among the scores that rows of other classes got for it.

    Past `exact_rows`, those other rows are a random sample, which leaves the result unbiased.
    """

    def __init__(self, classes: int, *, weighted: bool = False) -> None:
        self._weighted = weighted  # if so, each held row ends with its weight
        self._positives = RowSample(_HELD_ROWS, 2 + weighted)  # a row's class, and its score for that
        self._negatives = RowSample(exact_rows(classes), 1 + classes + weighted)  # its class and all scores

    def add(self, scores: Doubles, truth: NDArray[Any], weights: Doubles) -> None:
        known, last = np.flatnonzero(truth >= 0), weights[:, None][:, : int(self._weighted)]
        self._positives.add(np.column_stack([truth[known], scores[known, truth[known]], last[known]]))
        self._negatives.add(np.column_stack([truth, scores, last]))

    def result(self) -> float | None:
        """None if the rows have only one class."""
        positives, negatives, areas = self._positives.rows, self._negatives.rows, []
        order = np.argsort(positives[:, 0], kind="stable")
        labels, starts = np.unique(positives[order, 0].astype(np.int32), return_index=True)
        for label, own in zip(labels, np.split(order, starts[1:]), strict=False):
            if (others := negatives[:, 0] != label).any():
                scores = positives[own, 1], negatives[:, 1 + label][others]
                if self._weighted:
                    areas.append(_weighted_area(*scores, positives[own, -1], negatives[others, -1]))
                else:
                    areas.append(_area(*scores))
        return float(np.mean(areas)) if areas else None


def _area(positives: Doubles, negatives: Doubles) -> float:
    """The chance that a positive row outscores a negative one, ties counting half. It sorts both."""
    positives.sort()
    negatives.sort()
    below = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(below.mean() / 2 / len(negatives))


def _weighted_area(
    positives: Doubles, negatives: Doubles, positive_weights: Doubles, negative_weights: Doubles
) -> float:
    """`_area` where each row is drawn in proportion to its weight."""
    order = np.argsort(negatives)
    ordered, mass = negatives[order], np.append(0, np.cumsum(negative_weights[order]))
    below = (
        mass[np.searchsorted(ordered, positives, "left")] + mass[np.searchsorted(ordered, positives, "right")]
    )
    return float(np.average(below, weights=positive_weights) / 2 / mass[-1])
