"""The training loop: whole runs of steps, with no Python between them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nn_core.kernels.embeddings import sum_bins
from nn_core.kernels.jit import entry_point, inlined
from nn_core.kernels.layout import Floats, Indices, Layout, Records, Workspace, carve, record_type, slot
from nn_core.kernels.losses import matches_bits, picks_class, row_loss
from nn_core.kernels.optimizers import ADAMW, adamw, rate_factor, regularise, sgd
from nn_core.kernels.passes import backward, forward
from nn_core.kernels.scalars import ONE, ZERO, Real, Record, next_random
from nn_core.kernels.simd import Pointer, at

ORDERS = ("shuffle", "sequential", "random")
SHUFFLE, SEQUENTIAL, RANDOM = range(len(ORDERS))

# Why `train` returned.
PAUSED, EPOCH_ENDED, OUT_OF_ROWS, TARGET_REACHED, STREAK_REACHED = range(5)

# What stays fixed during a run. Zero switches a rule off, but for `target_error`, where -1 does.
RULES = record_type(
    "loss optimizer schedule order batch_size row_limit streak learns pauses_at_epochs",
    "huber_delta momentum beta2 clip_norm dropout hiding warmup averaging",
    doubles="target_error",
)

# What a run carries from step to step, beside its arrays. `position` counts the rows of the epoch
# under way, and the `_sum` fields add up over them; `loss` and `accuracy` are the last whole epoch's.
# `hurry` is the share of the time limit that is spent, which the schedule never lags behind.
STATE = record_type(
    "rows epochs position latest_row right_in_a_row",
    doubles="loss_sum right_sum weight_sum loss accuracy first_mass second_mass hurry",
    unsigned="random",
)


class Examples(NamedTuple):
    x: Floats  # (rows, columns)
    y: Floats  # (rows, outputs), or (rows, 1) class indices for a network with more outputs
    weights: Floats  # (rows,), or empty where all rows count the same


class Run(NamedTuple):
    rules: Records  # one RULES
    state: Records  # one STATE
    groups: Records
    order: Indices  # the rows to learn from, as this epoch takes them
    block: Indices  # room for the rows of one pass
    parameters: Floats
    gradient: Floats
    first_moments: Floats
    second_moments: Floats
    average: Floats  # the parameters' moving average; empty if none is kept
    verdicts: NDArray[np.bool_]  # a ring over the latest rows
    answers: Floats  # a ring (rows, outputs) over the latest rows; may be empty


@inlined
def _judge(layout: Layout, work: Workspace, data: Examples, run: Run, rows: Indices, share: Real) -> None:
    """Score the outputs for `rows`, and start backpropagation with each row's `share` of the step."""
    last, rules, state = layout.layers[-1], run.rules[0], run.state[0]
    width, given = last.outputs, data.y.shape[1]
    ring = state.rows % len(run.verdicts)
    for index in range(len(rows)):
        row, offset = rows[index], index * width
        outputs, errors = at(slot(work, last.values), offset), at(slot(work, last.errors), offset)
        target = at(data.y, row * given)
        if given == width:
            right = matches_bits(outputs, width, target)
            for i in range(width):
                errors[i] = target[i]
        else:
            wanted = int(target[0])
            right = picks_class(outputs, width, wanted)
            for i in range(width):
                errors[i] = ONE if i == wanted else ZERO
        slopes = at(slot(work, last.slopes), offset)
        loss = row_loss(rules.loss, rules.huber_delta, last.activation, outputs, slopes, errors, width)
        weight = data.weights[row] if len(data.weights) else ONE
        for i in range(width):
            errors[i] *= weight * share

        state.loss_sum += weight * loss
        state.right_sum += weight * right
        state.weight_sum += weight
        state.right_in_a_row = (state.right_in_a_row + 1) * right
        run.verdicts[ring] = right
        ring = ring + 1 if ring + 1 < len(run.verdicts) else 0
        if len(run.answers):
            kept = at(run.answers, (state.rows + index) % len(run.answers) * width)
            for i in range(width):
                kept[i] = outputs[i]
    state.rows += len(rows)
    state.latest_row = rows[-1]


