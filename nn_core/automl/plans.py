"""What the recipe decides: the members to train, each with its shape, its settings and its rows."""

from dataclasses import dataclass
from typing import Any

from nn_core.automl.links import Link
from nn_core.kernels.layout import Indices
from nn_core.model.members import MEMBER_TYPES, Member
from nn_core.networks.architecture import Architecture
from nn_core.networks.network import Network
from nn_core.training.cross_fitting import CrossFitting
from nn_core.training.settings import Settings
from nn_core.training.trainer import Subset


@dataclass(frozen=True)
class MemberPlan:
    """How to train one member: its shape, its settings, and its training and held-out rows."""

    architecture: Architecture
    settings: Settings
    split: tuple[Subset, Subset]
    family: int
    kind: str = Network.kind  # a key of MEMBER_TYPES
    clusters: Indices | None = None  # of its held-out rows, if their say in its best epoch must be undone
    # A backtest learns only from earlier rows, and is scored on these. It is not published.
    later_rows: Indices | None = None
    link: Link | None = None  # if its network gives the logarithm of an amount
    cross_fitting: CrossFitting | None = None  # if it reads target statistics

    @property
    def inputs(self) -> tuple[Subset, Subset]:
        """`split` as the member reads it. Statistics are counted when first asked for."""
        return self.cross_fitting.split(*self.split) if self.cross_fitting else self.split

    def member(self, network: Network) -> Member:
        """The member that its trained network becomes."""
        training = self.inputs[0]
        if self.link:
            return self.link.member(network, training)
        return MEMBER_TYPES[self.kind].from_training(network, *training)


@dataclass(frozen=True)
class Plan:
    members: list[MemberPlan]
    settings: Settings
    choices: dict[str, Any]
    losses: tuple[str, ...] = ()  # for amounts, those that held-out rows found worth a family, the best first

    @property
    def folds(self) -> int:
        return sum(member.family == 0 for member in self.published)

    @property
    def rounds(self) -> int:
        """How many times each family is trained: on each fold, and before those in any backtest."""
        return sum(member.family == 0 for member in self.members)

    @property
    def published(self) -> list[MemberPlan]:
        return [member for member in self.members if member.later_rows is None]

    @property
    def parameter_count(self) -> int:
        return sum(member.architecture.parameter_count for member in self.members)
