"""Optuna's part: what to try next, and when to give a trial up. Not safe for threads to share."""

from collections.abc import Iterable

import msgspec
import optuna
from optuna.trial import TrialState

from nn_core.training.progress import Trial
from nn_core.tuning.space import DIMENSIONS, Point

Ticket = optuna.Trial


class Outcome(msgspec.Struct):
    """A trial that is over. Its faults, by the folds done, are less the default recipe's on the same rows."""

    point: Point
    faults: dict[int, float]
    trial: Trial | None = None  # unless it was pruned


class Study:
    def __init__(self, outcomes: Iterable[Outcome], first_points: Iterable[Point], seed: int) -> None:
        self.outcomes = list(outcomes)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._study = optuna.create_study(
            sampler=optuna.samplers.TPESampler(seed=(seed + len(self.outcomes)) % 2**32, n_startup_trials=6),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=2),
        )
        for each in self.outcomes:
            self._study.add_trial(
                optuna.trial.create_trial(
                    state=TrialState.COMPLETE if each.trial else TrialState.PRUNED,
                    value=each.faults[max(each.faults)] if each.trial else None,
                    params=each.point,
                    distributions=DIMENSIONS,
                    intermediate_values=each.faults,
                )
            )
        for point in first_points:
            self._study.enqueue_trial(point, skip_if_exists=True)

    def ask(self) -> Ticket:
        return self._study.ask(DIMENSIONS)

    def is_hopeless(self, ticket: Ticket, folds: int, fault: float) -> bool:
        ticket.report(fault, folds)
        return ticket.should_prune()

    def tell(self, ticket: Ticket, outcome: Outcome | None) -> None:
        """With no outcome, it was never run. The sampler takes that for the worst of results."""
        if outcome and outcome.trial:
            self._study.tell(ticket, outcome.faults[max(outcome.faults)])
        else:
            self._study.tell(ticket, state=TrialState.PRUNED)
        self.outcomes += [outcome] if outcome else []
