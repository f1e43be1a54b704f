"""The recipe's part for amounts and counts: which losses suit a target that is never negative."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import msgspec
import numpy as np

from nn_core.errors import InputError, listed, quoted
from nn_core.model.outputs import Doubles, Task
from nn_core.networks.architecture import Architecture, Layer
from nn_core.networks.initializers import Initialiser
from nn_core.networks.log_link import LOG_LINKS, LogLinkNetwork
from nn_core.networks.network import Network, read_only
from nn_core.training.dataset import Prepared
from nn_core.training.levels import UntrainedLevels
from nn_core.training.settings import Settings
from nn_core.training.trainer import Subset, Trainer

_USUAL = "squared_error"
_LEAST_VARIATION = 0.25  # of the mean. Over a narrower range, the logarithm is nearly a straight line
_LEAST_ROWS, _MOST_TARGETS = 100, 32
_PROBED_ROWS, _PROBE_STEPS, _PROBE_WIDTH = 8000, 400, 32
_NEAR = 1.03  # a probe's loss within this factor of another's is no reason to rule it out
_BALANCED_ROWS = 100_000
_ROUNDING = 1e-6  # of the mean: what is left of a zero that was standardised in 32 bits


@dataclass(frozen=True)
class Link:
    """How a member with a log link sees the targets: as multiples of their means."""

    loss: str
    means: Doubles  # in standard deviations
    shifts: Doubles  # added before taking a logarithm, so that 0 has one
    largest: Doubles

    @classmethod
    def of(cls, loss: str, data: Prepared) -> Self:
        head = data.head
        if head.task is not Task.REGRESSION:
            raise InputError(f"an automatic network cannot use {loss} for {head.task}", "loss")
        multiples = np.maximum(data.truth[data.rows], 0) / head.centres
        shifts = [_shift(each) if loss == "log" else 0.0 for each in multiples.T]
        largest = np.maximum(multiples.max(axis=0), 1)
        return cls(loss, np.divide(head.centres, head.spreads), np.array(shifts), largest)

    def split(self, split: Sequence[Subset]) -> tuple[Subset, Subset]:
        """Training and held-out rows, with the targets that the network learns."""
        training, held_out = split
        y = self._targets(training.examples.y)
        other = y if held_out.examples.y is training.examples.y else self._targets(held_out.examples.y)
        return (
            Subset(training.examples._replace(y=y), training.rows),
            Subset(held_out.examples._replace(y=other), held_out.rows),
        )

    def settings(self, settings: Settings) -> Settings:
        return replace(settings, loss=_USUAL if self.loss == "log" else self.loss)

    def member(self, network: Network, training: Subset) -> LogLinkNetwork:
        """The trained network, scaled so that its answers for its training rows add up to their targets.

        Without that, the exponential of a mean logarithm would fall short of the mean (Duan, 1983).
        """
        x, y, weights, bags = training.examples
        rows = training.rows[:: len(training.rows) // _BALANCED_ROWS + 1]
        outputs, ceilings = np.zeros((len(rows), len(self.means))), np.log(self.largest + self.shifts)
        network.add_answers(outputs, 1.0, 1.0, x, rows, bags)
        wanted, found = (
            np.average(each, axis=0, weights=weights[rows] if len(weights) else None) + _ROUNDING
            for each in (self._multiples(y[rows]) + self.shifts, np.exp(np.minimum(outputs, ceilings)))
        )
        gains = np.log(wanted / found)
        link = np.array(
            [ceilings - gains.clip(min=0), gains + np.log(self.means), -(1 + self.shifts) * self.means]
        )
        return LOG_LINKS[self.loss].of(network.architecture, network.by_neuron() | {"link": link})

    def _multiples(self, standardised: np.ndarray) -> Doubles:
        multiples = standardised / self.means + 1
        return np.where(multiples > _ROUNDING, multiples, 0.0)

    def _targets(self, standardised: np.ndarray) -> np.ndarray:
        multiples = self._multiples(standardised)
        targets = np.log(multiples + self.shifts) if self.loss == "log" else multiples
        return read_only(targets.astype(np.float32))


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
    split = [
        Subset(each.examples, rng.permutation(each.rows)[:_PROBED_ROWS])
        for each in data.folds(1, 0.25, settings.seed)[0]
    ]
    small = msgspec.structs.replace(shape, layers=(*[Layer(_PROBE_WIDTH, "silu")] * 2, shape.layers[-1]))
    batch = max(8, min(128, len(split[0].rows) // 128 * 8))
    brief = Settings(
        learning_rate=settings.learning_rate,
        beta2=0.95,
        schedule="cosine",
        warmup=0.05,
        batch_size=batch,
        weight_decay=0.05,
        averaging=1.0,
        max_rows=_PROBE_STEPS * batch,
        seed=settings.seed,
    )
    losses = (*LOG_LINKS, _USUAL)
    scored, rows = data.validation or data, split[1].rows
    answers = np.array([_probe(loss, small, brief, split, data) for loss in losses]) / data.head.centres
    # Squared errors over the expected amount are least at the mean too, and a few large rows sway them less.
    errors = ((answers - scored.truth[rows] / data.head.centres) ** 2 / (answers.mean(axis=0) + 0.5)).mean(
        axis=2
    )
    found = dict(
        zip(losses, np.sqrt(np.average(errors, axis=1, weights=scored.weights_of(rows))), strict=True)
    )
    ranked = sorted(losses, key=found.__getitem__)
    return tuple(loss for loss in ranked if loss == _USUAL or found[loss] <= _NEAR * found[ranked[0]])


def start_at_mean(network: Network, loss: str, training: Subset) -> None:
    """Set the last biases to the best constant answer."""
    y, weights = training.examples.y[training.rows], training.examples.weights
    mean = np.average(y, axis=0, weights=weights[training.rows] if len(weights) else None)
    least = 1 / (len(y) + 1)
    if loss == "cross_entropy":
        mean = np.log((mean + least) / (1 - mean + least))
    elif loss in ("poisson", "tweedie"):
        mean = np.log(mean + least)
    network.arrays[f"biases{len(network.architecture.layers)}"][:] = mean


def _probe(
    loss: str, shape: Architecture, settings: Settings, split: Sequence[Subset], data: Prepared
) -> Doubles:
    """The held-out answers of a network that learned by this loss."""
    link = Link.of(loss, data) if loss in LOG_LINKS else None
    training, held_out = link.split(split) if link else split
    settings = link.settings(settings) if link else settings
    network = Initialiser(seed=settings.seed).draw(shape)
    start_at_mean(network, settings.loss, training)
    levels = UntrainedLevels(network, training.examples.x, training.rows, trained=False)
    trainer = Trainer(network, settings, training, held_out, classifies=False, untrained_levels=levels)
    trainer.complete()
    member, outputs = (
        link.member(network, split[0]) if link else network,
        np.zeros((len(held_out.rows), shape.outputs)),
    )
    member.add_answers(outputs, 1.0, 1.0, held_out.examples.x, held_out.rows, held_out.examples.bags)
    return data.head.finish(outputs)


def _shift(multiples: Doubles) -> float:
    """The more zeros there are, the nearer to the other values it puts them."""
    zeros = float(np.mean(multiples == 0))
    return 1e-4 + (float(np.quantile(multiples[multiples > 0], min(zeros, 0.5))) if 0 < zeros < 1 else 0.0)