@inlined
def _update(run: Run, parameters: Pointer, gradient: Pointer, batch: int) -> None:
    rules, state = run.rules[0], run.state[0]
    regularise(run.groups, parameters, gradient, len(run.parameters), rules.clip_norm)
    done = max((state.rows - batch / 2) / rules.row_limit, state.hurry)
    factor = np.float32(rate_factor(rules.schedule, rules.warmup, done))
    state.first_mass += (1 - state.first_mass) * (1 - rules.momentum)
    state.second_mass += (1 - state.second_mass) * (1 - rules.beta2)
    for group in run.groups:
        w, g, m = at(parameters, group.start), at(gradient, group.start), at(run.first_moments, group.start)
        if rules.optimizer == ADAMW:
            adamw(w, g, m, at(run.second_moments, group.start), group, factor, rules, state)
        else:
            sgd(w, g, m, group, factor, rules.momentum)
    # Early on, the average forgets quickly, so that the random start does not linger in it.
    average, pull = at(run.average, 0), min(max(rules.averaging, np.float32(8 * batch / state.rows)), ONE)
    for i in range(len(run.average)):
        average[i] += pull * (parameters[i] - average[i])


@inlined
def _draw(run: Run, rows: Indices) -> None:
    """Fill `rows` with the next ones to learn from."""
    state, order, manner = run.state[0], run.order, run.rules[0].order
    for i in range(len(rows)):
        here = state.position + i
        if manner == SHUFFLE:  # Fisher and Yates, a stretch at a time
            other = here + next_random(state) % (len(order) - here)
            order[here], order[other] = order[other], order[here]
        rows[i] = order[next_random(state) % len(order) if manner == RANDOM else here]
    state.position += len(rows)


@entry_point
def train(layout: Layout, memory: Floats, data: Examples, run: Run, pause_at: int) -> int:
    """Take steps until a rule fires or `pause_at` rows have been seen. Pausing changes no result."""
    capacity = len(run.block)
    work, rules, state = carve(layout, memory, capacity), run.rules[0], run.state[0]
    parameters, gradient = at(run.parameters, 0), at(run.gradient, 0)
    activation = layout.layers[-1].activation
    while True:
        batch = min(rules.batch_size, len(run.order) - state.position, rules.row_limit - state.rows)
        if len(layout.knots):
            sum_bins(layout, parameters, work)
        for start in range(0, batch, capacity):
            rows = run.block[: min(capacity, batch - start)]
            _draw(run, rows)
            seed = next_random(state)
            forward(layout, parameters, work, data.x, rows, activation, rules.dropout, rules.hiding, seed)
            _judge(layout, work, data, run, rows, ONE / np.float32(batch))
            if rules.learns:
                backward(layout, parameters, gradient, work, len(rows), start > 0)
        if rules.learns:
            _update(run, parameters, gradient, batch)

        epoch_ended = state.position == len(run.order)
        if epoch_ended:
            _close_epoch(state)
            if state.loss <= rules.target_error:
                return TARGET_REACHED
        if rules.streak and state.right_in_a_row >= len(run.verdicts) + rules.streak - 1:
            return STREAK_REACHED
        if state.rows >= rules.row_limit:
            return OUT_OF_ROWS
        if epoch_ended and rules.pauses_at_epochs:
            return EPOCH_ENDED
        if state.rows >= pause_at:
            return PAUSED


@inlined
def _close_epoch(state: Record) -> None:
    if state.weight_sum > 0:
        state.loss, state.accuracy = state.loss_sum / state.weight_sum, state.right_sum / state.weight_sum
    state.loss_sum = state.right_sum = state.weight_sum = 0.0
    state.position = 0
    state.epochs += 1
