"""The interface of an ensemble member, and the table of the kinds that implement it."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Protocol, Self

from numpy.typing import ArrayLike

from nn_core.data.columns import Doubles
from nn_core.kernels.layout import Bags, Floats, Indices
from nn_core.kernels.run import Examples
from nn_core.networks.architecture import Architecture
from nn_core.networks.log_link import LOG_LINKS
from nn_core.networks.monotone import MonotoneClassifier
from nn_core.networks.network import Network


class Member(Protocol):
    """A trained part of a model, which turns encoded rows into outputs.

    Blending, calibration, prediction and the model file use a member only through this interface.
    """

    kind: ClassVar[str]  # its name in the model file
    architecture: Architecture  # its sizes, which the model file stores beside its arrays

    @classmethod
    def of(cls, architecture: Architecture, arrays: Mapping[str, ArrayLike]) -> Self:
        """Build a member from stored arrays. Raises InputError if they do not fit."""

    @classmethod
    def from_training(cls, network: Network, examples: Examples, rows: Indices) -> Self:
        """Build a member from the network that was trained for it on `rows`, or from those rows."""

    def by_neuron(self) -> dict[str, Floats]:
        """The arrays to store, as `of` takes them."""

    @property
    def gives_probabilities(self) -> bool:
        """Whether each row's outputs are positive and add up to 1."""

    def accepts(self, numbers: int, code_sizes: Sequence[int]) -> bool:
        """Whether it can read rows of `numbers` numbers, followed by one code below each of `code_sizes`."""

    def add_answers(
        self, out: Doubles, share: float, temperature: float, x: Floats, rows: Indices, bags: Bags = ...
    ) -> bool:
        """Add `share` times its outputs for x[rows] to `out`, and return whether all are finite.

        Its logits are divided by `temperature`. `bags` are those that the rows point to.
        """


MEMBER_TYPES: dict[str, type[Member]] = {
    Network.kind: Network,
    MonotoneClassifier.kind: MonotoneClassifier,
    **LOG_LINKS,
}
