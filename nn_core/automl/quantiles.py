"""Learning each row's quantiles from the errors that a regressor made on its held-out rows."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from nn_core.automl.defaults import batch_size_for, usual_settings
from nn_core.data.columns import Doubles
from nn_core.features.encoder import Encoder
from nn_core.features.kinds.datetime import DateFeature
from nn_core.kernels.layout import Floats, Indices
from nn_core.kernels.run import Examples
from nn_core.model.intervals import Residuals
from nn_core.model.outputs import OutputHead
from nn_core.model.quantiles import (
    ErrorScale,
    QuantileModel,
    inputs_of,
    mean_outputs,
    places_of,
    with_outer_knots,
)
from nn_core.networks.architecture import Architecture, Embedding, Layer
from nn_core.networks.binning import coarse_embeddings
from nn_core.networks.initializers import Initialiser
from nn_core.networks.network import Network, read_only
from nn_core.resources import run_in_parallel
from nn_core.training.dataset import Prepared
from nn_core.training.trainer import Subset, Trainer

_LEAST_ROWS, _MOST_ROWS = 150, 30_000
_MOST_TARGETS = 8
_KNOTS = 10
_FOLDS = 3
_HIDDEN = (48, 32)
_MOST_NUMBERS, _MOST_CODES, _MOST_LEVELS = 256, 32, 1000
_POWERS = np.linspace(0, 1, 9)


def with_quantiles(
    head: OutputHead, encoder: Encoder, data: Prepared, rows: Indices, answers: Doubles, seed: int
) -> OutputHead:
    """The head, with what the `answers` for these held-out rows show of its errors."""
    if head.monotone:  # bands depend on the row only through its answer
        return msgspec.structs.replace(
            head, residuals=Residuals.fit(answers, data.truth[rows]).made_monotone()
        )
    if len(rows) < _LEAST_ROWS or len(head.outputs) > _MOST_TARGETS:
        return msgspec.structs.replace(head, residuals=Residuals.fit(answers, data.truth[rows]))
    sample = np.sort(np.random.default_rng(seed).permutation(len(rows))[:_MOST_ROWS])
    rows, slots = rows[sample], _readable_slots(encoder, with_dates=data.times is None)
    x = encoder.without_rounding(data.examples.x[np.ix_(rows, np.array([*slots], int))], [*slots])
    folds = _folds(data.clusters(rows))
    models = [
        _fit(x, slots, predictions, truth, folds, nonnegative=nonnegative, seed=seed)
        for predictions, truth, nonnegative in zip(
            answers[sample].T, data.truth[rows].T, head.nonnegative, strict=True
        )
    ]
    return msgspec.structs.replace(head, quantiles=tuple(models))


def _readable_slots(encoder: Encoder, *, with_dates: bool) -> dict[int, int]:
    """The slots that a small network can learn from, each with its levels, or 0 for a number.

    The dates of a backtest's rows span too short a time to say anything of later ones.
    """
    dates = {each.name for each in encoder.features if isinstance(each, DateFeature) and not with_dates}
    numbers = [slot for slot, name in enumerate(encoder.owners()[: encoder.numbers]) if name not in dates]
    codes = [each for each in enumerate(encoder.code_sizes, encoder.numbers) if each[1] <= _MOST_LEVELS]
    return dict.fromkeys(numbers if len(numbers) <= _MOST_NUMBERS else (), 0) | dict(codes[:_MOST_CODES])


def _fit(
    x: Floats,
    slots: dict[int, int],
    predictions: Doubles,
    truth: Doubles,
    folds: Indices,
    *,
    nonnegative: bool,
    seed: int,
) -> QuantileModel:
    """Train a network without each fold of the rows, and calibrate on what each says of its fold."""
    scale = _error_scale(predictions, truth)
    errors = (truth - predictions) / scale.sizes(predictions)
    if nonnegative:
        # Quantiles are cut off at zero. With the zeros spread out below it, those that should be 0 are.
        errors -= (truth == 0) * np.random.default_rng(seed).random(len(truth))
    inputs = inputs_of(scale, predictions, x)
    targets = np.repeat(errors.clip(-1e6, 1e6)[:, None], _KNOTS, axis=1).astype(np.float32)
    examples = Examples(inputs, read_only(targets), read_only(np.zeros(0, np.float32)))
    shape = _architecture(inputs, [0, *slots.values()])

    def without_fold(fold: int) -> tuple[Network, Doubles]:
        own = folds == fold
        training, held_out = Subset(examples, np.flatnonzero(~own)), Subset(examples, np.flatnonzero(own))
        network = _trained(shape, training, held_out, seed, fold)
        knots = with_outer_knots(mean_outputs([network], read_only(inputs[own])))
        return network, places_of(errors[own], knots)

    networks, places = zip(*run_in_parallel(without_fold, np.unique(folds).tolist()), strict=True)
    # Weibull's plotting positions give a new error the stated chance of falling below each one.
    calibration = np.quantile(np.concatenate(places), np.linspace(0, 1, 201), method="weibull")
    return QuantileModel(
        scale, tuple(slots), shape, tuple(each.by_neuron() for each in networks), calibration
    )


def _folds(clusters: Indices) -> Indices:
    """Each row's fold, which keeps clusters whole if there are enough of them."""
    folds = clusters % _FOLDS
    is_even = np.bincount(folds, minlength=_FOLDS).min() >= len(folds) / _FOLDS / 3
    return folds if is_even else np.arange(len(folds)) % _FOLDS


