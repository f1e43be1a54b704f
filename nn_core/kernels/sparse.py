"""Sparse inputs: bags of terms, and updates that touch only the rows of a table that a pass used.

A bag's embedding is the weighted sum of its terms' rows, with the weights scaled to length 1. Bags' tables,
and those of categories with a `rate`, are too large for the optimiser to visit at every step. They follow
AdaGrad (Duchi, Hazan and Singer, 2011) with one sum for each row, which starts at 1 and not at 0. So a
rarely used row moves in proportion to its evidence, where Adam would give it a full step.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from nn_core.kernels.jit import inlined, kernel
from nn_core.kernels.layout import BAG, LINE, Bags, Floats, Indices, Layout, Workspace, slot
from nn_core.kernels.run import Examples, Run
from nn_core.kernels.scalars import ONE, ZERO, Real, Record, coin_toss
from nn_core.kernels.simd import QUAD, Pointer, at, line_multiply_add, prefetch, quad_multiply_add

SWEEPS = 16  # in an epoch. Each applies the decay and the moving average to the whole of a table
MEMORY = np.float32(0.99)  # of a table's mean squared error, from pass to pass
_AHEAD = 24  # terms, which take about as long to add as a row takes to arrive from memory
_RUN = 62  # terms whose coin tosses are the bits of one integer
_TINY = np.float32(1e-30)


@inlined
def _add_scaled(out: Pointer, scale: Real, values: Pointer, width: int) -> None:
    lines = width - width % LINE
    for place in range(0, lines, LINE):
        line_multiply_add(at(out, place), at(out, place), scale, at(values, place))
    for place in range(lines, width, QUAD):
        quad_multiply_add(at(out, place), at(out, place), scale, at(values, place))


@inlined
def _first_toss(embedding: Record, seed: int, row: int, start: int) -> int:
    """Where a bag's coin tosses begin, so that the update drops the terms that the forward pass did."""
    return int(seed + embedding.table + (row << 16) - start)


@inlined
def _kept(dropout: Real, toss: int, start: int, end: int) -> int:
    """A bit for each of the next _RUN entries, set unless it is dropped.

    A loop over the set bits is quicker than a branch on each toss, which the CPU cannot predict.
    """
    kept = 0
    for i in range(min(_RUN, end - start)):
        kept |= (not coin_toss(dropout, toss, start + i)) << i
    return kept


@inlined
def _term(bags: Bags, entry: int) -> int:
    return int(np.int64(bags.terms[np.uint64(entry)]))  # unsigned, or Numba checks for a negative index


@kernel
def embed_bags(
    layout: Layout,
    parameters: Pointer,
    work: Workspace,
    x: Floats,
    bags: Bags,
    rows: Indices,
    learning: bool,
    seed: int,
) -> None:
    """Write each bag's embedding into the ungated input. While `learning`, some terms are dropped."""
    inputs, count, width = layout.inputs[0], len(layout.embeddings), layout.layers[0].inputs
    for index in range(count):
        embedding = layout.embeddings[index]
        if embedding.knots != BAG or not embedding.width:
            continue
        size, dropout = embedding.width, embedding.dropout if learning else ZERO
        table, weights = at(parameters, embedding.table - embedding.first * size), at(bags.weights, 0)
        for row in range(len(rows)):
            bag = int(at(x, rows[row] * inputs.columns)[embedding.column])
            sums, end = slot(work, inputs.bag_sums, inputs.bag_width), bags.starts[bag + 1]
            for i in range(size):
                sums[i] = ZERO
            squares, toss = _TINY, _first_toss(embedding, seed, work.first_row + row, bags.starts[bag])
            for entry in range(bags.starts[bag], end):
                term = _term(bags, entry)
                squares += weights[term] * weights[term]
                if dropout == ZERO:
                    coming = _term(bags, min(entry + _AHEAD, end - 1)) * size
                    for place in range(coming, coming + size, LINE):
                        prefetch(table, place)
                    _add_scaled(sums, weights[term], at(table, term * size), size)
            if dropout > ZERO:
                for start in range(bags.starts[bag], end, _RUN):
                    kept = _kept(dropout, toss, start, end)
                    while kept:
                        term, kept = _term(bags, start + trailing_zeros(kept)), kept & (kept - 1)
                        _add_scaled(sums, weights[term], at(table, term * size), size)
            scale = ONE / (np.sqrt(squares) * (ONE - dropout))
            into = at(slot(work, inputs.ungated, width), row * width + embedding.place)
            for i in range(size):
                into[i] = scale * sums[i]
            slot(work, inputs.positions, 2 * count)[2 * (row * count + index) + 1] = scale


