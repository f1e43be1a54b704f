"""Training several networks at once, by turns on the cores, with one report of their progress."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import replace
from itertools import chain, repeat
from statistics import fmean
from typing import Any

import numpy as np

from nn_core.resources import available_cores
from nn_core.training.progress import REPORT_SECONDS, Progress
from nn_core.training.trainer import Trainer

# Early reports come sooner, to show life at once and to give a quick training a learning curve.
_FIRST_PAUSES = np.geomspace(REPORT_SECONDS / 40, REPORT_SECONDS, 14).tolist()


def run_together(trainers: Sequence[Trainer], report: Callable[[Progress], None]) -> Progress:
    """Members take turns on the cores, so that all are equally far on whenever the run ends.

    Once there are more cores than unfinished members, the members share out the spare ones.
    """
    waiting, unfinished, cores = deque(trainers), list(trainers), available_cores()
    threads = min(cores, len(trainers))
    for trainer in trainers:
        trainer.time_limit *= threads / len(trainers)
    started, failed = time.perf_counter() - sum(trainer.seconds for trainer in trainers) / threads, False

    def work() -> None:
        while not failed:
            try:
                trainer = waiting.popleft()
            except IndexError:
                return
            if trainer.stop:
                unfinished.remove(trainer)
                trainer.finish()
            else:
                trainer.offer_threads(_share_of(cores, trainer, unfinished.copy()))
                trainer.advance()
                waiting.append(trainer)

    with ThreadPoolExecutor(threads) as pool:
        workers = [pool.submit(copy_context().run, work) for _ in range(threads)]
        try:
            for pause in chain(_FIRST_PAUSES, repeat(REPORT_SECONDS)):
                done, running = wait(workers, pause, FIRST_EXCEPTION)
                for worker in done:
                    worker.result()
                progress = _combined(
                    [trainer.progress() for trainer in trainers], time.perf_counter() - started
                )
                report(progress)
                if not running:
                    break
        finally:
            failed = True  # releases the threads, whatever ended the wait
    return progress


def _share_of(cores: int, trainer: Trainer, among: list[Trainer]) -> int:
    each, spare = divmod(cores, len(among))
    return each + (among.index(trainer) < spare)


def _combined(reports: Sequence[Progress], seconds: float) -> Progress:
    rows = sum(report.rows for report in reports)
    begun = [report for report in reports if report.rows] or reports
    means: dict[str, Any] = {
        name: fmean(getattr(report, name) for report in begun)
        for name in ("loss", "accuracy", "rolling_accuracy", "validation_loss", "validation_accuracy")
        if getattr(reports[0], name) is not None
    }
    return replace(
        reports[0],
        **means,
        epoch=round(fmean(report.epoch for report in reports)),
        fraction=fmean(report.fraction for report in reports),
        rows=rows,
        seconds=seconds,
        rows_per_second=rows / seconds,
    )
