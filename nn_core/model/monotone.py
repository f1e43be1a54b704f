"""Checks that a model whose columns have directions is built so that its answers keep to them."""

from collections.abc import Sequence

from nn_core.features.encoder import Encoder
from nn_core.model.members import Member
from nn_core.model.outputs import OutputHead, Task
from nn_core.networks.monotone import MonotoneClassifier, keeps_directions
from nn_core.networks.network import Network


def keeps_constraints(encoder: Encoder, members: Sequence[Member], head: OutputHead) -> bool:
    """Whether every step from the columns to the answer is monotone where the encoder says that it is."""
    directions = head.member_directions(encoder.directions)
    if head.monotone != bool(directions) or any(m.architecture.directions != directions for m in members):
        return False
    if not directions:
        return True
    return (
        _encodes_in_order(encoder)
        and all(_is_monotone(member, head) for member in members)
        and len(head.classes) in (0, 2)
        and all(spread > 0 for spread in head.spreads)
        and not head.quantiles
        and (not head.residuals or head.residuals.is_monotone)
        and not (head.trend and (any(head.trend.rates) or head.trend.slot in dict(directions)))
    )


def _encodes_in_order(encoder: Encoder) -> bool:
    """Whether each such column becomes one number that rises with it, and nothing else."""
    names = [each.name for each in encoder.features]
    return (
        encoder.scaling is not None
        and all(encoder.scaling.factors[slot] >= 0 for slot, _ in encoder.directions)
        and all(names.count(each.name) == 1 for each in encoder.features if each.direction)
    )


def _is_monotone(member: Member, head: OutputHead) -> bool:
    return (
        isinstance(member, Network)
        and isinstance(member, MonotoneClassifier) == (head.task is not Task.REGRESSION)
        and member.architecture.layers[-1].activation == head.last_activation
        and keeps_directions(member)
    )
