"""Running trials side by side until the budget is spent."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace
from itertools import count
from typing import Any

from nn_core.automl.recipe import Plan
from nn_core.errors import DivergedError
from nn_core.networks.network import Network
from nn_core.training.progress import Leaderboard, Monitor, Progress, Stop, Trial
from nn_core.tuning import space
from nn_core.tuning.archive import KEPT, Archive, History
from nn_core.tuning.study import Outcome, Study, Ticket
from nn_core.tuning.trials import Finisher, Site, SiteLostError, Trials

_MOST_MISSES = 20  # points in a row that do not fit the time left, after which a site is done
_POLL_SECONDS = 0.1
_REPORT_SECONDS = 1.0


class Search:
    """Begins with the default recipe's members, trained already, and the last report of their training."""

    def __init__(
        self, trials: Trials, networks: Sequence[Network], report: Progress, monitor: Monitor
    ) -> None:
        self._trials, self._budget, self._report, self._monitor = trials, trials.budget, report, monitor
        self._lock, self._halt = threading.Lock(), Monitor()
        plan, self._usual_faults = trials.default, {}
        for members, folds in trials.stages(plan).items():
            blended, self._usual_faults[folds] = trials.judge(plan, networks[:members])
        self._first = Trial(1, trials.loss(blended), report.seconds, {})
        default = Finisher(self._first, plan, networks, blended, self._usual_faults[plan.folds])
        self.archive = Archive(trials, default, monitor)

        first = Outcome(space.default_point(plan), dict.fromkeys(self._usual_faults, 0.0), self._first)
        history = self.archive.history() or History(report.seconds, [first])
        self._started, self._begun = time.monotonic() - history.seconds, len(history.outcomes)
        self._study = Study(history.outcomes, space.first_points(plan), plan.settings.seed)
        known = [*(each.trial for each in history.outcomes), *(each.trial for each in self.archive.finishers)]
        self._numbers = count(1 + max(self._begun, *(trial.number for trial in known if trial)))

    def run(self, sites: Sequence[Site]) -> Stop:
        with ThreadPoolExecutor(len(sites)) as pool:
            running, reported = {pool.submit(self._work, site) for site in sites}, -_REPORT_SECONDS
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
        best, outcomes = [each.trial for each in self.archive.finishers[:KEPT]], self._history().outcomes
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

    def _work(self, site: Site) -> None:
        misses, limit = 0, self._budget.time_limit
        while misses < _MOST_MISSES and not (self._halt.cancelled or self._is_full):
            with self._lock:
                ticket = self._study.ask()
            seconds = min(0.9 * (limit - self._seconds), max(limit / 3, 2 * self._trials.default_seconds))
            fitted = self._trials.fit(ticket.params, seconds)
            with self._lock:
                if not fitted or self._is_full:
                    self._study.tell(ticket, None)
                    misses += 1
                    continue
                self._begun, misses = self._begun + 1, 0
            try:
                self._try(ticket, next(self._numbers), *fitted, site)
            except SiteLostError:
                return

    def _try(self, ticket: Ticket, number: int, settings: dict[str, Any], plan: Plan, site: Site) -> None:
        trials, started, outcome = self._trials, time.monotonic(), Outcome(ticket.params, {})
        try:
            for networks in trials.train(plan, number, site, self._halt):
                folds, (blended, fault) = trials.stages(plan)[len(networks)], trials.judge(plan, networks)
                outcome.faults[folds] = fault - self._usual_faults[folds]
                if folds == plan.folds:
                    outcome.trial = Trial(number, trials.loss(blended), time.monotonic() - started, settings)
                    self.archive.keep(Finisher(outcome.trial, plan, networks, blended, fault))
                with self._lock:
                    if self._study.is_hopeless(ticket, folds, outcome.faults[folds]):
                        break
        except (DivergedError, MemoryError):
            outcome.faults.clear()
        with self._lock:
            if outcome.trial or not self._halt.cancelled:
                self._study.tell(ticket, outcome)
