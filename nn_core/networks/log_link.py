"""Members for amounts and counts, whose networks give the logarithm of the answer."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nn_core.errors import InputError
from nn_core.kernels.layout import NO_BAGS, Bags, Floats, Indices
from nn_core.networks.architecture import Architecture
from nn_core.networks.network import Network


class LogLinkNetwork(Network):
    """Its answer is exp(min(output, ceiling) + offset) + origin. Its kind is the loss that it learns by."""

    link: NDArray[Any]  # (3, outputs): the ceilings, the offsets and the origins

    @classmethod
    def of(cls, architecture: Architecture, arrays: Mapping[str, ArrayLike]) -> Self:
        member = super().of(architecture, {name: each for name, each in arrays.items() if name != "link"})
        member.link = np.array(arrays.get("link", ()), np.float64)
        if member.link.shape != (3, architecture.outputs) or (member.link[0] + member.link[1]).max() > 100:
            raise InputError("the link does not fit the network's outputs", "weights")
        return member

    def by_neuron(self) -> dict[str, Floats]:
        return super().by_neuron() | {"link": self.link}

    def amounts(self, outputs: NDArray[Any]) -> NDArray[np.float64]:
        ceilings, offsets, origins = self.link
        return np.asarray(np.exp(np.minimum(outputs, ceilings) + offsets) + origins)

    def add_answers(
        self,
        out: NDArray[np.float64],
        share: float,
        temperature: float,
        x: Floats,
        rows: Indices,
        bags: Bags = NO_BAGS,
    ) -> bool:
        outputs = np.zeros(out.shape)
        finite = self.add_outputs(outputs, 1.0, temperature, x, rows, bags)
        out += share * self.amounts(outputs)
        return finite


class PoissonNetwork(LogLinkNetwork):
    kind: ClassVar[str] = "poisson"


class TweedieNetwork(LogLinkNetwork):
    kind: ClassVar[str] = "tweedie"


class LogTargetNetwork(LogLinkNetwork):
    kind: ClassVar[str] = "log"


LOG_LINKS: dict[str, type[LogLinkNetwork]] = {
    each.kind: each for each in (TweedieNetwork, PoissonNetwork, LogTargetNetwork)
}
