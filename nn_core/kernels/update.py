"""Computes the gradient from a pass's errors, and updates the parameters."""

import numpy as np

from nn_core.kernels.embeddings import embed_backward
from nn_core.kernels.jit import inlined
from nn_core.kernels.layout import Layout, Workspace, slot
from nn_core.kernels.matmul import PACKS, Ahead, dot, outer_product
from nn_core.kernels.matrix import Matrix
from nn_core.kernels.optimizers import descend, penalise
from nn_core.kernels.passes import weight_gradient
from nn_core.kernels.run import Examples, Run
from nn_core.kernels.scalars import ONE, ZERO, Record
from nn_core.kernels.simd import Pointer, at
from nn_core.kernels.sparse import update_sparse
from nn_core.kernels.team import Team, barrier, share

# A layer's inputs whose weights are updated together, while their gradient is in cache. Packed operands
# are copied anew for each strip, so they want fewer strips.
_STRIP = 144 if PACKS else 48


@inlined
def update_by_row(layout: Layout, work: Workspace, run: Run, team: Team) -> None:
    """The textbook's step on one row, weights -= rate * source^T @ errors, needs no gradient kept."""
    for index in range(len(layout.layers)):
        layer, rate = layout.layers[index], run.groups[2 * index].rate * run.current[0].factor
        width, changes, biases = layer.outputs, work.spare, at(run.parameters, layer.biases)
        errors = slot(work, layer.errors, width)
        for i in range(width):
            changes[i] = -rate * errors[i]
        for i in range(0 if team.rank else width):
            biases[i] += changes[i]
        first, stop = share(team, layer.inputs, 8)
        source = Matrix(at(slot(work, layer.source, layer.inputs), first), 1, 0)
        weights = Matrix(at(run.parameters, layer.weights + first * width), width, 1)
        outer_product(weights, weights, source, Matrix(changes, 0, 1), stop - first, width)


@inlined
def update(layout: Layout, work: Workspace, data: Examples, run: Run, team: Team) -> None:
    """Add this pass to the gradient, and if that completes a step, take it."""
    current, clip_norm, gradient = run.current[0], run.rules[0].clip_norm, at(run.gradient, 0)
    adding, complete = current.done > 0, current.done + current.count == current.batch
    staged = len(run.groups) - 2 * len(layout.layers)
    # Usually each part of the gradient is used at once, and never travels to memory.
    at_once = complete and not (adding or clip_norm > ZERO)
    if staged and team.rank == 0:
        for group in run.groups[: 0 if adding else staged]:
            cleared = at(gradient, group.start)
            for i in range(group.size):
                cleared[i] = ZERO
        embed_backward(layout, at(run.parameters, 0), gradient, work, current.count)
        if len(run.usage):
            update_sparse(layout, work, data, run)
        for group in run.groups[: staged if complete else 0]:
            _conclude(run, group, group.start, group.size, at(gradient, group.start), at_once)
    for index in range(len(layout.layers)):
        layer = layout.layers[index]
        first, stop = share(team, layer.inputs + 1, 8)
        while first < stop:
            biases = first == layer.inputs
            group = run.groups[staged + 2 * index + biases]
            count = 1 if biases else min(_STRIP, min(stop, layer.inputs) - first)
            start, size = group.start + (0 if biases else first * layer.outputs), count * layer.outputs
            strip = work.spare if at_once else at(gradient, start)
            updated = at(run.parameters, start), at(run.first_moments, start), at(run.second_moments, start)
            ahead = Ahead(updated, size if complete else 0)
            weight_gradient(layer, work, current.count, first, count, strip, adding, ahead)
            if complete:
                _conclude(run, group, start, size, strip, at_once)
            first += count
    if complete and not at_once:
        barrier(team)
        scale = ONE
        if clip_norm > ZERO:
            scale = min(ONE, clip_norm / np.sqrt(dot(gradient, gradient, len(run.gradient))))
        for group in run.groups:
            first, stop = share(team, group.size, 16)
            descend(run, group, group.start + first, stop - first, at(gradient, group.start + first), scale)


@inlined
def _conclude(run: Run, group: Record, start: int, size: int, gradient: Pointer, at_once: bool) -> None:
    """Complete a part of the gradient with its penalties, and follow it if nothing else is to come."""
    penalise(run, group, start, size, gradient)
    if at_once:
        descend(run, group, start, size, gradient, ONE)
