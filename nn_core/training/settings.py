"""How a network is trained. The defaults here are a plain network's; the recipe sets its own."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, Self

from nn_core.errors import InputError, listed, quoted
from nn_core.kernels.loop import ORDERS
from nn_core.kernels.losses import LOSSES
from nn_core.kernels.optimizers import OPTIMIZERS, SCHEDULES

STOP_RULES = ("epochs", "max_rows", "time_limit", "target_error", "streak", "patience", "restarts")
_MOST_TRIALS = 2000  # by which Optuna takes longer to choose a trial than a small table takes to run it


@dataclass(frozen=True)
class Settings:
    """Zero switches off any penalty or stop rule."""

    loss: str = "squared_error"
    huber_delta: float = 1.0
    optimizer: str = "adamw"
    learning_rate: float = 0.001
    momentum: float = 0.9  # of SGD, or AdamW's first beta
    beta2: float = 0.999
    schedule: str = "constant"
    warmup: float = 0.0  # the share of the run over which the rate rises from zero
    batch_size: int = 32  # 0 is the full batch
    order: str = "shuffle"
    seed: int = 0
    bfloat16: bool = False  # round the operands of large products, where the CPU makes that quicker

    weight_decay: float = 0.0
    l1: float = 0.0
    l2: float = 0.0
    sparsity: float = 0.0  # an L1 penalty on an automatic network's input gates
    clip_norm: float = 0.0
    dropout: float = 0.0
    averaging: float = 0.0  # keep the weights' moving average over this many epochs, not the last ones

    epochs: int = 0
    max_rows: int = 0
    time_limit: float = 0.0  # seconds
    target_error: float | None = None  # 0 is a goal here: a perceptron can reach it
    streak: int = 0
    window: int = 100  # rows in the rolling accuracy
    validation_fraction: float = 0.0
    patience: int = 0  # epochs without a better validation loss
    restarts: int = 0

    report_epochs: int = 0
    report_rows: int = 0

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name in _CHOICES:
                if value not in _CHOICES[field.name]:
                    choices = listed(_CHOICES[field.name])
                    raise InputError(f"{quoted(value)} is unknown; choose from {choices}", field.name)
            elif value is not None or field.default is not None:
                check_number(field.name, value, *_BOUNDS.get(field.name, (0, 2**63)), whole=field.type is int)

    def overridden(self, options: Mapping[str, Any]) -> Self:
        for name in options.keys() - {field.name for field in fields(self)}:
            raise InputError("this kind of network has no such setting", name)
        return replace(self, **options)

    @property
    def has_goal(self) -> bool:
        return self.target_error is not None or self.streak > 0


@dataclass(frozen=True)
class Budget:
    """What a search may spend."""

    time_limit: float = 600.0  # seconds
    trials: int = _MOST_TRIALS
    parameters: float = math.inf  # in the model that it makes
    memory: float = math.inf  # bytes

    def __post_init__(self) -> None:
        check_number("time_limit", self.time_limit, 0.001, _MOST_SECONDS)
        check_number("trials", self.trials, 1, _MOST_TRIALS + 1, whole=True)


def check_number(name: str, value: Any, least: float, below: float, *, whole: bool = False) -> None:
    numeric = isinstance(value, Integral if whole else Real)
    if not (numeric and least <= value < below):
        lower = "above 0" if least == _ABOVE_ZERO else f"at least {least:g}"
        upper = f" and below {below:,}" if below < 2**63 else ""
        what = "whole number" if whole else "number"
        raise InputError(f"must be a {what} {lower}{upper}, not {value}", name)


_CHOICES = {"loss": (*LOSSES, "log"), "optimizer": OPTIMIZERS, "schedule": SCHEDULES, "order": ORDERS}
_MOST_SECONDS = 30 * 24 * 3600
_ABOVE_ZERO = math.ulp(0)
_BOUNDS: dict[str, tuple[float, float]] = {
    **dict.fromkeys(["learning_rate", "huber_delta"], (_ABOVE_ZERO, 2**63)),
    **dict.fromkeys(["momentum", "beta2", "warmup", "dropout", "validation_fraction"], (0, 1)),
    "window": (1, 10_000_000),
    "streak": (0, 2**62),
}
