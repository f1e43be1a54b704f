"""The settings that the recipe trains with: its members', and those that its small side networks share."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from nn_core.features.encoder import Encoder
from nn_core.model.outputs import Task
from nn_core.training.dataset import Prepared
from nn_core.training.settings import Settings

_WIDE = 256  # numbers, above which they are taken for pixels or embeddings: alike, and all of some use
_SMALL = 1000  # rows, below which a tenth is too few to choose an epoch by, and more folds cost little
_LONG_RUN_ROWS = 20_000  # above which the usual epochs hold steps enough
_SETS_THE_RUN = {"epochs", "max_rows", "time_limit", "learning_rate", "weight_decay", "batch_size", "members"}
_FOR_WIDE = {"learning_rate": 0.002, "weight_decay": 0.1, "dropout": 0.25}


def usual_settings(**changes: Any) -> Settings:
    usual = {"learning_rate": 0.01, "beta2": 0.95, "schedule": "cosine", "warmup": 0.05, "weight_decay": 0.05}
    settings: dict[str, Any] = usual | changes
    return Settings(**settings)


def is_wide(encoder: Encoder) -> bool:
    return encoder.numbers > _WIDE


def usual_folds(data: Prepared) -> int:
    return 5 if len(data.rows) < _SMALL else 3


def batch_size_for(rows: int, least: int) -> int:
    """At least 16 steps an epoch, in multiples of the kernels' 8 rows."""
    return max(least, min(128, rows // 128 * 8))


def member_settings(encoder: Encoder, data: Prepared) -> Settings:
    rows = len(data.rows)
    batch = 256 if rows > 30_000 else batch_size_for(rows, 4)
    # A large table needs fewer passes, and a small one enough steps.
    epochs = max(round(32 * min(1, math.sqrt(20_000 / rows))), math.ceil(1500 * batch / rows), 3)
    return usual_settings(
        loss="squared_error" if data.head.task is Task.REGRESSION else "cross_entropy",
        batch_size=batch,
        sparsity=round(0.05 / math.sqrt(rows), 6),
        averaging=min(2.0, epochs / 16),
        epochs=epochs,
        patience=patience_for(epochs),
        validation_fraction=0.2 if rows < _SMALL else min(0.1, round(20_000 / rows, 3) + 0.001),
        **(_FOR_WIDE if is_wide(encoder) else {}),
    )


def suits_long_run(encoder: Encoder, data: Prepared, given: Collection[str]) -> bool:
    """Whether to add a family that trains by `long_run`. `given` are the settings that the caller chose."""
    has_columns = bool(encoder.numbers) and not is_wide(encoder)
    return has_columns and len(data.rows) <= _LONG_RUN_ROWS and _SETS_THE_RUN.isdisjoint(given)


def long_run(usual: Settings) -> Settings:
    """More epochs and less decay, which pay where there is little noise. Elsewhere patience ends it soon."""
    batch, epochs = 2 * usual.batch_size, 3 * usual.epochs
    return replace(usual, learning_rate=0.015, weight_decay=0.02, batch_size=batch, epochs=epochs)


def patience_for(epochs: int) -> int:
    return max(epochs * 2 // 5, 4)
