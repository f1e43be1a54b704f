"""The learned input stage of an automatic network: embeddings, then a gate on every input.

A number's embedding is piecewise linear (Gorishniy, Rubachev and Babenko, 2022): the sum over its
bins of (filled fraction - 1/2) * weights. With running sums of the weights at hand, that costs one
lookup. A category's embedding is a row of a table, where row 0 stands for every unknown level.
A bag of terms is embedded by `sparse.py`.
"""

import numpy as np

from nn_core.kernels.jit import kernel
from nn_core.kernels.layout import BAG, CATEGORY, Floats, Indices, Layout, Workspace, slot
from nn_core.kernels.matrix import Matrix, cell, copy
from nn_core.kernels.scalars import HALF, ONE, ZERO, Real, coin_toss
from nn_core.kernels.simd import QUAD, Pointer, at, count_at_most, quad_multiply_add


@kernel
def sum_bins(layout: Layout, parameters: Pointer, work: Workspace) -> None:
    """Work out each number's embedding at the start of each of its bins."""
    for embedding in layout.embeddings:
        if embedding.knots < 0:
            continue
        weights, sums = at(parameters, embedding.table), at(work.tables, embedding.table)
        for i in range(QUAD):
            sums[i] = ZERO
        for place in range(0, embedding.rows * QUAD, QUAD):
            quad_multiply_add(sums, sums, -HALF, at(weights, place))
        for place in range(0, (embedding.rows - 1) * QUAD, QUAD):
            quad_multiply_add(at(sums, place + QUAD), at(sums, place), ONE, at(weights, place))


@kernel
def embed(
    layout: Layout,
    parameters: Pointer,
    work: Workspace,
    x: Floats,
    rows: Indices,
    category_dropout: Real,
    seed: int,
) -> None:
    """Fill the first layer's input.

    A `category_dropout` share of category cells are treated as unknown, so that row 0 is trained too.
    """
    inputs, first = layout.inputs[0], layout.layers[0]
    count, width, gates = len(layout.embeddings), first.inputs, at(parameters, inputs.gates)
    ungated, gated = slot(work, inputs.ungated, width), slot(work, first.source, width)
    for row in range(len(rows)):
        copy(at(ungated, row * width), at(x, rows[row] * inputs.columns), inputs.numbers)
    for index in range(count):
        embedding = layout.embeddings[index]
        column = Matrix(at(x, embedding.column), inputs.columns, 1)
        out = Matrix(at(ungated, embedding.place), width, 1)
        positions = Matrix(at(slot(work, inputs.positions, 2 * count), 2 * index), 2 * count, 1)
        table, size = at(parameters, embedding.table), embedding.width
        if embedding.knots == CATEGORY:
            for row in range(len(rows)):
                dropped = coin_toss(category_dropout, seed, (work.first_row + row) * count + index)
                cell(positions, row, 0)[0] = code = ZERO if dropped else cell(column, rows[row], 0)[0]
                for place in range(0, size, QUAD):
                    weights = at(table, int(code) * size + place)
                    quad_multiply_add(cell(out, row, place), weights, ZERO, weights)
        elif embedding.knots != BAG:
            knots, sums, last = (
                at(layout.knots, embedding.knots),
                at(work.tables, embedding.table),
                embedding.rows - 1,
            )
            for row in range(len(rows)):
                value = cell(column, rows[row], 0)[0]
                level = min(max(count_at_most(knots, value) - 1, 0), last)
                fraction = min(max((value - knots[level]) / (knots[level + 1] - knots[level]), ZERO), ONE)
                quad_multiply_add(
                    cell(out, row, 0), at(sums, level * QUAD), fraction, at(table, level * QUAD)
                )
                cell(positions, row, 0)[0], cell(positions, row, 1)[0] = np.float32(level), fraction
    for row in range(len(rows)):
        for i in range(width):
            gated[row * width + i] = ungated[row * width + i] * gates[i]


@kernel
def embed_backward(
    layout: Layout, parameters: Pointer, gradient: Pointer, work: Workspace, rows: int
) -> None:
    """The gates' and the embeddings' gradients, given the gradient by the first layer's input.

    They are added to `gradient`. Tables with sparse updates are left to `update_sparse`.
    """
    inputs, count, width = layout.inputs[0], len(layout.embeddings), layout.layers[0].inputs
    gates, gate_gradient = at(parameters, inputs.gates), at(gradient, inputs.gates)
    errors, ungated = slot(work, inputs.errors, width), slot(work, inputs.ungated, width)
    by_bin = work.spare  # each bin's summed error, at its weights' offset
    for i in range(inputs.table_size):
        by_bin[i] = ZERO
    for row in range(rows):
        for i in range(width):
            gate_gradient[i] += errors[row * width + i] * ungated[row * width + i]
            errors[row * width + i] *= gates[i]
    for row in range(rows):
        positions = at(slot(work, inputs.positions, 2 * count), row * 2 * count)
        for index in range(count):
            embedding = layout.embeddings[index]
            if embedding.usage >= 0 or embedding.knots == BAG:
                continue
            error = at(errors, row * width + embedding.place)
            offset = embedding.table + int(positions[2 * index]) * embedding.width
            into = at(gradient, offset)
            if embedding.knots < 0:
                for place in range(0, embedding.width, QUAD):
                    quad_multiply_add(at(into, place), at(into, place), ONE, at(error, place))
            else:
                quad_multiply_add(into, into, positions[2 * index + 1], error)
                quad_multiply_add(at(by_bin, offset), at(by_bin, offset), ONE, error)
    for embedding in layout.embeddings:
        if embedding.knots < 0:
            continue
        # A row fills every bin below its own, and takes a half from all of them.
        above, into = at(by_bin, embedding.table), at(gradient, embedding.table)
        for place in range((embedding.rows - 2) * QUAD, -1, -QUAD):
            quad_multiply_add(at(into, place), at(into, place), ONE, at(above, place + QUAD))
            quad_multiply_add(at(above, place), at(above, place), ONE, at(above, place + QUAD))
        for place in range(0, embedding.rows * QUAD, QUAD):
            quad_multiply_add(at(into, place), at(into, place), -HALF, above)
