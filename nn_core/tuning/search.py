"""Running trials side by side until the budget is spent, in a way that can be resumed."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import numpy as np

from nn_core.errors import DivergedError
from nn_core.network import Network
from nn_core.progress import Leaderboard, Monitor, Progress, Snapshot, Stop, Trial, fingerprint
from nn_core.recipe import Plan
from nn_core.settings import Budget
from nn_core.tuning import space
from nn_core.tuning.study import Outcome, Study, Ticket
from nn_core.tuning.trials import Finisher, Site, SiteLostError, Trials

_KEPT = 10  # the best trials, whose weights are kept for the blend
_HISTORY = 1000  # its checkpoint's number, above any member's. The kept trials' follow it.
_MOST_MISSES = 20  # points in a row that are out of reach, which means that the time is all but up
_POLL_SECONDS = 0.1
_REPORT_SECONDS = 1.0


class _History(msgspec.Struct):
    seconds: float
    outcomes: list[Outcome]


class Search:
    """Begins with the default recipe's members, trained already, and the last report of their training."""

    def __init__(
        self, trials: Trials, networks: Sequence[Network], report: Progress, budget: Budget, monitor: Monitor
    ) -> None:
        self._trials, self._report, self._budget, self._monitor = trials, report, budget, monitor
        self._lock, self._halt = threading.Lock(), Monitor()
        self._usual_faults = {}
        for count, folds in trials.stages(plan := trials.default).items():
            blended, self._usual_faults[folds] = trials.judge(plan, networks[:count])
        self._default = Finisher(Trial(1, trials.loss(blended), report.seconds, {}), plan, networks, blended)

        first = Outcome(
            space.default_point(plan), dict.fromkeys(self._usual_faults, 0.0), self._default.trial
        )
        self._fingerprint = fingerprint([each.architecture.shapes for each in plan.members], space.DIMENSIONS)
        saved = self._checkpoint(_HISTORY)
        history = (
            msgspec.json.decode(saved["json"].data, type=_History)
            if saved
            else _History(report.seconds, [first])
        )
        self._started = time.monotonic() - history.seconds
        self._study = Study(history.outcomes, space.first_points(plan), plan.settings.seed)
        # Each place is one checkpoint. A better trial takes the worst one's.
        self._places = {place: each for place in range(_KEPT) if (each := self._restore(place))}
        self._unsaved: set[int] = set()
        known = [*(each.trial for each in history.outcomes), *(each.trial for each in self._places.values())]
        self._begun = max(len(history.outcomes), *(trial.number for trial in known if trial))

    @property
    def finishers(self) -> list[Finisher]:
        """The best first."""
        return sorted([self._default, *self._places.values()], key=lambda each: each.trial.loss)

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
                    self._offer_checkpoints()
            finally:
                self._halt.cancel()
        if self._monitor.cancelled:
            return Stop.CANCELLED
        return Stop.TRIALS if self._is_full and not running else Stop.TIME_LIMIT

    def progress(self) -> Progress:
        with self._lock:
            best, outcomes = [each.trial for each in self.finishers[:_KEPT]], list(self._study.outcomes)
        pruned = sum(each.trial is None for each in outcomes)
        board = Leaderboard(best, len(outcomes) - pruned, pruned, self._default.trial.loss)
        done = max(self._seconds / self._budget.time_limit, len(outcomes) / self._budget.trials)
        return replace(self._report, fraction=min(done, 1.0), seconds=self._seconds, leaderboard=board)

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def _is_full(self) -> bool:
        return self._begun >= self._budget.trials

    def _work(self, site: Site) -> None:
        misses = 0
        while misses < _MOST_MISSES and not (self._halt.cancelled or self._is_full):
            with self._lock:
                ticket = self._study.ask()
            limit = self._budget.time_limit
            seconds = min(0.9 * (limit - self._seconds), max(limit / 3, 2 * self._trials.default_seconds))
            fitted = self._trials.fit(ticket.params, seconds)
            with self._lock:
                if not fitted or self._is_full:
                    self._study.tell(ticket, None)
                    misses += 1
                    continue
                self._begun = number = self._begun + 1
            try:
                self._try(ticket, number, *fitted, site)
            except SiteLostError:
                return
            misses = 0

    def _try(self, ticket: Ticket, number: int, settings: dict[str, Any], plan: Plan, site: Site) -> None:
        trials, started, outcome = self._trials, time.monotonic(), Outcome(ticket.params, {})
        try:
            for networks in trials.train(plan, number, site, self._halt):
                folds, (blended, fault) = trials.stages(plan)[len(networks)], trials.judge(plan, networks)
                outcome.faults[folds] = fault - self._usual_faults[folds]
                if folds == plan.folds:
                    outcome.trial = Trial(number, trials.loss(blended), time.monotonic() - started, settings)
                with self._lock:
                    if self._study.is_hopeless(ticket, folds, outcome.faults[folds]):
                        break
        except DivergedError:
            outcome.faults.clear()
        with self._lock:
            if outcome.trial:
                self._keep(Finisher(outcome.trial, plan, networks, blended))
            if outcome.trial or not self._halt.cancelled:
                self._study.tell(ticket, outcome)

    def _keep(self, finisher: Finisher) -> None:
        def loss(place: int) -> float:
            return self._places[place].trial.loss if place in self._places else np.inf

        if finisher.trial.loss < loss(worst := max(range(_KEPT), key=loss)):
            self._places[worst] = finisher
            self._unsaved.add(worst)

    def _offer_checkpoints(self) -> None:
        for place in self._unsaved.copy():
            self._monitor.offer_checkpoint(_HISTORY + 1 + place, partial(self._snapshot, place), last=False)
        self._monitor.offer_checkpoint(_HISTORY, self._history, last=False)

    def _history(self) -> Snapshot:
        with self._lock:
            return self._labelled(_History(self._seconds, self._study.outcomes))

    def _snapshot(self, place: int) -> Snapshot:
        with self._lock:
            self._unsaved.discard(place)
            trial, _, networks, _ = self._places[place]
        return self._labelled(trial) | {str(i): each.parameters for i, each in enumerate(networks)}

    def _labelled(self, value: object) -> Snapshot:
        return {"json": np.frombuffer(msgspec.json.encode(value), np.uint8), "fingerprint": self._fingerprint}

    def _checkpoint(self, number: int) -> Snapshot | None:
        saved = self._monitor.checkpoint(number)
        return saved if saved and saved["fingerprint"] == self._fingerprint else None

    def _restore(self, place: int) -> Finisher | None:
        if not (saved := self._checkpoint(_HISTORY + 1 + place)):
            return None
        trial = msgspec.json.decode(saved["json"].data, type=Trial)
        plan = self._trials.plan(trial.settings)
        networks = [Network(member.architecture) for member in plan.members]
        for index, network in enumerate(networks):
            network.parameters[:] = saved[str(index)]
        return Finisher(trial, plan, networks, self._trials.judge(plan, networks)[0])
