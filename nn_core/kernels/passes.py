"""The forward pass, which training and prediction share, and the backward pass."""

from nn_core.kernels.activations import LINEAR, SOFTMAX, activate, activate_backward
from nn_core.kernels.embeddings import embed, embed_backward, sum_bins
from nn_core.kernels.jit import entry_point, inlined
from nn_core.kernels.layout import Floats, Indices, Layout, Workspace, carve, slot
from nn_core.kernels.matmul import FROM_ROW, FROM_ZERO, dot, matmul, transpose
from nn_core.kernels.scalars import ONE, ZERO, Real, happens
from nn_core.kernels.simd import Pointer, at

_WORTH_TRANSPOSING = 4  # rows; for fewer, plain dot products are quicker


@inlined
def forward(
    layout: Layout,
    parameters: Pointer,
    work: Workspace,
    x: Floats,
    rows: Indices,
    last_activation: int,
    dropout: Real,
    hiding: Real,
    seed: int,
) -> None:
    """Run x[rows] through the network, leaving every layer's values and slopes in the workspace."""
    inputs, count, last = layout.inputs[0], len(rows), len(layout.layers) - 1
    if inputs.gates >= 0:
        embed(layout, parameters, work, x, rows, hiding, seed)
    else:
        for row in range(count):
            given = at(x, rows[row] * inputs.columns)
            into = at(slot(work, layout.layers[0].source), row * inputs.columns)
            for i in range(inputs.columns):
                into[i] = given[i]
    for index in range(last + 1):
        layer = layout.layers[index]
        source, values, slopes = slot(work, layer.source), slot(work, layer.values), slot(work, layer.slopes)
        weights, biases = at(parameters, layer.weights), at(parameters, layer.biases)
        matmul(values, biases, FROM_ROW, source, layer.inputs, 1, weights, count, layer.inputs, layer.outputs)
        activate(last_activation if index == last else layer.activation, values, slopes, count, layer.outputs)
        if dropout > ZERO and index < last and layer.activation != SOFTMAX:
            boost, first_toss = ONE / (ONE - dropout), seed + layer.values * work.capacity
            for i in range(count * layer.outputs):
                kept = ZERO if happens(dropout, first_toss, i) else boost
                values[i] *= kept
                slopes[i] *= kept


@inlined
def backward(
    layout: Layout, parameters: Pointer, gradient: Pointer, work: Workspace, rows: int, adding: bool
) -> None:
    """Backpropagate the gradient by the last layer's sums into `gradient`, or add it to it."""
    inputs = layout.inputs[0]
    for index in range(len(layout.layers) - 1, -1, -1):
        layer = layout.layers[index]
        width, outputs = layer.inputs, layer.outputs
        errors, source = slot(work, layer.errors), slot(work, layer.source)

        # By weights (width, outputs) = source^T @ errors; by biases = the errors' column sums.
        into, biases = at(gradient, layer.weights), at(gradient, layer.biases)
        matmul(into, into, outputs if adding else FROM_ZERO, source, 1, width, errors, width, rows, outputs)
        for i in range(outputs):
            biases[i] = errors[i] + (biases[i] if adding else ZERO)
        for row in range(1, rows):
            for i in range(outputs):
                biases[i] += errors[row * outputs + i]
        if index == 0 and inputs.gates < 0:
            return

        # By the layer's input (rows, width) = errors @ weights^T.
        below = slot(work, layout.layers[index - 1].errors if index else inputs.errors)
        weights = at(parameters, layer.weights)
        if rows >= _WORTH_TRANSPOSING:
            transpose(work.spare, weights, width, outputs)
            matmul(below, below, FROM_ZERO, errors, outputs, 1, work.spare, rows, outputs, width)
        else:
            for row in range(rows):
                for i in range(width):
                    below[row * width + i] = dot(at(errors, row * outputs), at(weights, i * outputs), outputs)
        if index:
            previous = layout.layers[index - 1]
            activate_backward(previous.activation, below, source, slot(work, previous.slopes), rows, width)
    if not adding:
        for i in range(layout.layers[0].weights):  # the input stage's parameters come first
            gradient[i] = ZERO
    embed_backward(layout, parameters, gradient, work, rows)


@entry_point
def predict(
    layout: Layout,
    parameters: Floats,
    memory: Floats,
    capacity: int,
    x: Floats,
    rows: Indices,
    sums_only: bool,
    out: Floats,
) -> None:
    """out (len(rows), outputs) = the network's answers for x[rows], or its last layer's bare sums."""
    work, last = carve(layout, memory, capacity), layout.layers[-1]
    activation, weights = LINEAR if sums_only else last.activation, at(parameters, 0)
    sum_bins(layout, weights, work)
    for start in range(0, len(rows), capacity):
        block = rows[start : start + capacity]
        forward(layout, weights, work, x, block, activation, ZERO, ZERO, start)
        answers, into = slot(work, last.values), at(out, start * last.outputs)
        for i in range(len(block) * last.outputs):
            into[i] = answers[i]
