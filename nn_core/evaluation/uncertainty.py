"""The standard errors of scores: how far they would vary from one sample of rows to another."""

import math

import numpy as np

from nn_core.data.columns import Doubles
from nn_core.evaluation.scores import Answered, is_regression, row_losses
from nn_core.kernels.layout import Floats, Indices
from nn_core.model.outputs import OutputHead, Task, decide


def row_terms(head: OutputHead, block: Answered) -> Doubles:
    """(rows, 2): each row's loss, and then whether its class was picked, or its absolute error."""
    if block.truth.ndim == 1:
        other = decide(block.outputs, head).indices == block.truth
    elif head.task is Task.MULTILABEL:
        other = ((block.outputs >= 0.5) == block.truth).mean(axis=1)
    else:
        other = np.abs(block.outputs - block.truth).mean(axis=1)
    return np.column_stack([row_losses(head, block), other])


def standard_errors(
    head: OutputHead, terms: Doubles, truth: np.ndarray, weights: Floats | None, clusters: Indices
) -> dict[str, float]:
    """By the name of the score. Rows of one cluster may err alike, so each cluster counts as one draw."""
    if (count := int(clusters.max()) + 1) < 2:
        return {}
    shares = np.full(len(terms), 1 / len(terms)) if weights is None else weights / weights.sum(dtype=float)

    def of_mean(values: Doubles) -> float:
        sums = np.bincount(clusters, shares * (values - shares @ values))
        return math.hypot(*sums) * math.sqrt(count / (count - 1))

    losses, others = terms.T
    if not is_regression(head, truth):
        return {"log_loss": of_mean(losses), "accuracy": of_mean(others)}
    mean = float(shares @ losses)
    errors = {"rmse": of_mean(losses) / (2 * math.sqrt(mean)) if mean else 0.0, "mae": of_mean(others)}
    if truth.shape[1] == 1 and np.ptp(truth):
        deviations = (truth[:, 0] - shares @ truth[:, 0]) ** 2
        if variance := float(shares @ deviations):
            errors["r2"] = of_mean(losses - mean / variance * deviations) / variance
    return errors
