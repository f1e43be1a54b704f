"""One network's training: drives the compiled loop a slice at a time, and validates between epochs."""

import math
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nn_core.errors import DivergedError
from nn_core.kernels import loop
from nn_core.kernels.layout import BLOCK, Floats, Indices
from nn_core.kernels.run import PASS, STATE, Examples, Run
from nn_core.networks.network import Network
from nn_core.networks.optimizer_state import OptimizerState
from nn_core.training.epochs import LeaveOneOutAnswers
from nn_core.training.levels import UntrainedLevels
from nn_core.training.progress import LatestRow, Monitor, Progress, Snapshot, Stop, fingerprint
from nn_core.training.runs import UNLIMITED, new_run
from nn_core.training.settings import Settings
from nn_core.training.threads import ThreadTuner, YieldPolicy

_THREAD_PRODUCTS = 500_000  # in a forward pass: with fewer each, threads would mostly wait for one another
_DIVERGED_GROWTH = 1e3  # growth of the largest weight that, with a loss no lower, counts as divergence
_CHECKPOINTED_ARRAYS = ("order", "parameters", "first_moments", "second_moments", "average", "answers")
# The state's layout is part of a checkpoint's fingerprint, in which `time_fraction` is spelled "hurry".
_STORED_STATE = np.dtype(
    [("hurry" if name == "time_fraction" else name, STATE[name]) for name in STATE.names or ()], align=True
)


class Subset(NamedTuple):
    examples: Examples
    rows: Indices


class Measure(NamedTuple):
    loss: float
    accuracy: float


