"""The one model type: an encoder, member networks and a head."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nn_core.data.columns import UNNAMED, Doubles, Label, as_table, place
from nn_core.errors import InputError
from nn_core.features.encoder import Encoder
from nn_core.features.kinds.vector import VectorFeature
from nn_core.features.statistics import Statistics
from nn_core.kernels.layout import NO_BAGS, Bags, Floats, Indices
from nn_core.model.members import Member
from nn_core.model.monotone import keeps_constraints
from nn_core.model.outputs import Classification, OutputHead, Task, decide
from nn_core.model.profile import DataProfile
from nn_core.networks.architecture import Architecture
from nn_core.networks.initializers import Initialiser
from nn_core.networks.network import Network, read_only
from nn_core.networks.optimizer_state import OptimizerState
from nn_core.networks.stack import Stack

MOST_LEVELS = 100


@dataclass(frozen=True)
class Model:
    """A trained or newly created model. It is immutable: training returns a new one.

    A plain model is one network, exactly as its caller defined it. An automatic one adds up its
    members' outputs, each times its share in `blend`.
    """

    encoder: Encoder
    members: tuple[Member, ...]
    head: OutputHead = field(default_factory=OutputHead)
    blend: tuple[float, ...] = ()
    initialiser: Initialiser | None = None  # how a plain network draws new weights
    untouched: bool = False  # whether its weights are still as they were drawn
    optimizer: OptimizerState | None = None
    notes: Mapping[str, Any] = field(default_factory=dict)  # JSON that travels in the model file
    folds: int = 0  # the members in each of an automatic network's families
    temperatures: tuple[float, ...] = ()  # what each member's logits are divided by; empty means 1 for all
    statistics: Statistics | None = None  # of the target, by code, if any member reads them
    profile: DataProfile | None = None  # of the rows that it was last trained on

    def __post_init__(self) -> None:
        if not self.members or not self._parts_fit():
            raise InputError("the model's encoder, networks and head do not fit together")
        if not (
            keeps_constraints(self.encoder, self.members, self.head)
            and (self.automatic or not self.head.monotone)
        ):
            raise InputError("the model is not built to keep its increasing and decreasing columns so")

    @property
    def automatic(self) -> bool:
        return bool(self.blend)

    @property
    def network(self) -> Network:
        """A plain model's only member."""
        (member,) = self.members
        assert isinstance(member, Network)
        return member

    @property
    def architecture(self) -> Architecture:
        return self.members[0].architecture

    @cached_property
    def outputs(self) -> int:
        """How many values `predict` gives for each row."""
        return self.architecture.outputs

    @cached_property
    def weighted_members(self) -> list[tuple[Member, float, float]]:
        """Each member, with its share and its temperature."""
        ones = (1.0,) * len(self.members)
        return list(zip(self.members, self.blend or ones, self.temperatures or ones, strict=True))

    @cached_property
    def _stack(self) -> Stack | None:
        """All the members at once, unless some have arithmetic of their own."""
        networks = [
            member.stacked(share, temperature, self.reads_statistics(member))
            for member, share, temperature in self.weighted_members
            if type(member) is Network
        ]
        return Stack(networks) if len(networks) == len(self.members) else None

    @property
    def output_names(self) -> tuple[Label, ...]:
        """What each column of `predict` is."""
        count, classes = self.outputs, self.head.classes
        return classes[-count:] or self.head.outputs or tuple(f"output_{index}" for index in range(count))

    def reads_statistics(self, member: Member) -> bool:
        return self.statistics is not None and member.architecture.inputs == self.statistics.inputs

    def predict(self, inputs: Any) -> Doubles:
        """(rows, outputs): regression values, probabilities, or a plain network's outputs."""
        encoded = self.encoder.encode(as_table(inputs))
        return self.answer(encoded.x, bags=encoded.bags)

    def classify(self, inputs: Any, **rules: Any) -> Classification:
        """Each row's class. `rules` are `min_score`, and for two classes `positive` and `threshold`."""
        return self.decide(self.predict(inputs), **rules)

    def answer(
        self, x: Floats, first_row: int = 0, rows: Indices | None = None, bags: Bags = NO_BAGS
    ) -> Doubles:
        """`predict`, for rows that are already encoded: all of `x`, or these `rows` of it."""
        if not (trend := self.head.trend):
            return self._answer(x, first_row, rows, bags)
        x = x if rows is None else x[rows]
        level = self._answer(trend.held_back(x), first_row, None, bags)
        return np.maximum(trend.continued(level, x), self.head.least)

    def _answer(self, x: Floats, first_row: int, rows: Indices | None, bags: Bags) -> Doubles:
        x, rows = read_only(x), np.arange(len(x)) if rows is None else rows
        outputs = np.zeros((len(rows), self.outputs))
        extended = read_only(self.statistics.extend(x)) if self.statistics else x
        if self._stack:
            finite = self._stack.add_outputs(outputs, 1.0, 1.0, x, extended, rows, bags)
        else:
            finite = True
            for member, share, temperature in self.weighted_members:
                own = extended if self.reads_statistics(member) else x
                finite &= member.add_answers(outputs, share, temperature, own, rows, bags)
        if not finite:
            row = first_row + int(np.isfinite(outputs).all(axis=1).argmin())
            raise InputError(
                f"{place(UNNAMED, row)} has values so large that the answer overflows; scale them"
            )
        return self.head.finish(outputs) if self.blend else outputs

    def decide(self, outputs: Doubles, **rules: Any) -> Classification:
        if self.automatic and self.head.task is Task.REGRESSION:
            raise InputError("this model predicts numbers, not classes; use predict")
        if self.head.task is Task.MULTILABEL:
            raise InputError("this model gives a probability for each of several targets; use predict")
        for name in ("min_score", "threshold") if self.automatic else ():
            if not 0 <= (rules.get(name) or 0) <= 1:
                raise InputError(f"must be a probability, such as 0.8, not {rules[name]:g}", name)
        return decide(outputs, self.head, **rules)

    def predict_quantiles(self, inputs: Any, levels: Sequence[float]) -> Doubles:
        """(rows, outputs, levels): the values that each share of true values falls below."""
        x, _, bags = self.encoder.encode(as_table(inputs))
        return self.quantiles(x, self.answer(x, bags=bags), levels)

    def predict_interval(self, inputs: Any, coverage: float) -> tuple[Doubles, Doubles]:
        """Bounds around `predict`'s answers that hold a `coverage` share of true values."""
        x, _, bags = self.encoder.encode(as_table(inputs))
        return self.interval(x, self.answer(x, bags=bags), coverage)

    def quantiles(self, x: Floats, predictions: Doubles, levels: Sequence[float]) -> Doubles:
        """`predict_quantiles`, for encoded rows and their answers."""
        self.check_levels(levels)
        return self._quantiles(x, predictions, levels)

    def interval(self, x: Floats, predictions: Doubles, coverage: float) -> tuple[Doubles, Doubles]:
        """`predict_interval`, for encoded rows and their answers. It is widened to hold the answer."""
        self.check_coverage(coverage)
        ends = self._quantiles(x, predictions, [(1 - coverage) / 2, (1 + coverage) / 2])
        return np.minimum(ends[:, :, 0], predictions), np.maximum(ends[:, :, 1], predictions)

    def check_levels(self, levels: Sequence[float]) -> None:
        if len(levels) > MOST_LEVELS:
            raise InputError(f"give at most {MOST_LEVELS}, not {len(levels):,}", "quantiles")
        self._check_shares(levels, "quantiles")

    def check_coverage(self, coverage: float) -> None:
        self._check_shares([coverage], "interval")

    def _check_shares(self, shares: Sequence[float], field: str) -> None:
        for share in shares:
            if not 0 < share < 1:
                raise InputError(f"must be a share between 0 and 1, such as 0.9, not {share}", field)
        if not self.head.has_quantiles:
            raise InputError("needs a regression model that was trained with validation rows", field)

    def _quantiles(self, x: Floats, predictions: Doubles, levels: Sequence[float]) -> Doubles:
        head = self.head
        if head.residuals:
            found = head.residuals.at(levels, predictions)
        else:
            targets = zip(head.quantiles, predictions.T, strict=True)
            found = np.stack([each.at(levels, own, x) for each, own in targets], axis=1)
        return np.asarray(np.maximum(found, head.least[:, None]))

    def _parts_fit(self) -> bool:
        """Whether the parts agree. Kernels do not check indices, so a damaged file must be caught here."""
        encoder, head, outputs = self.encoder, self.head, self.outputs
        code_sizes = encoder.code_sizes
        if self.profile and not self.profile.fits(encoder, head):
            return False
        if self.statistics and not (self.automatic and self.statistics.fits(encoder.numbers, code_sizes)):
            return False
        for member in self.members:
            numbers = member.architecture.inputs if self.reads_statistics(member) else encoder.numbers
            bags = list(enumerate(map(len, encoder.terms.values()), numbers + len(code_sizes)))
            if [(each.column, each.levels) for each in member.architecture.embeddings if each.bag] != bags:
                return False
            if member.architecture.outputs != outputs or not member.accepts(numbers, code_sizes):
                return False
        if self.temperatures and not (
            self.automatic
            and head.task is not Task.REGRESSION
            and len(self.temperatures) == len(self.members)
            and all(0.01 <= each <= 100 for each in self.temperatures)
        ):
            return False
        if head.residuals and not (
            head.residuals.quantiles.ndim == 3
            and head.residuals.quantiles.size
            and head.residuals.centres.shape == head.residuals.quantiles.shape[:2]
            and len(head.residuals.centres) == outputs
        ):
            return False
        if not (
            {len(head.nonnegative), len(head.quantiles)} <= {0, outputs}
            and all(each.accepts(encoder.numbers, code_sizes) for each in head.quantiles)
            and (head.trend is None or head.trend.fits(encoder.numbers, outputs))
        ):
            return False
        named = len(head.classes) in (0, max(outputs, 2)) and len(head.outputs) in (0, outputs)
        if not self.automatic:
            one_mlp = len(self.members) == 1 and type(self.members[0]) is Network
            return named and one_mlp and not self.architecture.gated and bool(self.initialiser)
        if head.task is None:
            return False
        sizes = {
            Task.CLASSIFICATION: {len(head.classes)},
            Task.REGRESSION: {len(head.centres), len(head.spreads)},
            Task.MULTILABEL: {len(head.outputs)},
        }[head.task]
        if head.classes and not all(member.gives_probabilities for member in self.members):
            return False
        blended = len(self.blend) == len(self.members) and min(self.blend) > 0 and 0 <= head.floor < 1
        return named and 0 <= self.folds <= 100 and sizes == {outputs} and blended and 1 not in code_sizes


def create(
    layers: str,
    *,
    init: str = "auto",
    radius: float = 0.5,
    seed: int = 0,
    weights: Sequence[tuple[ArrayLike, ArrayLike]] | None = None,
) -> Model:
    """A plain network such as "2,8:tanh,1:sigmoid": the input size, then each layer.

    `weights` gives each layer's weights, a row per neuron, and its biases.
    """
    architecture, initialiser = Architecture.parse(layers), Initialiser(init, radius, seed)
    if weights is None:
        network = initialiser.draw(architecture)
    elif len(weights) != len(architecture.layers):
        raise InputError(f"give weights for {len(architecture.layers)} layers, not {len(weights)}", "weights")
    elif any(len(pair) != 2 for pair in weights):
        raise InputError("give each layer a pair: its weights, then its biases", "weights")
    else:
        arrays = (array for pair in weights for array in pair)
        network = Network.of(architecture, dict(zip(architecture.shapes, arrays, strict=True)))
    encoder = Encoder((VectorFeature(UNNAMED, architecture.inputs),))
    return Model(encoder, (network,), initialiser=initialiser, untouched=weights is None)