def _error_scale(predictions: Doubles, truth: Doubles) -> ErrorScale:
    """The power of the prediction that best explains the errors' size, by Laplace's likelihood."""
    least = 1e-9 * float(np.abs(truth).max()) + 1e-160
    misses, floor = np.abs(truth - predictions) + least, float(np.abs(predictions).mean()) / 20 + least
    logs = np.log(np.abs(predictions) + floor)

    def factor(power: float) -> float:
        return float(np.mean(misses * np.exp(-power * logs)))

    power = min(_POWERS.tolist(), key=lambda power: math.log(factor(power)) + power * logs.mean())
    low, median, high = np.quantile(predictions, [0.1, 0.5, 0.9]).tolist()
    return ErrorScale(factor(power), floor, power, median, (high - low) / 2 + least)


def _architecture(inputs: Floats, levels: Sequence[int]) -> Architecture:
    numbers = levels.count(0)
    tables = [Embedding(column, size) for column, size in enumerate(levels) if size]
    layers = (*(Layer(size, "silu") for size in _HIDDEN), Layer(_KNOTS, "linear"))
    return Architecture(numbers, layers, (*tables, *coarse_embeddings(inputs[:, :numbers])), gated=True)


def _trained(shape: Architecture, training: Subset, held_out: Subset, seed: int, fold: int) -> Network:
    """It starts from the same quantiles for every row, and keeps those unless it does better."""
    network, last, rows = Initialiser(seed=seed).draw(shape, fold), len(shape.layers), len(training.rows)
    network.arrays["levels"][:] = network.arrays[f"weights{last}"][:] = 0
    levels = (np.arange(_KNOTS) + 0.5) / _KNOTS
    network.arrays[f"biases{last}"][:] = np.quantile(training.examples.y[training.rows, 0], levels)
    batch = batch_size_for(rows, 16)
    epochs = max(12, math.ceil(600 * batch / rows))
    settings = usual_settings(
        loss="pinball",
        learning_rate=0.005,
        batch_size=batch,
        sparsity=0.2 / math.sqrt(rows),
        averaging=1.0,
        epochs=epochs,
        patience=max(4, epochs // 3),
        seed=seed,
    )
    trainer = Trainer(network, settings, training, held_out, classifies=False, attempt=fold)
    trainer.complete()
    return network
