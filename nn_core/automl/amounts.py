"""The recipe's part for amounts and counts: which losses suit a target that is never negative."""

from dataclasses import replace

import msgspec
import numpy as np

from nn_core.automl.defaults import batch_size_for, usual_settings
from nn_core.automl.links import Link
from nn_core.automl.members import trainer_for
from nn_core.automl.plans import MemberPlan
from nn_core.data.columns import Doubles
from nn_core.errors import InputError, listed, quoted
from nn_core.model.outputs import Task
from nn_core.networks.architecture import Architecture, Layer
from nn_core.networks.log_link import LOG_LINKS
from nn_core.resources import run_in_parallel
from nn_core.training.dataset import Prepared
from nn_core.training.progress import Monitor
from nn_core.training.settings import Settings
from nn_core.training.trainer import Subset

_USUAL = "squared_error"
_LEAST_VARIATION = 0.25  # of the mean. Over a narrower range, the logarithm is nearly a straight line
_LEAST_ROWS, _MOST_TARGETS = 100, 32
_PROBED_ROWS, _PROBE_STEPS, _PROBE_WIDTH = 8000, 400, 32
_NEAR = 1.03  # a probe's loss within this factor of another's is no reason to rule it out


def check_amounts(loss: str, data: Prepared) -> None:
    """Refuse a loss with a log link, where a target is negative or always zero."""
    head = data.head
    if loss in LOG_LINKS and head.task is Task.REGRESSION:
        fit = np.logical_and(head.nonnegative, np.greater(head.centres, 0))
        if unfit := [name for name, fits in zip(head.outputs, fit, strict=True) if not fits]:
            problem = f"{quoted(loss)} needs amounts or counts, and {listed(unfit)} is negative or always 0"
            raise InputError(f"{problem}; leave the loss out, or choose squared_error or huber", "loss")


def are_amounts(data: Prepared) -> bool:
    """Whether every target is never negative, and varies enough for a log link to make a difference."""
    head = data.head
    if not (head.nonnegative and all(head.nonnegative) and min(head.centres) > 0):
        return False
    varied = min(np.divide(head.spreads, head.centres)) >= _LEAST_VARIATION
    return bool(varied) and len(head.outputs) <= _MOST_TARGETS and len(data.rows) >= _LEAST_ROWS


def ranked_losses(shape: Architecture, settings: Settings, data: Prepared) -> tuple[str, ...]:
    """The losses that are worth a family, the best first, by how a small network does with each."""
    rng = np.random.default_rng(settings.seed)
    training, held_out = (
        Subset(each.examples, rng.permutation(each.rows)[:_PROBED_ROWS])
        for each in data.folds(1, 0.25, settings.seed)[0]
    )
    small = msgspec.structs.replace(shape, layers=(*[Layer(_PROBE_WIDTH, "silu")] * 2, shape.layers[-1]))
    batch = batch_size_for(len(training.rows), 8)
    brief = usual_settings(
        learning_rate=settings.learning_rate,
        batch_size=batch,
        averaging=1.0,
        max_rows=_PROBE_STEPS * batch,
        seed=settings.seed,
    )
    probe = MemberPlan(small, brief, (training, held_out), family=0)
    losses = (*LOG_LINKS, _USUAL)
    scored, rows = data.validation or data, held_out.rows
    answers = np.array(run_in_parallel(lambda loss: _answers(probe, loss, data), losses)) / data.head.centres
    # Squared errors over the expected amount are least at the mean too, and a few large rows sway them less.
    errors = ((answers - scored.truth[rows] / data.head.centres) ** 2 / (answers.mean(axis=0) + 0.5)).mean(
        axis=2
    )
    found = dict(
        zip(losses, np.sqrt(np.average(errors, axis=1, weights=scored.weights_of(rows))), strict=True)
    )
    ranked = sorted(losses, key=found.__getitem__)
    return tuple(loss for loss in ranked if loss == _USUAL or found[loss] <= _NEAR * found[ranked[0]])


def _answers(probe: MemberPlan, loss: str, data: Prepared) -> Doubles:
    """The probe's held-out answers, once it has learned by this loss."""
    probe = replace(probe, link=Link.of(loss, data) if loss in LOG_LINKS else None)
    trainer = trainer_for(probe, 0, Monitor())
    trainer.complete()
    examples, rows = probe.split[1]
    outputs = np.zeros((len(rows), probe.architecture.outputs))
    probe.member(trainer.network).add_answers(outputs, 1.0, 1.0, examples.x, rows, examples.bags)
    return data.head.finish(outputs)
