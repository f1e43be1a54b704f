"""A training run as the kernels see it: its rules, its state and its arrays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nn_core.kernels.layout import NO_BAGS, Bags, Floats, Indices, Records, record_type

# What stays fixed during a run. Zero switches a rule off, but for `target_error`, where -1 does.
# `by_row` marks bare gradient descent on one row at a time.
# `sparse_rate` scales the rates and decays of the tables with sparse updates.
RULES = record_type(
    "loss optimizer schedule order batch_size row_limit streak learns pauses_at_epochs bfloat16 yields_cpu "
    "by_row",
    "huber_delta momentum beta2 clip_norm dropout category_dropout warmup averaging sparse_rate",
    doubles="target_error",
)

# What a run carries from step to step, beside its arrays. `position` counts the rows of the epoch
# under way, and the `_sum` fields add up over them; `loss` and `accuracy` are the last whole epoch's.
# `time_fraction` is the share of the time limit spent. The rate's schedule is always at least that far on.
STATE = record_type(
    "rows epochs position latest_row newest right_in_a_row",
    doubles="loss_sum right_sum weight_sum loss accuracy first_mass second_mass time_fraction",
    unsigned="random",
)

# The current pass, which thread 0 prepares for all threads. It has `count` rows of a step's `batch`, and
# `done` rows of that batch came before it. `factor` scales the learning rates, and `average_rate` is the
# weight of this step in the parameters' moving average.
PASS = record_type("event batch done count seed", "factor average_rate")

# A run of parameters that share their rate, their decoupled decay and their penalties.
GROUP = record_type("start size", "rate decay l1 l2")


class Examples(NamedTuple):
    x: Floats  # (rows, columns)
    y: Floats  # (rows, outputs), or (rows, 1) class indices for a network with more outputs
    weights: Floats  # (rows,), or empty where all rows count the same
    bags: Bags = NO_BAGS


class Run(NamedTuple):
    rules: Records  # one RULES
    state: Records  # one STATE
    current: Records  # one PASS
    groups: Records  # the input stage's, if any; then each layer's weights' and biases'
    order: Indices  # the rows to learn from, as this epoch takes them
    block: Indices  # room for the rows of one pass
    parameters: Floats
    bounds: Floats  # the least that each parameter may be, then the most; empty if all are free
    gradient: Floats
    first_moments: Floats
    second_moments: Floats
    # For each table with sparse updates: a moving sum of squared errors, its count, and each row's sum.
    usage: Floats
    average: Floats  # the parameters' moving average; empty if none is kept
    correct: NDArray[np.bool_]  # a ring buffer: whether each recent row was right. The last is at `newest`
    answers: Floats  # (rows, outputs) from before the update: for no row, the latest, or the whole epoch
