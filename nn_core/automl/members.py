"""Training the members of a plan, from fresh weights or from an earlier model's."""

from collections.abc import Callable
from dataclasses import asdict
from statistics import mode
from typing import Any, NamedTuple

import numpy as np

from nn_core.automl.plans import MemberPlan, Plan
from nn_core.kernels.layout import Floats
from nn_core.model.members import Member
from nn_core.model.model import Model
from nn_core.networks.initializers import Initialiser
from nn_core.networks.network import Network
from nn_core.training.epochs import LeaveOneOutAnswers
from nn_core.training.levels import UntrainedLevels
from nn_core.training.progress import Monitor, Progress, Stop
from nn_core.training.together import run_together
from nn_core.training.trainer import Subset, Trainer


class Trained(NamedTuple):
    """A member's trained network, and `LeaveOneOutAnswers.answers` if its plan asked for them."""

    network: Network
    answers: Floats


def train_members(
    plan: Plan,
    monitor: Monitor,
    report: Callable[[Progress], None],
    start: Model | None = None,
    spent: float = 0.0,
) -> tuple[list[Trained], dict[str, Any]]:
    """Train every member of the plan. Also returns the fields of a Result that say how that went.

    The seconds `spent` on preparing count against any time limit, but leave the members half of it.
    """
    trainers = [
        trainer_for(member, index, monitor, start.members[index] if start else None)
        for index, member in enumerate(plan.members)
    ]
    for trainer in trainers:
        trainer.time_limit = max(trainer.time_limit - spent, trainer.time_limit / 2)
    progress = run_together(trainers, report)
    stops = [each.stop for each in trainers if each.stop]
    return list(map(outcome_of, trainers)), {
        "stop": next((stop for stop in (Stop.CANCELLED, Stop.TIME_LIMIT) if stop in stops), mode(stops)),
        "goal_reached": all(each.reached_goal for each in trainers) if plan.settings.has_goal else None,
        "progress": progress,
        "settings": asdict(plan.settings) | plan.choices,
    }


def trainer_for(member: MemberPlan, index: int, monitor: Monitor, start: Member | None = None) -> Trainer:
    settings, shape, (training, validation) = member.settings, member.architecture, member.inputs
    if member.link:
        settings, (training, validation) = (
            member.link.settings(settings),
            member.link.split((training, validation)),
        )
    if start:
        arrays = start.by_neuron()
        network = Network.of(shape, {name: arrays[name] for name in shape.shapes})
    else:
        network = Initialiser(seed=settings.seed).draw(shape, index)
    if not (start or network.gives_probabilities):  # the head's mean is partly that of the held-out rows
        _start_at_mean(network, settings.loss, training)
    held_out = None
    if member.clusters is not None:
        held_out = LeaveOneOutAnswers(*validation, member.clusters, shape.outputs, settings)
    return Trainer(
        network,
        settings,
        training,
        validation,
        classifies=network.gives_probabilities,
        attempt=index,
        monitor=monitor,
        untrained_levels=UntrainedLevels(network, training.examples.x, training.rows, trained=bool(start)),
        held_out=held_out,
    )


def outcome_of(trainer: Trainer) -> Trained:
    # Weights that reached a goal are kept whatever the held-out rows say.
    if trainer.held_out and not trainer.reached_goal:
        return Trained(trainer.network, trainer.held_out.answers)
    return Trained(trainer.network, np.empty(0, np.float32))


def _start_at_mean(network: Network, loss: str, training: Subset) -> None:
    """Set the last biases to the best constant answer."""
    y, weights = training.examples.y[training.rows], training.examples.weights
    mean = np.average(y, axis=0, weights=weights[training.rows] if len(weights) else None)
    least = 1 / (len(y) + 1)
    if loss == "cross_entropy":
        mean = np.log((mean + least) / (1 - mean + least))
    elif loss in ("poisson", "tweedie"):
        mean = np.log(mean + least)
    network.arrays[f"biases{len(network.architecture.layers)}"][:] = mean
