"""What a search has found: its best trials' weights and its history, kept as checkpoints."""

import threading
from collections.abc import Callable, Sequence
from functools import partial

import msgspec
import numpy as np

from nn_core.training.progress import Monitor, Snapshot, Trial, fingerprint
from nn_core.tuning import space
from nn_core.tuning.study import Outcome
from nn_core.tuning.trials import FinishedTrial, Trials, trained_from

KEPT = 10
_HISTORY = 1000  # its checkpoint's number, above any member's. The kept trials' follow it.


class History(msgspec.Struct):
    seconds: float
    outcomes: list[Outcome]


def members_before(monitor: Monitor) -> int | None:
    """How many members trial 1 had before a restart. With other cores, it might now choose otherwise."""
    saved = monitor.checkpoint(_HISTORY)
    return int(saved["members"][0]) if saved else None


class Archive:
    """Keeps the best trials, each in its own checkpoint. Thread-safe.

    It also keeps those that are best without each part of the held-out rows, to score that part with.
    """

    def __init__(self, trials: Trials, default: FinishedTrial, monitor: Monitor) -> None:
        self._trials, self._default, self._monitor = trials, default, monitor
        shapes = [member.architecture.shapes for member in default.plan.members]
        self._label = {
            "fingerprint": fingerprint(
                shapes, space.dimensions(default.plan), len(default.log_of_losses_without)
            ),
            "members": np.array([len(default.plan.published)]),
        }
        size = 8 * trials.most_parameters + sum(each.answers.nbytes for each in default.trained)
        self._capacity = int(np.clip(trials.budget.memory / 4 / size, 1, KEPT))
        self._lock, self._unsaved = threading.Lock(), set[int]()
        self._slots = {place: each for place in range(self._capacity) if (each := self._restore(place))}

    @property
    def finished_trials(self) -> list[FinishedTrial]:
        """The best first."""
        with self._lock:
            return sorted([self._default, *self._slots.values()], key=lambda each: each.log_of_loss)

    def history(self) -> History | None:
        saved = self._checkpoint(_HISTORY)
        return msgspec.json.decode(saved["json"].data, type=History) if saved else None

    def keep(self, finished: FinishedTrial) -> None:
        with self._lock:
            place = next((place for place in range(self._capacity) if place not in self._slots), None)
            if place is None:
                place = _least_needed([*(self._slots[each] for each in range(self._capacity)), finished])
            if place < self._capacity:
                self._slots[place] = finished
                self._unsaved.add(place)

    def offer_checkpoints(self, history: Callable[[], History]) -> None:
        for place in self._unsaved.copy():
            self._monitor.offer_checkpoint(_HISTORY + 1 + place, partial(self._snapshot, place), last=False)
        self._monitor.offer_checkpoint(_HISTORY, lambda: self._labelled(history()), last=False)

    def _snapshot(self, place: int) -> Snapshot:
        with self._lock:
            self._unsaved.discard(place)
            kept = self._slots[place]
        snapshot = self._labelled(kept.trial)
        for index, (network, answers) in enumerate(kept.trained):
            snapshot |= {str(index): network.parameters, f"answers{index}": answers}
        return snapshot

    def _labelled(self, value: object) -> Snapshot:
        return {"json": np.frombuffer(msgspec.json.encode(value), np.uint8), **self._label}

    def _checkpoint(self, number: int) -> Snapshot | None:
        saved = self._monitor.checkpoint(number)
        return saved if saved and saved["fingerprint"] == self._label["fingerprint"] else None

    def _restore(self, place: int) -> FinishedTrial | None:
        if not (saved := self._checkpoint(_HISTORY + 1 + place)):
            return None
        trial = msgspec.json.decode(saved["json"].data, type=Trial)
        plan = self._trials.plan(trial.settings)
        trained = [
            trained_from(member, saved[str(index)], saved[f"answers{index}"])
            for index, member in enumerate(plan.members)
        ]
        return FinishedTrial.of(trial, plan, trained, self._trials.score(plan, trained))


def _least_needed(trials: Sequence[FinishedTrial]) -> int:
    """The index of the trial whose best rank, on all the rows or without any part, is the worst."""
    losses = np.array([[each.log_of_loss, *each.log_of_losses_without] for each in trials])
    ranks = losses.argsort(axis=0, kind="stable").argsort(axis=0)
    return int(np.lexsort((ranks[:, 0], ranks.min(axis=1)))[-1])