class Trainer:
    """Trains `network` in place. Call `advance` until `stop` is set, then `finish`."""

    def __init__(
        self,
        network: Network,
        settings: Settings,
        training: Subset,
        validation: Subset | None = None,
        *,
        classifies: bool,
        attempt: int = 0,
        optimizer: OptimizerState | None = None,
        monitor: Monitor | None = None,
        threads: int = 1,
        untrained_levels: UntrainedLevels | None = None,
        held_out: LeaveOneOutAnswers | None = None,
    ) -> None:
        self.monitor = monitor or Monitor()
        self.network, self.settings, self.attempt = network, settings, attempt
        self.training, self.validation, self.classifies = training, validation, classifies
        self._untrained_levels, self.held_out = untrained_levels, held_out
        self.stop: Stop | None = None
        self.seconds = 0.0
        self.time_limit = settings.time_limit or math.inf
        if untrained_levels:
            untrained_levels.make_unknown(network.parameters)
        self.run = new_run(network, settings, training.rows, attempt, validates=validation is not None)
        self.state = self.run.state[0]
        if optimizer and optimizer.name == settings.optimizer:
            self.run.first_moments[:] = optimizer.first_moments
            self.run.second_moments[:] = optimizer.second_moments
            self.state["first_mass"], self.state["second_mass"] = optimizer.first_mass, optimizer.second_mass
        self._useful_threads = len(self.run.block) * len(self.run.gradient) // _THREAD_PRODUCTS
        self._yield_policy = YieldPolicy(long_passes=self._useful_threads > 0)
        threads = max(1, min(threads, self._useful_threads))
        self._threads = ThreadTuner(threads)
        self._memory = np.empty(network.workspace_size(BLOCK, threads=threads), np.float32)
        self._initial_size = max(1.0, float(np.abs(network.parameters).max()))
        self._probe = Subset(training.examples, training.rows[:: max(1, len(training.rows) // BLOCK)].copy())
        self._initial_loss = self.measure(self._probe).loss

        self.validated = self.best = self._measure_kept(validation) if validation else None
        self.best_epoch = 0
        self._best_parameters = network.parameters[: None if validation else 0].copy()
        facts = (
            network.architecture.shapes,
            replace(settings, time_limit=0),
            len(training.rows),
            _STORED_STATE,
            *([len(held_out.answers)] if held_out else []),
        )
        self._fingerprint = fingerprint(*facts)
        snapshot = self.monitor.checkpoint(attempt)
        if snapshot and snapshot.get("fingerprint") == self._fingerprint:
            self._restore(snapshot)

    @property
    def rows(self) -> int:
        return int(self.state["rows"])

    @property
    def epochs(self) -> int:
        return int(self.state["epochs"])

    @property
    def _kept(self) -> Floats:
        return self.run.average if len(self.run.average) else self.run.parameters

    def offer_threads(self, threads: int) -> None:
        """Let it use up to this many from now on, as far as they make it quicker."""
        if (threads := min(threads, self._useful_threads)) > self._threads.most:
            self._memory = np.empty(self.network.workspace_size(BLOCK, threads=threads), np.float32)
            self._threads.allow(threads)

    def advance(self, until_row: int = UNLIMITED) -> None:
        """Train for a moment, pausing no later than the batch that holds `until_row`."""
        started, pause_at = time.perf_counter(), self.rows + self._threads.slice_rows
        self.state["time_fraction"] = min(1.0, self.seconds / self.time_limit)
        epochs, rows, worked = self.epochs, self.rows, time.thread_time()
        event = self._execute(self.training, self.run, min(pause_at, until_row))
        taken = time.perf_counter() - started
        self._threads.review(self.rows - rows, taken)
        self.run.rules["yields_cpu"] = self._yield_policy.allows(time.thread_time() - worked, taken)
        if not math.isfinite(self.state["loss"] + self.state["loss_sum"]):
            raise self._diverged()
        if self.epochs > epochs:
            self._validate()
        self.seconds += time.perf_counter() - started
        self.stop = self._rule_fired(event)
        self.monitor.offer_checkpoint(self.attempt, self._snapshot, last=self.stop is not None)

    def complete(self) -> None:
        """Train until a rule fires, and finish."""
        while not self.stop:
            self.advance()
        self.finish()

    def learn_once(self, subset: Subset) -> Floats:
        """Take one pass over new rows, and return the outputs that each had before its update."""
        count = len(subset.rows)
        answers = np.empty((count, self.network.architecture.outputs), np.float32)
        self._execute(subset, self.run._replace(order=subset.rows, answers=answers), self.rows + count)
        if not math.isfinite(self.state["loss"]):
            raise self._diverged()
        return answers

    def finish(self) -> None:
        """Leave the best weights in the network, unless the last ones reached the goal."""
        self.check_weights()
        if self.state["position"]:
            self._validate()
        if self.validation and not self.reached_goal:
            self.network.parameters[:], self.validated = self._best_parameters, self.best
        else:
            self.network.parameters[:] = self._kept

    def check_weights(self) -> None:
        run = self.run
        if not all(
            np.isfinite(array).all() for array in (run.parameters, run.first_moments, run.second_moments)
        ):
            raise self._diverged()
        blown_up = np.abs(run.parameters).max() > _DIVERGED_GROWTH * self._initial_size
        if blown_up and not self.measure(self._probe).loss < self._initial_loss:
            raise self._diverged()

    @property
    def reached_goal(self) -> bool:
        return self.stop in (Stop.TARGET_ERROR, Stop.STREAK)

    def measure(
        self, subset: Subset, parameters: Floats | None = None, answers: Floats | None = None
    ) -> Measure:
        """The loss and accuracy on some rows, with no dropout and no learning. It fills any `answers`."""
        rules = self.run.rules.copy()
        rules[["learns", "bfloat16", "dropout", "category_dropout", "streak"]] = 0
        rules["order"] = loop.SEQUENTIAL
        rules[["batch_size", "row_limit"]] = len(subset.rows)
        run = self.run._replace(
            rules=rules,
            state=np.zeros(1, STATE),
            current=np.zeros(1, PASS),
            order=subset.rows,
            block=np.zeros(BLOCK // 4, np.int64),
            parameters=self.run.parameters if parameters is None else parameters,
            correct=np.zeros(1, bool),
            answers=self.run.answers[:0] if answers is None else answers,
        )
        self._execute(subset, run, UNLIMITED)
        return Measure(*run.state[["loss", "accuracy"]].item())

    def optimizer_state(self) -> OptimizerState:
        moments = self.run.first_moments.copy(), self.run.second_moments.copy()
        masses = float(self.state["first_mass"]), float(self.state["second_mass"])
        return OptimizerState(self.settings.optimizer, *moments, *masses)

    @property
    def rolling_accuracy(self) -> float:
        return float(self.run.correct.sum() / max(1, min(self.rows, len(self.run.correct))))

    def progress(self) -> Progress:
        state = self.state.copy()  # the loop may be resetting its sums on another thread
        loss, accuracy = state["loss"], state["accuracy"]
        if state["weight_sum"] and (not self.epochs or state["position"] >= 4 * BLOCK):
            loss, accuracy = state["loss_sum"] / state["weight_sum"], state["right_sum"] / state["weight_sum"]
        done = max(self.rows / int(self.run.rules["row_limit"][0]), self.seconds / self.time_limit)
        report = Progress(
            epoch=self.epochs,
            rows=self.rows,
            loss=float(loss),
            accuracy=float(accuracy),
            rolling_accuracy=self.rolling_accuracy,
            validation_loss=self.validated.loss if self.validated else None,
            validation_accuracy=self.validated.accuracy if self.validated else None,
            fraction=1.0 if self.stop else min(1.0, done),
            seconds=self.seconds,
            rows_per_second=self.rows / self.seconds if self.seconds else 0.0,
            attempt=self.attempt + 1,
            latest=self._latest_row(),
        )
        if self.classifies:
            return report
        return replace(report, accuracy=None, rolling_accuracy=None, validation_accuracy=None)

    def _execute(self, subset: Subset, run: Run, pause_at: int) -> int:
        return self._threads.run(
            loop.train, self.network.layout, self._memory, subset.examples, run, pause_at
        )

    def _validate(self) -> None:
        if self.validation is None or self.best is None:
            return
        self.validated = self._measure_kept(self.validation)
        if not math.isfinite(self.validated.loss):
            raise self._diverged()
        if self.validated.loss < self.best.loss:
            self.best, self.best_epoch = self.validated, self.epochs
            self._best_parameters[:] = self._kept

    def _measure_kept(self, validation: Subset) -> Measure:
        if self._untrained_levels:
            self._untrained_levels.make_unknown(self._kept)
        if not self.held_out:
            return self.measure(validation, self._kept)
        measure = self.measure(validation, self._kept, answers := np.empty_like(self.held_out.answers))
        if math.isfinite(measure.loss):
            self.held_out.consider(answers)
        return measure

    def _rule_fired(self, event: int) -> Stop | None:
        if event == loop.TARGET_REACHED:
            return Stop.TARGET_ERROR
        if event == loop.STREAK_REACHED:
            return Stop.STREAK
        if self.monitor.cancelled:
            return Stop.CANCELLED
        if event == loop.OUT_OF_ROWS:
            return Stop.MAX_ROWS if self.rows == self.settings.max_rows else Stop.EPOCHS
        if self.validation and 0 < self.settings.patience <= self.epochs - self.best_epoch:
            return Stop.NO_IMPROVEMENT
        return Stop.TIME_LIMIT if self.seconds >= self.time_limit else None

    def _arrays(self) -> Snapshot:
        arrays = {name: getattr(self.run, name) for name in _CHECKPOINTED_ARRAYS}
        if self.held_out:
            arrays |= {"held_out": self.held_out.answers, "held_out_losses": self.held_out.lowest_losses}
        if len(self.run.usage):
            arrays["usage"] = self.run.usage
        return arrays | {
            "verdicts": self.run.correct,
            "state": self.run.state.view(np.uint8),
            "best": self._best_parameters,
        }

    def _snapshot(self) -> Snapshot:
        stop = list(Stop).index(self.stop) if self.stop else -1
        numbers = [stop, self.seconds, self.best_epoch, *(self.validated or ()), *(self.best or ())]
        return self._arrays() | {"numbers": np.array(numbers), "fingerprint": self._fingerprint}

    def _restore(self, snapshot: Snapshot) -> None:
        for name, array in self._arrays().items():
            array[...] = snapshot[name]
        stop, self.seconds, best_epoch, *measures = snapshot["numbers"].tolist()
        self.stop, self.best_epoch = list(Stop)[int(stop)] if stop >= 0 else None, int(best_epoch)
        if measures:
            self.validated, self.best = Measure(*measures[:2]), Measure(*measures[2:])

    def _latest_row(self) -> LatestRow | None:
        if not (self.rows and len(self.run.answers)):
            return None
        examples, row = self.training.examples, self.state["latest_row"]
        correct = bool(self.run.correct[self.state["newest"]])
        return LatestRow(
            examples.x[row].tolist(), examples.y[row].tolist(), self.run.answers[0].tolist(), correct
        )

    def _diverged(self) -> DivergedError:
        return DivergedError(
            f"training diverged: the weights ran off towards infinity by row {self.rows:,}. Try a "
            f"learning_rate below {self.settings.learning_rate:g}, a clip_norm, or smaller inputs and targets"
        )
