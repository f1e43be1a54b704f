"""Optuna's part: what to try next, and when to give a trial up. Not safe for threads to share."""

from collections.abc import Iterable

import msgspec
import optuna
from optuna.trial import TrialState

from nn_core.automl.plans import Plan
from nn_core.training.progress import Trial
from nn_core.tuning import space
from nn_core.tuning.space import Point

OptunaTrial = optuna.Trial


class Outcome(msgspec.Struct):
    """The record of a trial that has finished or was pruned."""

    point: Point
    # By the number of folds done: the logarithm of its loss, minus the default recipe's on the same rows.
    log_of_losses: dict[int, float] = msgspec.field(name="faults")
    trial: Trial | None = None  # unless it was pruned


class Study:
    def __init__(self, outcomes: Iterable[Outcome], default: Plan) -> None:
        self.outcomes, self._dimensions = list(outcomes), space.dimensions(default)
        seed = default.settings.seed
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._study = optuna.create_study(
            sampler=optuna.samplers.TPESampler(seed=(seed + len(self.outcomes)) % 2**32, n_startup_trials=6),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=2),
        )
        for each in self.outcomes:
            self._study.add_trial(
                optuna.trial.create_trial(
                    state=TrialState.COMPLETE if each.trial else TrialState.PRUNED,
                    value=each.log_of_losses[max(each.log_of_losses)] if each.trial else None,
                    params=each.point,
                    distributions=self._dimensions,
                    intermediate_values=each.log_of_losses,
                )
            )
        for point in space.first_points(default):
            self._study.enqueue_trial(point, skip_if_exists=True)

    def ask(self) -> OptunaTrial:
        return self._study.ask(self._dimensions)

    def should_prune(self, optuna_trial: OptunaTrial, folds: int, log_of_loss: float) -> bool:
        optuna_trial.report(log_of_loss, folds)
        return optuna_trial.should_prune()

    def tell(self, optuna_trial: OptunaTrial, outcome: Outcome | None) -> None:
        """Record a trial's outcome. None means that it never ran, which the sampler counts as the worst."""
        if outcome and outcome.trial:
            self._study.tell(optuna_trial, outcome.log_of_losses[max(outcome.log_of_losses)])
        else:
            self._study.tell(optuna_trial, state=TrialState.PRUNED)
        self.outcomes += [outcome] if outcome else []
