"""The training loop: whole runs of steps, with no Python between them.

Threads split a pass by rows, then the update by parameters. No sum is ever split, so any number
of threads gives the same weights to the last bit.
"""

import numpy as np

from nn_core.kernels.embeddings import sum_bins
from nn_core.kernels.jit import entry_point, inlined
from nn_core.kernels.layout import Floats, Indices, Layout, Workspace, from_row, make_workspace, slot
from nn_core.kernels.losses import matches_bits, picks_class, row_loss
from nn_core.kernels.optimizers import begin_step
from nn_core.kernels.passes import backward, forward
from nn_core.kernels.run import Examples, Run
from nn_core.kernels.scalars import ONE, ZERO, next_random, random_below
from nn_core.kernels.simd import at
from nn_core.kernels.sparse import embed_bags
from nn_core.kernels.team import Team, barrier, share, yield_cpu
from nn_core.kernels.update import update, update_by_row

ORDERS = ("shuffle", "sequential", "random")
SHUFFLE, SEQUENTIAL, RANDOM = range(len(ORDERS))

# Why `train` returned.
GOING, PAUSED, EPOCH_ENDED, OUT_OF_ROWS, TARGET_REACHED, STREAK_REACHED = range(6)


@entry_point
def train(layout: Layout, memory: Floats, data: Examples, run: Run, pause_at: int, team: Team) -> int:
    """Take steps until a rule fires or `pause_at` rows have been seen. Pausing changes no result."""
    rules, current, parameters = run.rules[0], run.current[0], at(run.parameters, 0)
    work = make_workspace(layout, memory, len(run.block), team.rank, team.size > 1, rules.bfloat16 > 0)
    event = GOING
    while True:
        if team.rank == 0:
            current.event = event
            if event == GOING:
                _choose_next_rows(layout, work, run)
        if not barrier(team) or current.event != GOING:
            return int(current.event)

        if rules.yields_cpu:
            yield_cpu()
        first, stop = share(team, current.count, 8)
        mine, rows = from_row(work, first), run.block[first:stop]
        if len(data.bags.starts):
            embed_bags(layout, parameters, mine, data.x, data.bags, rows, rules.learns > 0, current.seed)
        forward(
            layout, parameters, mine, data.x, rows, rules.dropout, rules.category_dropout, current.seed, ONE
        )
        _score_rows(layout, mine, data, run, rows)
        if rules.learns:
            backward(layout, parameters, mine, len(rows))
        barrier(team)

        if rules.learns and rules.by_row:
            update_by_row(layout, work, run, team)
        elif rules.learns:
            update(layout, work, data, run, team)
        if team.rank == 0:
            _add_to_totals(layout, work, data, run)
            if current.done + current.count == current.batch:
                event = _end_step(run, pause_at)
        barrier(team)


@inlined
def _choose_next_rows(layout: Layout, work: Workspace, run: Run) -> None:
    rules, state, current, order = run.rules[0], run.state[0], run.current[0], run.order
    current.done += current.count
    if current.done == current.batch:
        current.batch = min(rules.batch_size, len(order) - state.position, rules.row_limit - state.rows)
        current.done = 0
        begin_step(run)
        if len(layout.knots):
            sum_bins(layout, at(run.parameters, 0), work)
    current.count = min(len(run.block), current.batch - current.done)
    for i in range(current.count):
        here = state.position + i
        if rules.order == SHUFFLE:  # Fisher and Yates, a stretch at a time
            other = here + random_below(state, len(order) - here)
            order[here], order[other] = order[other], order[here]
        run.block[i] = order[random_below(state, len(order)) if rules.order == RANDOM else here]
    state.position += current.count
    current.seed = next_random(state)


@inlined
def _score_rows(layout: Layout, work: Workspace, data: Examples, run: Run, rows: Indices) -> None:
    """Record each row's loss and whether it was right, and write the output layer's errors."""
    last, rules, part = layout.layers[-1], run.rules[0], ONE / np.float32(run.current[0].batch)
    width, given, row_scores = last.outputs, data.y.shape[1], slot(work, layout.inputs[0].row_scores, 2)
    for index in range(len(rows)):
        here = from_row(work, work.first_row + index)
        outputs, errors = slot(here, last.values, width), slot(here, last.errors, width)
        target = at(data.y, rows[index] * given)
        if given == width:
            right = matches_bits(outputs, width, target)
            for i in range(width):
                errors[i] = target[i]
        else:
            wanted = int(target[0])
            right = picks_class(outputs, width, wanted)
            for i in range(width):
                errors[i] = ONE if i == wanted else ZERO
        slopes = slot(here, last.slopes, width)
        loss = row_loss(rules.loss, rules.huber_delta, last.activation, outputs, slopes, errors, width)
        row_scores[2 * index], row_scores[2 * index + 1] = loss, ONE if right else ZERO
        weight = part * data.weights[rows[index]] if len(data.weights) else part
        for i in range(width):
            errors[i] *= weight


@inlined
def _add_to_totals(layout: Layout, work: Workspace, data: Examples, run: Run) -> None:
    state, last, count = run.state[0], layout.layers[-1], run.current[0].count
    row_scores, outputs = slot(work, layout.inputs[0].row_scores, 2), slot(work, last.values, last.outputs)
    for index in range(count):
        weight = data.weights[run.block[index]] if len(data.weights) else ONE
        right = row_scores[2 * index + 1] > ZERO
        state.loss_sum += weight * row_scores[2 * index]
        state.right_sum += weight * right
        state.weight_sum += weight
        state.right_in_a_row = (state.right_in_a_row + 1) * right
        state.newest = state.newest + 1 if state.newest + 1 < len(run.correct) else 0
        run.correct[state.newest] = right
    kept = min(count, len(run.answers))
    answers = at(run.answers, (state.position - count if len(run.answers) > 1 else 0) * last.outputs)
    for i in range(kept * last.outputs):
        answers[i] = outputs[(count - kept) * last.outputs + i]
    state.rows += count
    state.latest_row = run.block[count - 1]


@inlined
def _end_step(run: Run, pause_at: int) -> int:
    rules, state = run.rules[0], run.state[0]
    epoch_ended = state.position == len(run.order)
    if epoch_ended:
        if state.weight_sum > 0:
            state.loss, state.accuracy = state.loss_sum / state.weight_sum, state.right_sum / state.weight_sum
        state.loss_sum = state.right_sum = state.weight_sum = 0.0
        state.position = 0
        state.epochs += 1
        if state.loss <= rules.target_error:
            return TARGET_REACHED
    if rules.streak and state.right_in_a_row >= len(run.correct) + rules.streak - 1:
        return STREAK_REACHED
    if state.rows >= rules.row_limit:
        return OUT_OF_ROWS
    if epoch_ended and rules.pauses_at_epochs:
        return EPOCH_ENDED
    return PAUSED if state.rows >= pause_at else GOING
