"""Running trials side by side until the budget is spent."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace
from itertools import count
from typing import Any

from nn_core.automl.members import Trained
from nn_core.automl.plans import Plan
from nn_core.errors import DivergedError
from nn_core.training.progress import Leaderboard, Monitor, Progress, Stop, Trial
from nn_core.tuning import space
from nn_core.tuning.archive import KEPT, Archive, History
from nn_core.tuning.study import OptunaTrial, Outcome, Study
from nn_core.tuning.trials import ExecutorLostError, FinishedTrial, TrialExecutor, Trials

_MOST_MISSES = 20  # points in a row that do not fit the time or memory left, after which an executor stops
_KEPT_BYTES = 8  # for each parameter of a trial: its weights, and a copy in a blend or a checkpoint
_TRAINING_BYTES = 32  # for each parameter of the one member that a trial trains at a time
_FREED_BYTES = 20  # for each parameter of the default recipe, which is reserved for training and has trained
_POLL_SECONDS = 0.1
_REPORT_SECONDS = 1.0


class Search:
    """A running search. It starts from the default recipe's trained networks and their last report."""

    def __init__(
        self, trials: Trials, trained: Sequence[Trained], report: Progress, monitor: Monitor
    ) -> None:
        self._trials, self._budget, self._report, self._monitor = trials, trials.budget, report, monitor
        self._lock, self._halt = threading.Lock(), Monitor()
        plan, self._default_log_losses = trials.default, {}
        for members, folds in trials.stages(plan).items():
            standing = trials.score(plan, trained[:members])
            self._default_log_losses[folds] = standing.log_of_loss
        self._first = Trial(1, trials.loss(standing), report.seconds, {})
        default = FinishedTrial.of(self._first, plan, trained, standing)
        self._running: dict[int, Plan] = {}  # the latest trial of each thread
        self.archive = Archive(trials, default, monitor)

        first = Outcome(space.default_point(plan), dict.fromkeys(self._default_log_losses, 0.0), self._first)
        history = self.archive.history() or History(report.seconds, [first])
        self._started, self._begun = time.monotonic() - history.seconds, len(history.outcomes)
        self._study = Study(history.outcomes, plan)
        known = [
            *(each.trial for each in history.outcomes),
            *(each.trial for each in self.archive.finished_trials),
        ]
        self._numbers = count(1 + max(self._begun, *(trial.number for trial in known if trial)))

    def run(self, executors: Sequence[TrialExecutor]) -> Stop:
        with ThreadPoolExecutor(len(executors)) as pool:
            running = {pool.submit(self._work, executor) for executor in executors}
            reported = -_REPORT_SECONDS
            try:
                while running and self._seconds < self._budget.time_limit and not self._monitor.cancelled:
                    if self._seconds >= reported + max(_REPORT_SECONDS, self._budget.time_limit / 1000):
                        reported = self._seconds
                        self._monitor.report(self.progress())
                    done, running = wait(running, _POLL_SECONDS, FIRST_EXCEPTION)
                    for worker in done:
                        worker.result()
                    self.archive.offer_checkpoints(self._history)
            finally:
                self._halt.cancel()
        if self._monitor.cancelled:
            return Stop.CANCELLED
        return Stop.TRIALS if self._is_full and not running else Stop.TIME_LIMIT

    def progress(self) -> Progress:
        best = [each.trial for each in self.archive.finished_trials[:KEPT]]
        outcomes = self._history().outcomes
        pruned = sum(each.trial is None for each in outcomes)
        board = Leaderboard(best, len(outcomes) - pruned, pruned, self._first.loss)
        done = max(self._seconds / self._budget.time_limit, len(outcomes) / self._budget.trials)
        return replace(self._report, fraction=min(done, 1.0), seconds=self._seconds, leaderboard=board)

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def _is_full(self) -> bool:
        return self._begun >= self._budget.trials

    def _history(self) -> History:
        with self._lock:
            return History(self._seconds, self._study.outcomes.copy())

    def _work(self, executor: TrialExecutor) -> None:
        misses, limit = 0, self._budget.time_limit
        while misses < _MOST_MISSES and not (self._halt.cancelled or self._is_full):
            with self._lock:
                optuna_trial = self._study.ask()
            seconds = min(0.9 * (limit - self._seconds), max(limit / 3, 2 * self._trials.default_seconds))
            fitted = self._trials.fit(optuna_trial.params, seconds)
            with self._lock:
                if not fitted or self._is_full or not self._reserve(fitted[1]):
                    self._study.tell(optuna_trial, None)
                    misses += 1
                    continue
                self._begun, misses = self._begun + 1, 0
            try:
                self._try(optuna_trial, next(self._numbers), *fitted, executor)
            except ExecutorLostError:
                return

    def _reserve(self, plan: Plan) -> bool:
        """Ask for the memory to run this trial beside the others that are running or kept."""
        running = self._running | {threading.get_ident(): plan}
        plans = [*running.values(), *(each.plan for each in self.archive.finished_trials)]
        largest = [max(each.architecture.parameter_count for each in p.members) for p in running.values()]
        size = _KEPT_BYTES * sum(each.parameter_count for each in plans) + _TRAINING_BYTES * sum(largest)
        freed = _FREED_BYTES * self._trials.default.parameter_count
        if granted := self._monitor.reserve(max(size - freed, 0)):
            self._running = running
        return granted

    def _try(
        self,
        optuna_trial: OptunaTrial,
        number: int,
        settings: dict[str, Any],
        plan: Plan,
        executor: TrialExecutor,
    ) -> None:
        trials, started, outcome = self._trials, time.monotonic(), Outcome(optuna_trial.params, {})
        try:
            for trained in trials.train(plan, number, executor, self._halt):
                folds, standing = trials.stages(plan)[len(trained)], trials.score(plan, trained)
                outcome.log_of_losses[folds] = standing.log_of_loss - self._default_log_losses[folds]
                if folds == plan.rounds:
                    outcome.trial = Trial(number, trials.loss(standing), time.monotonic() - started, settings)
                    self.archive.keep(FinishedTrial.of(outcome.trial, plan, trained, standing))
                with self._lock:
                    if self._study.should_prune(optuna_trial, folds, outcome.log_of_losses[folds]):
                        break
        except (DivergedError, MemoryError):
            outcome.log_of_losses.clear()
        with self._lock:
            if outcome.trial or not self._halt.cancelled:
                self._study.tell(optuna_trial, outcome)
