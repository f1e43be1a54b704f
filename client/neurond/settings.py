"""The keyword arguments that say how to train. proto/neurond/v1/training.proto documents each."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from neurond.results import Label


class Settings(TypedDict, total=False):
    target: str | int | Sequence[str | int]
    task: Literal["classification", "regression", "multilabel"]
    columns: Mapping[str, str]  # each column's kind, such as "category". The server knows the choices
    weight_column: str
    class_weights: Mapping[Label, float]
    balance_classes: bool
    group_column: str
    time_column: str
    backtest: bool
    validation_fraction: float
    seed: int
    increasing: str | int | Sequence[str | int]  # columns in which the answer never falls
    decreasing: str | int | Sequence[str | int]

    loss: Literal["squared_error", "cross_entropy", "huber", "poisson", "tweedie", "log"]
    huber_delta: float
    optimizer: Literal["adamw", "sgd"]
    learning_rate: float
    momentum: float
    beta2: float
    schedule: Literal["constant", "cosine", "linear", "exponential"]
    warmup: float
    batch_size: int
    order: Literal["shuffle", "sequential", "random"]
    bfloat16: bool

    weight_decay: float
    l1: float
    l2: float
    clip_norm: float
    dropout: float
    averaging: float

    epochs: int
    max_rows: int
    time_limit: float
    target_error: float
    streak: int
    patience: int
    restarts: int
    window: int

    report_epochs: int
    report_rows: int

    members: int
    hidden: Sequence[int]
    embeddings: bool
    statistics: bool
    sparsity: float
    text_width: int
    text_dropout: float


class TrainOptions(Settings, total=False):
    """The keyword arguments of `train` and `tune`: the settings, and these, which are never inherited."""

    weights: Any  # one for each row
    validation_inputs: Any  # rows to validate on, in place of held-out ones
    validation_targets: Any
    fresh: bool  # start a plain network from new weights
    warm_start: bool  # start an automatic network from its live weights
    forget: bool  # inherit no settings
    logged: bool  # train on the logged rows that have outcomes, after any `inputs`
    alias: str  # move this alias in place of live
    promote: bool  # True skips the gate, and False moves no alias
    note: str  # kept with the version
    request_id: str  # a second call with the same one rejoins the first one's job
