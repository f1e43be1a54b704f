"""What a search has found: its best trials' weights and its history, kept as checkpoints."""

import math
import threading
from collections.abc import Callable
from functools import partial

import msgspec
import numpy as np

from nn_core.networks.network import Network
from nn_core.training.progress import Monitor, Snapshot, Trial, fingerprint
from nn_core.tuning import space
from nn_core.tuning.study import Outcome
from nn_core.tuning.trials import FinishedTrial, Trials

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
    """Keeps the best trials, each in its own checkpoint. A better trial replaces the worst. Thread-safe."""

    def __init__(self, trials: Trials, default: FinishedTrial, monitor: Monitor) -> None:
        self._trials, self._default, self._monitor = trials, default, monitor
        shapes = [member.architecture.shapes for member in default.plan.members]
        self._label = {
            "fingerprint": fingerprint(shapes, space.DIMENSIONS),
            "members": np.array([len(shapes)]),
        }
        size = 8 * trials.most_parameters + sum(each.row_fits.nbytes for each in default.blend.families)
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
        def log_of_loss(place: int) -> float:
            return self._slots[place].log_of_loss if place in self._slots else math.inf

        with self._lock:
            if finished.log_of_loss < log_of_loss(worst := max(range(self._capacity), key=log_of_loss)):
                self._slots[worst] = finished
                self._unsaved.add(worst)

    def offer_checkpoints(self, history: Callable[[], History]) -> None:
        for place in self._unsaved.copy():
            self._monitor.offer_checkpoint(_HISTORY + 1 + place, partial(self._snapshot, place), last=False)
        self._monitor.offer_checkpoint(_HISTORY, lambda: self._labelled(history()), last=False)

    def _snapshot(self, place: int) -> Snapshot:
        with self._lock:
            self._unsaved.discard(place)
            kept = self._slots[place]
        return self._labelled(kept.trial) | {str(i): each.parameters for i, each in enumerate(kept.networks)}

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
        networks = [Network(member.architecture) for member in plan.members]
        for index, network in enumerate(networks):
            network.parameters[:] = saved[str(index)]
        return FinishedTrial(trial, plan, networks, *self._trials.score(plan, networks))
