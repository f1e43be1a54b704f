"""Log links: how a member sees a target that is never negative, and how its outputs become amounts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nn_core.data.columns import Doubles
from nn_core.errors import InputError
from nn_core.model.outputs import Task
from nn_core.networks.log_link import LOG_LINKS, LogLinkNetwork
from nn_core.networks.network import Network, read_only
from nn_core.training.dataset import Prepared
from nn_core.training.settings import Settings
from nn_core.training.trainer import Subset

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

    def keeping(self, earlier: LogLinkNetwork) -> Self:
        """The link for a warm start, whose rows may lack the zeros and the large amounts of earlier ones."""
        ceilings, offsets, origins = earlier.link
        shifts, gains = -origins / self.means - 1, offsets - np.log(self.means)
        largest = np.exp(ceilings + gains.clip(min=0)) - shifts
        return replace(
            self, shifts=np.maximum(self.shifts, shifts), largest=np.maximum(self.largest, largest)
        )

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
        return replace(settings, loss="squared_error" if self.loss == "log" else self.loss)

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


def _shift(multiples: Doubles) -> float:
    """The more zeros there are, the nearer to the other values it puts them."""
    zeros = float(np.mean(multiples == 0))
    return 1e-4 + (float(np.quantile(multiples[multiples > 0], min(zeros, 0.5))) if 0 < zeros < 1 else 0.0)
