"""Quantiles around a regressor's answers, from the errors that it made on held-out rows."""

from collections.abc import Sequence
from typing import Self

import msgspec
import numpy as np

from nn_core.data.columns import Doubles

_BAND_ROWS, _TRUSTED_ROWS = 80, 400  # needed to estimate the errors' size, and their tails
_LEAST_SLOPE = 1e-6  # of a monotone quantile by its prediction. Rounding would ruffle a level one


class Residuals(msgspec.Struct, frozen=True):
    """Quantiles of the errors, in bands of the predicted value, since errors grow with it."""

    centres: np.ndarray  # (targets, bands)
    quantiles: np.ndarray  # (targets, bands, evenly spaced levels from 0 to 1)

    @classmethod
    def fit(cls, predictions: Doubles, truth: Doubles) -> Self:
        centres, quantiles = zip(*map(_error_bands, predictions.T, (truth - predictions).T), strict=True)
        return cls(np.array(centres), np.array(quantiles))

    def made_monotone(self) -> Self:
        """With each quantile moved away from the median as far as it takes to rise with the prediction."""
        bases, middle = (1 - _LEAST_SLOPE) * self.centres[:, :, None], self.quantiles.shape[-1] // 2
        lower, upper = np.split(bases + self.quantiles, [middle], axis=2)
        lower = np.minimum.accumulate(lower[:, ::-1], axis=1)[:, ::-1]
        return type(self)(self.centres, np.dstack([lower, np.maximum.accumulate(upper, axis=1)]) - bases)

    @property
    def is_monotone(self) -> bool:
        values = self.centres[:, :, None] + self.quantiles
        rounding = 1e-12 * (np.abs(self.centres).max() + np.abs(self.quantiles).max())
        return bool((np.diff(self.centres) >= 0).all() and (np.diff(values, axis=1) >= -rounding).all())

    def offsets(self, level: float) -> Doubles:
        """(targets, bands): the error that this share of them fall below."""
        levels = np.linspace(0, 1, self.quantiles.shape[-1])
        return np.array([[np.interp(level, levels, band) for band in bands] for bands in self.quantiles])

    def at(self, levels: Sequence[float], predictions: Doubles) -> Doubles:
        """(rows, targets, levels): each prediction, plus that quantile of the errors in its band."""
        found = np.empty((*predictions.shape, len(levels)))
        for index, level in enumerate(levels):
            shifts = map(np.interp, predictions.T, self.centres, self.offsets(level))
            found[:, :, index] = predictions + np.column_stack(list(shifts))
        return found


def _error_bands(predicted: Doubles, errors: Doubles) -> tuple[Doubles, Doubles]:
    """Each band's median prediction, and the quantiles of its errors.

    A small band has too few rows to show the tails, so it takes their shape from all bands together.
    """
    groups = np.array_split(np.argsort(predicted), int(np.clip(len(errors) // _BAND_ROWS, 1, 8)))
    sizes = np.array([np.abs(errors[rows]).mean() for rows in groups]) + np.finfo(float).tiny

    def spread(values: Doubles) -> Doubles:
        # Weibull's plotting positions give a new error the stated chance of falling below each one.
        return np.quantile(values, np.linspace(0, 1, 201), method="weibull")

    shape = spread(np.concatenate([errors[rows] / size for rows, size in zip(groups, sizes, strict=True)]))
    trust = min(1, len(groups[0]) / _TRUSTED_ROWS)
    own = np.array([spread(errors[rows]) for rows in groups])
    centres = np.array([np.median(predicted[rows]) for rows in groups])
    return centres, trust * own + (1 - trust) * np.outer(sizes, shape)