@kernel
def update_sparse(layout: Layout, work: Workspace, data: Examples, run: Run) -> None:
    """Move the rows that this pass used, given the gradient by the ungated input."""
    inputs, count, width = layout.inputs[0], len(layout.embeddings), layout.layers[0].inputs
    current, bags = run.current[0], data.bags
    errors, positions = slot(work, inputs.errors, width), slot(work, inputs.positions, 2 * count)
    for index in range(count):
        embedding = layout.embeddings[index]
        if embedding.usage < 0:
            continue
        size, table = embedding.width, at(run.parameters, embedding.table)
        sums, squares = at(run.usage, embedding.usage + 2), work.spare
        typical = _typical_square(run, embedding, at(errors, embedding.place), width, squares)
        rate = -embedding.rate * run.rules[0].sparse_rate * current.factor / np.sqrt(typical)
        for row in range(current.count):
            error, position = (
                at(errors, row * width + embedding.place),
                at(positions, 2 * (row * count + index)),
            )
            evidence = embedding.damping * squares[row] / typical
            if embedding.knots != BAG:
                _move(table, sums, int(position[0]), ONE, error, size, rate, evidence)
                continue
            bag = int(at(data.x, run.block[row] * inputs.columns)[embedding.column])
            toss, end = _first_toss(embedding, current.seed, row, bags.starts[bag]), bags.starts[bag + 1]
            for start in range(bags.starts[bag], end, _RUN):
                kept = _kept(embedding.dropout, toss, start, end)
                while kept:
                    term, kept = _term(bags, start + trailing_zeros(kept)), kept & (kept - 1)
                    value = position[1] * at(bags.weights, 0)[term]
                    _move(table, sums, term - embedding.first, value, error, size, rate, evidence)
        _sweep(run, embedding)


@inlined
def _typical_square(run: Run, embedding: Record, errors: Pointer, stride: int, squares: Pointer) -> Real:
    """Write each row's mean squared error to `squares`, and return the moving average of those."""
    current, moving, total = run.current[0], at(run.usage, embedding.usage), ZERO
    batch = np.float32(current.batch)  # errors are divided by it, and an epoch's last batch is smaller
    for row in range(current.count):
        square = ZERO
        for i in range(embedding.width):
            errors[row * stride + i] *= batch
            square += errors[row * stride + i] * errors[row * stride + i]
        squares[row] = square / np.float32(embedding.width)
        total += squares[row]
    moving[0] = MEMORY * moving[0] + total + _TINY
    moving[1] = MEMORY * moving[1] + np.float32(current.count)
    return moving[0] / moving[1]


@inlined
def _move(
    table: Pointer,
    sums: Pointer,
    row: int,
    value: Real,
    error: Pointer,
    size: int,
    rate: Real,
    evidence: Real,
) -> None:
    sums[row] += value * value * evidence
    _add_scaled(at(table, row * size), rate * value / np.sqrt(ONE + sums[row]), error, size)


@inlined
def _sweep(run: Run, embedding: Record) -> None:
    """Catch up on the decay and on the moving average, if this pass completes a part of the epoch."""
    current, position, rows = run.current[0], run.state[0].position, len(run.order)
    parts = position * SWEEPS // rows - (position - current.count) * SWEEPS // rows
    if not parts:
        return
    epochs, size = np.float32(parts / SWEEPS), embedding.rows * embedding.width
    kept = np.exp(-embedding.decay * run.rules[0].sparse_rate * current.factor * epochs)
    table = at(run.parameters, embedding.table)
    for i in range(size):
        table[i] = ZERO if abs(table[i]) < _TINY else kept * table[i]
    if len(run.average):
        average = at(run.average, embedding.table)
        rate = min(ONE, current.average_rate * epochs * np.float32(rows / current.batch))
        for i in range(size):
            average[i] += rate * (table[i] - average[i])
