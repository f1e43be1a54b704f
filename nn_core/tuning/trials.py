"""One trial: sizing it to the time left, training it fold by fold, and comparing it with the default."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from nn_core.automl.blending import Blend, HeldOut, families_of
from nn_core.automl.members import Trained, outcome_of, trainer_for
from nn_core.automl.plans import MemberPlan, Plan
from nn_core.automl.problem import Problem
from nn_core.errors import InputError
from nn_core.evaluation.scores import answered, loss_of
from nn_core.kernels.layout import Floats
from nn_core.networks.architecture import ROW_OVERHEAD
from nn_core.networks.network import Network
from nn_core.training.progress import Monitor, Trial
from nn_core.training.settings import Budget
from nn_core.tuning import space

# A function that trains one member, on a local core or a remote one, given a number that seeds it.
# It returns the member's parameters and its held-out answers, which are ignored if the monitor was cancelled.
TrialExecutor: TypeAlias = Callable[[MemberPlan, int, Monitor], tuple[Floats, Floats]]

# Beyond this a single prediction takes longer than the call that carries it.
_MOST_PARAMETERS = 4_000_000

_STAGES = (1, 3)  # the folds after which a trial may be pruned


class ExecutorLostError(Exception):
    """An executor can no longer train. The search continues on the others."""


def train_locally(member: MemberPlan, index: int, monitor: Monitor) -> tuple[Floats, Floats]:
    trainer = trainer_for(member, index, monitor)
    trainer.complete()
    return trainer.network.parameters, outcome_of(trainer).answers


def most_parameters(budget: Budget, default: Plan) -> float:
    """The most parameters that a trial may have."""
    # Sparse tables cost a prediction little time, so they may grow to twice the default's.
    sparse = sum(member.architecture.sparse_parameters for member in default.members)
    return max(min(_MOST_PARAMETERS + 2 * sparse, budget.parameters), default.parameter_count)


def trained_from(member: MemberPlan, parameters: Floats, answers: Floats) -> Trained:
    network = Network(member.architecture)
    network.parameters[:] = parameters
    return Trained(network, answers)


class Standing(NamedTuple):
    """How a trial's members do on the rows that they have held out so far."""

    held_out: HeldOut
    blend: Blend
    log_of_loss: float


class FinishedTrial(NamedTuple):
    """A trial that ran on every fold."""

    trial: Trial
    plan: Plan
    trained: Sequence[Trained]
    blend: Blend
    log_of_loss: float
    log_of_losses_without: list[float]  # each part of the held-out rows

    @classmethod
    def of(cls, trial: Trial, plan: Plan, trained: Sequence[Trained], standing: Standing) -> "FinishedTrial":
        held_out, blend, log_of_loss = standing
        without = [scorer.log_of_loss(blend) for scorer in held_out.scorers_without]
        return cls(trial, plan, trained, blend, log_of_loss, without)


@dataclass(frozen=True)
class Trials:
    problem: Problem
    fixed: Mapping[str, Any]  # the caller's settings, which no trial changes
    default: Plan
    default_seconds: float  # on one core
    budget: Budget

    @property
    def most_parameters(self) -> float:
        return most_parameters(self.budget, self.default)

    def plan(self, settings: Mapping[str, Any]) -> Plan:
        options = {**settings, **self.fixed}
        return self.problem.plan(options, self.default.folds, self.default.losses)

    def fit(self, point: space.Point, seconds: float) -> tuple[dict[str, Any], Plan] | None:
        """A point's settings and plan, with fewer epochs if need be; or nothing, if it is out of reach."""
        spared = set(self.fixed)
        if "epochs" in self.fixed:
            spared.add("patience")
        settings = {k: v for k, v in space.settings_at(point, self.default).items() if k not in spared}
        try:
            plan = self.plan(settings)
        except InputError:  # too large for any network
            return None
        affordable = seconds / (self.default_seconds * _work(plan) / _work(self.default))
        epochs = plan.settings.epochs * affordable
        if plan.parameter_count > self.most_parameters:
            return None
        if affordable < 1:
            if "epochs" in self.fixed or epochs < self.default.settings.epochs / 2:
                return None
            settings |= {
                name: value for name, value in space.epoch_settings(epochs).items() if name not in spared
            }
            plan = self.plan(settings)
        return settings, plan

    def train(
        self, plan: Plan, number: int, executor: TrialExecutor, monitor: Monitor
    ) -> Iterator[list[Trained]]:
        """The members so far, at each stage. It ends early if cancelled."""
        trained: list[Trained] = []
        for index, member in enumerate(plan.members):
            arrays = executor(member, 100 * number + index, monitor)
            if monitor.cancelled:
                return
            trained.append(trained_from(member, *arrays))
            if len(trained) in self.stages(plan):
                yield trained

    def stages(self, plan: Plan) -> dict[int, int]:
        """For each count of members at which a trial is judged, the rounds that they make."""
        rounds = [*(each for each in _STAGES if each < plan.rounds), plan.rounds]
        return {each * len(plan.members) // plan.rounds: each for each in rounds}

    def score(self, plan: Plan, trained: Sequence[Trained]) -> Standing:
        held_out = HeldOut(
            families := families_of(plan.members[: len(trained)], trained, self.problem.scored)
        )
        blend = held_out.scorer.blend(families)
        return Standing(held_out, blend, held_out.scorer.log_of_loss(blend))

    def loss(self, standing: Standing) -> float:
        data, rows = self.problem.scored, standing.held_out.rows
        answer = standing.held_out.cross_fitted([], standing.blend)
        return loss_of(data.head, answered(data.head, answer, data.truth[rows], data.weights_of(rows)))


def _work(plan: Plan) -> int:
    return plan.settings.epochs * sum(member.architecture.work + ROW_OVERHEAD for member in plan.members)
