"""The forward pass, which training and prediction share, and the backward pass."""

import numpy as np
from numpy.typing import NDArray

from nn_core.kernels.activations import SOFTMAX, activate, activate_backward
from nn_core.kernels.embeddings import embed, sum_bins
from nn_core.kernels.jit import entry_point, inlined
from nn_core.kernels.layout import Bags, Floats, Indices, Layout, Records, Workspace, make_workspace, slot
from nn_core.kernels.matmul import FROM_ROW, FROM_ZERO, Ahead, dots, matmul, nothing_ahead, outer_product
from nn_core.kernels.matrix import Matrix, copy
from nn_core.kernels.scalars import ONE, ZERO, Real, Record, coin_toss
from nn_core.kernels.simd import Pointer, at, at_address
from nn_core.kernels.sparse import embed_bags

_WORTH_TRANSPOSING = 4  # rows in a step; for fewer, plain dot products are quicker


@inlined
def forward(
    layout: Layout,
    parameters: Pointer,
    work: Workspace,
    x: Floats,
    rows: Indices,
    dropout: Real,
    category_dropout: Real,
    seed: int,
    logit_scale: Real,
) -> None:
    """Run x[rows] through the network, leaving every layer's values and slopes in the workspace.

    `logit_scale` multiplies the last layer's sums, which is how predictions are calibrated.
    Any bags must have been embedded already.
    """
    inputs, count, last = layout.inputs[0], len(rows), len(layout.layers) - 1
    if inputs.gates >= 0:
        embed(layout, parameters, work, x, rows, category_dropout, seed)
    else:
        gathered = slot(work, layout.layers[0].source, inputs.columns)
        for row in range(count):
            copy(at(gathered, row * inputs.columns), at(x, rows[row] * inputs.columns), inputs.columns)
    for index in range(last + 1):
        layer = layout.layers[index]
        width, outputs = layer.inputs, layer.outputs
        source, values = slot(work, layer.source, width), slot(work, layer.values, outputs)
        weights, biases = at(parameters, layer.weights), at(parameters, layer.biases)
        slopes = slot(work, layer.slopes, outputs)
        out, start = Matrix(values, outputs, 1), Matrix(biases, FROM_ROW, 1)
        left, right = Matrix(source, width, 1), Matrix(weights, outputs, 1)
        written = values, slopes, slot(work, layer.errors, outputs)
        ahead = Ahead(written, count * outputs if work.shared else 0)
        matmul(out, start, left, right, count, width, outputs, work.scratch, ahead)
        if index == last and logit_scale != ONE:
            for i in range(count * outputs):
                values[i] *= logit_scale
        activate(layer.activation, values, slopes, count, outputs)
        if dropout > ZERO and index < last and layer.activation != SOFTMAX:
            boost = ONE / (ONE - dropout)
            first_toss = seed + layer.values * work.capacity + work.first_row * outputs
            for i in range(count * outputs):
                kept = ZERO if coin_toss(dropout, first_toss, i) else boost
                values[i] *= kept
                slopes[i] *= kept


@inlined
def backward(layout: Layout, parameters: Pointer, work: Workspace, rows: int) -> None:
    """Propagate the errors, the loss's gradient by the last layer's sums, back to every layer."""
    inputs = layout.inputs[0]
    for index in range(len(layout.layers) - 1, -1 if inputs.gates >= 0 else 0, -1):
        layer = layout.layers[index]
        width, outputs = layer.inputs, layer.outputs
        errors, weights = slot(work, layer.errors, outputs), at(parameters, layer.weights)

        # By the layer's input (rows, width) = errors @ weights^T.
        below = slot(work, layout.layers[index - 1].errors if index else inputs.errors, width)
        if work.capacity >= _WORTH_TRANSPOSING:
            out, start = Matrix(below, width, 1), Matrix(below, FROM_ZERO, 1)
            left, right = Matrix(errors, outputs, 1), Matrix(weights, 1, outputs)
            matmul(out, start, left, right, rows, outputs, width, work.scratch, nothing_ahead(below))
        else:
            for row in range(rows):
                dots(at(below, row * width), at(errors, row * outputs), weights, width, outputs)
        if index:
            previous = layout.layers[index - 1]
            values, slopes = slot(work, previous.values, width), slot(work, previous.slopes, width)
            activate_backward(previous.activation, below, values, slopes, rows, width)


@inlined
def weight_gradient(
    layer: Record,
    work: Workspace,
    rows: int,
    first: int,
    count: int,
    out: Pointer,
    adding: bool,
    ahead: Ahead,
) -> None:
    """out (count, outputs) = source^T @ errors, for `count` of the layer's inputs from `first` on.

    The biases count as the weights of one more input, which is always 1.
    """
    width = layer.outputs
    source = Matrix(at(slot(work, layer.source, layer.inputs), first), 1, layer.inputs)
    left = source if first < layer.inputs else Matrix(work.one, 0, 0)
    right = Matrix(slot(work, layer.errors, width), width, 1)
    into, start = Matrix(out, width, 1), Matrix(out, width if adding else FROM_ZERO, 1)
    if rows == 1:
        outer_product(into, start, left, right, count, width)
    else:
        matmul(into, start, left, right, count, rows, width, work.scratch, ahead)


@entry_point
def predict(
    networks: Records,
    layouts: Layout,
    memory: Floats,
    capacity: int,
    x: Floats,
    extended: Floats,
    bags: Bags,
    rows: Indices,
    share: float,
    temperature: float,
    out: NDArray[np.float64],
) -> bool:
    """`_add_answers` for each of the STACKED `networks`, with its own share and temperature times these."""
    finite, embeddings, knots, layers = True, 0, 0, 0
    for index in range(len(networks)):
        own = networks[index]
        layout = Layout(
            layouts.inputs[index:],
            layouts.embeddings[embeddings : own.embeddings],
            layouts.knots[knots : own.knots],
            layouts.layers[layers : own.layers],
        )
        embeddings, knots, layers = own.embeddings, own.knots, own.layers
        finite &= _add_answers(
            layout,
            at_address(own.parameters),
            memory,
            capacity,
            extended if own.reads_extended else x,
            bags,
            rows,
            share * own.share,
            temperature * own.temperature,
            out,
        )
    return finite


@inlined
def _add_answers(
    layout: Layout,
    weights: Pointer,
    memory: Floats,
    capacity: int,
    x: Floats,
    bags: Bags,
    rows: Indices,
    share: float,
    temperature: float,
    out: NDArray[np.float64],
) -> bool:
    """out (len(rows), outputs) += share * the network's answers for x[rows]. True if all are finite."""
    finite = True
    work, last = make_workspace(layout, memory, capacity, 0, False, False), layout.layers[-1]
    sum_bins(layout, weights, work)
    for start in range(0, len(rows), capacity):
        block = rows[start : start + capacity]
        if len(bags.starts):
            embed_bags(layout, weights, work, x, bags, block, False, 0)
        forward(layout, weights, work, x, block, ZERO, ZERO, start, np.float32(1 / temperature))
        answers = slot(work, last.values, last.outputs)
        for row in range(len(block)):
            for i in range(last.outputs):
                answer = answers[row * last.outputs + i]
                out[start + row, i] += share * answer
                finite &= np.isfinite(answer)
    return finite
